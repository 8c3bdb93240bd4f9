package collective

import (
	"context"
	_ "embed"
	"errors"
	"sync"

	"github.com/streamexec/streamexec/collective/collectivedriver"
	"github.com/streamexec/streamexec/executor"
	"github.com/streamexec/streamexec/internal/base/logs"
	"github.com/streamexec/streamexec/kernels"
)

//go:embed nan.cu
var nanCode string

var infinityBits = map[executor.DType]uint64{
	executor.F16: 0x7c00, executor.BF16: 0x7f80, executor.F32: 0x7f80_0000, executor.F64: 0x7ff0_0000_0000_0000,
}

// nanKeeper makes a GPU's Max and Min keep NaN. The vendors use fmax and fmin, which prefer a number. So each rank marks
// its NaNs, a byte for each element; the marks are reduced in the same group; and the marked results become NaN.
type nanKeeper struct {
	dev           *executor.Device
	mark, restore *kernels.Kernel
	// lacking is why there are no kernels. Such a rank still reduces marks, all zero, to stay in step with its peers.
	lacking error
	warning sync.Once
}

// newNaNKeeper returns nil for the host, whose arithmetic keeps NaN. It loads the kernels at once, since loading
// later could wait for a transfer that is waiting for this rank.
func newNaNKeeper(ctx context.Context, dev *executor.Device) *nanKeeper {
	if !dev.Description().Accelerator {
		return nil
	}
	k := &nanKeeper{dev: dev}
	if k.mark, k.lacking = kernels.Compile(ctx, dev, kernels.Source{Name: "mark_nan", Code: nanCode}); k.lacking == nil {
		k.restore, k.lacking = kernels.Compile(ctx, dev, kernels.Source{Name: "restore_nan", Code: nanCode})
	}
	return k
}

func (op Op) dropsNaN() bool {
	return (op.reduction == Max || op.reduction == Min) && op.src.Shape().DType.IsFloat() && op.src.Shape().Len() > 0
}

// around calls submit with the operations that must join a checked group, and enqueues what goes before and after it.
func (k *nanKeeper) around(s *executor.Stream, rank int, ops []Op, submit func(more []Op) error) (err error) {
	var more []Op
	var results []*executor.Tensor
	for _, op := range ops {
		if k == nil || !op.dropsNaN() {
			continue
		}
		var marks *executor.Buffer
		if marks, err = s.Alloc(op.src.Shape().Len()); err != nil {
			return err
		}
		defer func() { err = errors.Join(err, marks.Free()) }()
		if err := k.enqueueMark(s, op.src, marks); err != nil {
			return err
		}
		reduction, err := op.onMarks(marks, rank)
		if err != nil {
			return err
		}
		more, results = append(more, reduction), append(results, op.dst)
	}
	if err := submit(more); err != nil {
		return err
	}
	for i, result := range results {
		if err := k.enqueueRestore(s, result, more[i].dst.Buffer()); err != nil {
			return err
		}
	}
	return nil
}

// onMarks returns the same operation on a byte for each element, in place.
func (op Op) onMarks(marks *executor.Buffer, rank int) (Op, error) {
	src, err := marks.Tensor(executor.U8.Shape(marks.Size()))
	if err != nil || op.kind == collectivedriver.AllReduce {
		return AllReduce(src, src, Max), err
	}
	part := op.dst.Shape().Len()
	dst, err := src.Slice(0, rank*part, (rank+1)*part)
	return ReduceScatter(dst, src, Max), err
}

func (k *nanKeeper) enqueueMark(s *executor.Stream, x *executor.Tensor, marks *executor.Buffer) error {
	if k.lacking != nil {
		k.warning.Do(func() {
			logs.Log(logs.Warning, "a collective Max or Min may drop NaN", "device", k.dev, "reason", k.lacking)
		})
		return s.Memset(marks, 0)
	}
	count, t := marks.Size(), x.Shape().DType
	return k.mark.Launch(s, kernels.ForGridStride(k.dev, count), x.Buffer(), marks, count, t.Size(), infinityBits[t])
}

func (k *nanKeeper) enqueueRestore(s *executor.Stream, x *executor.Tensor, marks *executor.Buffer) error {
	if k.lacking != nil {
		return nil
	}
	count := marks.Size()
	return k.restore.Launch(s, kernels.ForGridStride(k.dev, count), x.Buffer(), marks, count, x.Shape().DType.Size())
}

func (k *nanKeeper) close() (err error) {
	if k == nil {
		return nil
	}
	for _, kernel := range []*kernels.Kernel{k.mark, k.restore} {
		if kernel != nil {
			err = errors.Join(err, kernel.Close())
		}
	}
	return err
}
