package conformance

import (
	"context"
	"errors"
	"math/rand/v2"
	"net"
	"slices"
	"sync"
	"time"

	"github.com/streamexec/streamexec/collective"
	"github.com/streamexec/streamexec/executor"
	"github.com/streamexec/streamexec/internal/base/env"
	"github.com/streamexec/streamexec/internal/base/hostmem"
)

func collectiveCases() []Case {
	return []Case{
		small("collective/send-recv", "ring", onRanks(sendAroundRing)),
		small("collective/broadcast", "every-root", onRanks(broadcastFromEach)),
		small("collective/all-gather", "apart-and-in-place", onRanks(gatherParts)),
		small("collective/all-reduce", "every-type", onRanks(reducing(false))),
		small("collective/reduce-scatter", "every-type", onRanks(reducing(true))),
		small("collective/all-reduce", "nan", onRanks(keepingNaN(false))),
		small("collective/reduce-scatter", "nan", onRanks(keepingNaN(true))),
		small("collective/all-reduce", "captured", onRanks(replayAllReduce)),
		small("collective/send-recv", "silent-peer-next-ordinal", func(t *trial) {
			if len(t.rankDevices()) == 1 {
				skip("%s has one device", t.dev.Description().Platform)
			}
			onRanks(receiveFromSilence)(t)
		}),
	}
}

// communicating lets one case run at a time, since communicators that share GPUs can deadlock each other.
var communicating sync.Mutex

// member is one rank of a case.
type member struct {
	*trial
	*collective.Communicator
}

// rankDevices names a device for each rank. The vendors allow a GPU only one.
func (t *trial) rankDevices() []string {
	if !t.dev.Description().Accelerator {
		return slices.Repeat([]string{t.dev.String()}, 3)
	}
	return slices.Compact([]string{t.dev.String(), t.nextOrdinal()})
}

func onRanks(work func(member)) func(*trial) {
	return func(t *trial) {
		if t.dev.Description().Accelerator && env.String("NCCL_SOCKET_IFNAME") != "lo" {
			skip("set NCCL_SOCKET_IFNAME=lo, so that the vendor's library listens on loopback alone")
		}
		communicating.Lock()
		defer communicating.Unlock()
		ctx, cancel := context.WithTimeout(t.ctx, 2*time.Minute)
		defer cancel()
		listener := must(new(net.ListenConfig).Listen(ctx, "tcp", "127.0.0.1:0"))
		defer func() { _ = listener.Close() }() // Join has closed it, unless rank 0 failed sooner.

		devices := t.rankDevices()
		results := make([]Result, len(devices))
		var running, everyone sync.WaitGroup
		everyone.Add(len(devices))
		for rank, name := range devices {
			config := collective.Config{Rank: rank, Size: len(devices), Address: listener.Addr().String(), Protocol: collective.Auto}
			if rank == 0 {
				config.Listener = listener
			}
			running.Go(func() {
				w := &trial{ctx: ctx}
				err := attempt(func() { w.playRank(name, config, work) })
				if err != nil {
					cancel()
				}
				// A rank that closed early would look like one that failed.
				everyone.Done()
				everyone.Wait()
				w.finish(err)
				results[rank] = w.result
			})
		}
		running.Wait()
		t.judgeRanks(results)
	}
}

func (t *trial) playRank(device string, config collective.Config, work func(member)) {
	t.dev = t.open(device)
	t.stream = t.newStream(t.dev)
	comm, err := collective.Join(t.ctx, t.dev, config)
	work(member{t, ownOrSkip(t, comm, err)})
}

func (t *trial) judgeRanks(results []Result) {
	var failures []error
	for _, r := range results {
		switch r.Status {
		case Skipped:
			skip("%s", r.Reason)
		case Failed:
			failures = append(failures, errors.New(r.Reason))
		}
	}
	check(errors.Join(failures...))
}

// dataOf returns bytes that every rank can predict.
func dataOf(rank, size int) []byte {
	data := make([]byte, size)
	must(rand.NewChaCha8([32]byte{byte(rank)}).Read(data))
	return data
}

// holding returns a tensor that starts one element into its allocation, and a check of it and of what lies around it.
func (m member) holding(dtype executor.DType, data []byte) (*executor.Tensor, func(want []byte)) {
	margin := slices.Repeat([]byte{0xa5}, dtype.Size())
	whole := m.alloc(m.stream, len(data)+2*len(margin))
	check(m.stream.Write(whole, slices.Concat(margin, data, margin)))
	tensor := must(must(whole.View(len(margin), len(data))).Tensor(dtype.Shape(len(data) / dtype.Size())))
	return tensor, func(want []byte) {
		expectBytes(tensor.String(), m.read(m.stream, whole), slices.Concat(margin, want, margin))
	}
}

func (m member) run(ops ...collective.Op) { check(m.Run(m.ctx, m.stream, ops...)) }

func sendAroundRing(m member) {
	next, previous := (m.Rank()+1)%m.Size(), (m.Rank()+m.Size()-1)%m.Size()
	for _, size := range []int{0, 2, 100002} {
		src, unchanged := m.holding(executor.I16, dataOf(m.Rank(), size))
		dst, holds := m.holding(executor.I16, make([]byte, size))
		m.run(collective.Send(src, next), collective.Recv(dst, previous))
		holds(dataOf(previous, size))
		unchanged(dataOf(m.Rank(), size))
	}
}

