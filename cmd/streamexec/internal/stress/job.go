package stress

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"

	"github.com/streamexec/streamexec/executor"
	"github.com/streamexec/streamexec/kernels"
)

type kind struct {
	name string
	run  func(*job) error
}

var (
	usual = []kind{
		{"copy", (*job).copy},
		{"launch", (*job).launch},
		{"replay", (*job).replay},
		{"run a program", (*job).runProgram},
	}
	// These cost so much more that they would crowd the others out.
	rare = []kind{
		{"load and close a kernel", (*job).ownKernel},
		{"compile and close a program", (*job).ownProgram},
		{"open and close a device", (*job).ownDevice},
	}
)

func pick(random *rand.Rand) kind {
	kinds := usual
	if random.IntN(32) == 0 {
		kinds = rare
	}
	return kinds[random.IntN(len(kinds))]
}

// job is one piece of work on a stream of its own. It frees its inputs while they are still in use, so that a pool
// which gave them to another job too soon would spoil the result.
type job struct {
	*workload
	ctx    context.Context
	random *rand.Rand
	stream *executor.Stream
}

func (w *workload) do(ctx context.Context, random *rand.Rand, run func(*job) error) error {
	s, err := w.dev.NewStream()
	if err != nil {
		return err
	}
	err = run(&job{w, ctx, random, s})
	return errors.Join(err, s.Synchronize(context.WithoutCancel(ctx)), s.Close())
}

// vector returns numbers for any of many size classes of the pool.
func (j *job) vector() []float32 { return numbers(j.random, 1+j.random.IntN(1<<j.random.IntN(13))) }

// with uploads values, and frees them as soon as use has enqueued its work.
func (j *job) with(values []float32, use func(*executor.Tensor) error, dims ...int) error {
	t, err := executor.Upload(j.stream, values, dims...)
	if err != nil {
		return err
	}
	return errors.Join(use(t), t.Free())
}

// expect checks that enqueue turns a tensor from before to want.
func (j *job) expect(before, want []float32, enqueue func(*executor.Tensor) error, dims ...int) error {
	return j.with(before, func(out *executor.Tensor) error {
		if err := enqueue(out); err != nil {
			return err
		}
		got, err := executor.Download[float32](j.ctx, j.stream, out)
		for i := range got {
			if got[i] != want[i] {
				return fmt.Errorf("a wrong result: element %d of %d is %v, want %v", i, len(got), got[i], want[i])
			}
		}
		return err
	}, dims...)
}

// copy goes through pinned memory, which a second stream fills.
func (j *job) copy() error {
	values := j.vector()
	return j.expect(numbers(j.random, len(values)), values, func(out *executor.Tensor) error {
		pinned, err := j.dev.AllocPinned(out.Buffer().Size())
		if err != nil {
			return err
		}
		err = j.do(j.ctx, j.random, func(other *job) error {
			return other.with(values, func(in *executor.Tensor) error {
				return errors.Join(other.stream.Copy(pinned, in.Buffer()), j.stream.WaitStream(other.stream), j.stream.Copy(out.Buffer(), pinned))
			})
		})
		return errors.Join(err, pinned.Free())
	})
}

// expectAxpy gives submit a function that launches the kernel, which it must have run once.
func (j *job) expectAxpy(k *kernels.Kernel, submit func(launch func(*executor.Stream) error) error) error {
	x := j.vector()
	n, a, y := int32(len(x)), float32(1+j.random.IntN(100)), numbers(j.random, len(x))
	want := slices.Clone(y)
	axpy(n, a, x, want)
	return j.expect(y, want, func(out *executor.Tensor) error {
		return j.with(x, func(in *executor.Tensor) error {
			return submit(func(s *executor.Stream) error { return k.Launch(s, kernels.ForElements(len(x)), n, a, in, out) })
		})
	})
}

// launch ends with a callback, for which a vendor's own thread enters Go.
func (j *job) launch() error {
	called := make(chan struct{}, 1)
	err := j.expectAxpy(j.kernel, func(launch func(*executor.Stream) error) error {
		return errors.Join(launch(j.stream), j.stream.Callback(func() error {
			called <- struct{}{}
			return nil
		}))
	})
	if err == nil && len(called) == 0 {
		return errors.New("a wait ended before the callback that preceded it")
	}
	return err
}

func (j *job) replay() error {
	return j.expectAxpy(j.kernel, func(launch func(*executor.Stream) error) error {
		cb, err := j.dev.Capture(launch)
		if err != nil {
			return err
		}
		return errors.Join(j.stream.Replay(cb), cb.Close())
	})
}

func (j *job) ownKernel() error {
	k, err := compileAxpy(j.ctx, j.dev)
	if err != nil {
		return err
	}
	return j.expectAxpy(k, func(launch func(*executor.Stream) error) error { return errors.Join(launch(j.stream), k.Close()) })
}

// expectNetwork calls enqueued while the run may still be in flight.
func (j *job) expectNetwork(n *network, enqueued func() error) error {
	image := numbers(j.random, side*side*channels)
	return j.expect(numbers(j.random, len(image)), n.of(image), func(out *executor.Tensor) error {
		return j.with(image, func(in *executor.Tensor) error {
			return errors.Join(n.Run(j.ctx, j.stream, []*executor.Tensor{in}, []*executor.Tensor{out}), enqueued())
		}, 1, side, side, channels)
	}, side*side, channels)
}

func (j *job) runProgram() error { return j.expectNetwork(j.network, func() error { return nil }) }

func (j *job) ownProgram() error {
	n, err := newNetwork(j.ctx, j.dev, j.random)
	if err != nil {
		return err
	}
	return j.expectNetwork(n, n.Close)
}

func (j *job) ownDevice() error {
	dev, err := executor.Open(j.dev.String())
	if err != nil {
		return err
	}
	return errors.Join((&workload{dev: dev}).do(j.ctx, j.random, (*job).copy), dev.Close())
}