func broadcastFromEach(m member) {
	const size = 16 * 101
	for root := range m.Size() {
		x, holds := m.holding(executor.C128, dataOf(m.Rank(), size))
		m.run(collective.Broadcast(x, root))
		holds(dataOf(root, size))
	}
}

func gatherParts(m member) {
	const size = 1001
	var want []byte
	for rank := range m.Size() {
		want = append(want, dataOf(rank, size)...)
	}
	src, _ := m.holding(executor.U8, dataOf(m.Rank(), size))
	dst, holds := m.holding(executor.U8, make([]byte, len(want)))
	m.run(collective.AllGather(dst, src))
	holds(want)

	part := must(dst.Slice(0, m.Rank()*size, (m.Rank()+1)*size))
	check(errors.Join(m.stream.Memset(dst.Buffer(), 0), m.stream.Copy(part.Buffer(), src.Buffer())))
	m.run(collective.AllGather(dst, part))
	holds(want)
}

// terms returns what a rank gives to a reduction: numbers whose every result is exact in all types and in any order.
// Some are negative, which an unsigned type takes as large. None is zero, whose sign a product would have to track.
func terms(rank, size, count int) []int64 {
	values := make([]int64, count)
	for i := range values {
		values[i] = int64(size) * []int64{-1, 1, 2}[(i/(rank+1)+rank)%3]
	}
	return values
}

func reduced(dtype executor.DType, r collective.Reduction, size, count int) []int64 {
	total := terms(0, size, count)
	for rank := 1; rank < size; rank++ {
		for i, x := range terms(rank, size, count) {
			greater := x > total[i]
			if dtype.IsUnsigned() {
				greater = uint64(x) > uint64(total[i])
			}
			switch {
			case r == collective.Product:
				total[i] *= x
			case r == collective.Sum || r == collective.Mean:
				total[i] += x
			case greater == (r == collective.Max):
				total[i] = x
			}
		}
	}
	for i := 0; r == collective.Mean && i < count; i++ {
		total[i] /= int64(size)
	}
	return total
}

func encodeWhole(dtype executor.DType, values []int64) (data []byte) {
	for _, v := range values {
		if dtype.IsFloat() {
			data = append(data, encode(dtype, []float64{float64(v)})...)
		} else {
			data = append(data, hostmem.Bytes([]int64{v})[:dtype.Size()]...)
		}
	}
	return data
}

func reducing(scatter bool) func(member) {
	return func(m member) {
		integers := []executor.DType{executor.I8, executor.U8, executor.I32, executor.U32, executor.I64, executor.U64}
		for _, dtype := range append(integers, executor.F16, executor.BF16, executor.F32, executor.F64) {
			var ops []collective.Op
			var checks []func()
			for r := collective.Sum; r <= collective.Min || r == collective.Mean && dtype.IsFloat(); r++ {
				op, verify := m.reduction(dtype, r, scatter, (int(dtype)+int(r))%2 == 0)
				ops, checks = append(ops, op), append(checks, verify)
			}
			m.run(ops...)
			for _, verify := range checks {
				verify()
			}
		}
	}
}

func (m member) reduction(dtype executor.DType, r collective.Reduction, scatter, inPlace bool) (collective.Op, func()) {
	const part = 67
	count := part * m.Size()
	newOp, start, end := collective.AllReduce, 0, count
	if scatter {
		newOp, start, end = collective.ReduceScatter, m.Rank()*part, (m.Rank()+1)*part
	}
	mine, want := terms(m.Rank(), m.Size(), count), reduced(dtype, r, m.Size(), count)[start:end]
	src, srcHolds := m.holding(dtype, encodeWhole(dtype, mine))
	if inPlace {
		copy(mine[start:], want)
		return newOp(must(src.Slice(0, start, end)), src, r), func() { srcHolds(encodeWhole(dtype, mine)) }
	}
	dst, holds := m.holding(dtype, dataOf(0, len(want)*dtype.Size()))
	return newOp(dst, src, r), func() {
		holds(encodeWhole(dtype, want))
		srcHolds(encodeWhole(dtype, mine))
	}
}

func replayAllReduce(m member) {
	const dtype, count = executor.F32, 301
	dst, holds := m.holding(dtype, make([]byte, count*dtype.Size()))
	src, _ := m.holding(dtype, encodeWhole(dtype, terms(m.Rank(), m.Size(), count)))
	recording := own(m.trial, must(m.dev.Capture(func(s *executor.Stream) error {
		return m.Run(m.ctx, s, collective.AllReduce(dst, src, collective.Sum))
	})))
	holds(make([]byte, count*dtype.Size()))
	for range 2 {
		check(errors.Join(m.stream.Memset(dst.Buffer(), 0xff), m.stream.Replay(recording), m.Synchronize(m.ctx, m.stream)))
		holds(encodeWhole(dtype, reduced(dtype, collective.Sum, m.Size(), count)))
	}
}

func receiveFromSilence(m member) {
	if m.Rank() > 0 {
		return
	}
	x, _ := m.holding(executor.U8, []byte{0})
	ctx, cancel := context.WithTimeout(m.ctx, 200*time.Millisecond)
	defer cancel()
	err := errors.Join(m.Run(ctx, m.stream, collective.Recv(x, 1)), m.stream.Synchronize(m.ctx))
	expectError("a receive that nobody sends to", err, collective.ErrAborted)
	expectError("the cause", err, context.DeadlineExceeded)
}
