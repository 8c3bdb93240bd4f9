package collective

import (
	"fmt"
	"slices"

	"github.com/streamexec/streamexec/collective/collectivedriver"
	"github.com/streamexec/streamexec/executor"
	"github.com/streamexec/streamexec/executor/driver"
	"github.com/streamexec/streamexec/internal/base/errs"
)

// Reduction combines the ranks' elements. Floats have all of them, integers of 8, 32 and 64 bits all but Mean,
// and complex numbers Sum and Mean.
type Reduction = collectivedriver.Reduction

// The reductions. NaN passes through them all. On a GPU, Max and Min need the kernel compiler for that.
const (
	Sum     = collectivedriver.Sum
	Product = collectivedriver.Product
	Max     = collectivedriver.Max
	Min     = collectivedriver.Min
	Mean    = collectivedriver.Mean
)

// Op is an operation for [Communicator.Run], which checks it. It may be run many times.
// Its tensors are contiguous, and have the same type and length as those that the other ranks give.
type Op struct {
	kind      collectivedriver.Kind
	dst, src  *executor.Tensor
	reduction Reduction
	peer      int
}

// Send sends src to a rank. Sends to one rank meet its receives in order.
func Send(src *executor.Tensor, to int) Op {
	return Op{kind: collectivedriver.Send, src: src, peer: to}
}

// Recv fills dst with what a rank sends.
func Recv(dst *executor.Tensor, from int) Op {
	return Op{kind: collectivedriver.Recv, dst: dst, peer: from}
}

// Broadcast copies the root's t to every other rank's.
func Broadcast(t *executor.Tensor, root int) Op {
	return Op{kind: collectivedriver.Broadcast, dst: t, peer: root}
}

// AllReduce combines every rank's src into every rank's dst, which may be src.
func AllReduce(dst, src *executor.Tensor, r Reduction) Op {
	return Op{kind: collectivedriver.AllReduce, dst: dst, src: src, reduction: r}
}

// AllGather fills dst with every rank's src, in the order of the ranks. src may be this rank's part of dst.
func AllGather(dst, src *executor.Tensor) Op {
	return Op{kind: collectivedriver.AllGather, dst: dst, src: src}
}

// ReduceScatter combines every rank's src, and gives each rank its equal part of the result.
// dst may be this rank's part of src.
func ReduceScatter(dst, src *executor.Tensor, r Reduction) Op {
	return Op{kind: collectivedriver.ReduceScatter, dst: dst, src: src, reduction: r}
}

var kinds = map[collectivedriver.Kind]struct {
	name              string
	dst, src, reduces bool
}{
	collectivedriver.Send:          {name: "send", src: true},
	collectivedriver.Recv:          {name: "receive", dst: true},
	collectivedriver.Broadcast:     {name: "broadcast", dst: true},
	collectivedriver.AllReduce:     {name: "all-reduce", dst: true, src: true, reduces: true},
	collectivedriver.AllGather:     {name: "all-gather", dst: true, src: true},
	collectivedriver.ReduceScatter: {name: "reduce-scatter", dst: true, src: true, reduces: true},
}

// lower checks a group. It returns the calls that are not empty, and the memory that they use.
func (c *Communicator) lower(ops []Op) (calls []collectivedriver.Call, buffers []*executor.Buffer, err error) {
	for i, op := range ops {
		if op.kind == 0 {
			return nil, nil, errs.Invalid("operation %d is the zero Op", i)
		}
		call, err := op.lower(c.rank, c.size)
		if err == nil {
			err = op.checkApart(ops[:i], c.rank)
		}
		if err != nil {
			return nil, nil, fmt.Errorf("operation %d (%s): %w", i, kinds[op.kind].name, err)
		}
		if buffers = append(buffers, bufferOf(op.dst), bufferOf(op.src)); call.Count > 0 {
			calls = append(calls, call)
		}
	}
	return calls, buffers, checkSelf(calls, c.rank)
}

func (op Op) lower(rank, size int) (call collectivedriver.Call, err error) {
	kind := kinds[op.kind]
	call = collectivedriver.Call{Kind: op.kind, Reduction: op.reduction, Peer: op.peer, DType: executor.U8}
	if op.peer < 0 || op.peer >= size {
		return call, errs.Invalid("there is no rank %d among %d tasks", op.peer, size)
	}
	part := op.src
	if kind.src {
		if call.Src, err = address("src", op.src); err != nil {
			return call, err
		}
	}
	if kind.dst {
		if call.Dst, err = address("dst", op.dst); err != nil {
			return call, err
		}
		part = op.dst
	}
	if kind.src && kind.dst {
		if part, err = op.checkParts(rank, size); err != nil {
			return call, err
		}
	}
	if kind.reduces {
		if call.DType, err = reducedAs(part.Shape().DType, op.reduction); err != nil {
			return call, err
		}
	}
	call.Count = part.Shape().Size() / call.DType.Size()
	return call, nil
}

func address(name string, t *executor.Tensor) (driver.Ptr, error) {
	switch {
	case bufferOf(t) == nil:
		return 0, errs.Invalid("%s is nil", name)
	case !t.Contiguous():
		return 0, errs.Invalid("%s has strides %v, but must be contiguous", name, t.Strides())
	}
	return driver.Ptr(t.Buffer().Pointer()), nil
}

// checkParts returns the tensor of the two that is one rank's share.
func (op Op) checkParts(rank, size int) (*executor.Tensor, error) {
	whole, part := op.dst, op.src
	switch op.kind {
	case collectivedriver.AllReduce:
		rank, size = 0, 1
	case collectivedriver.ReduceScatter:
		whole, part = part, whole
	}
	switch w, p := whole.Shape(), part.Shape(); {
	case w.DType != p.DType:
		return nil, errs.Invalid("dst is %v, but src is %v", op.dst.Shape(), op.src.Shape())
	case w.Len() != size*p.Len():
		return nil, errs.Invalid("%v has %d elements, but needs %d to go with %v", w, w.Len(), size*p.Len(), p)
	case overlap(whole, part) && part.Buffer().Pointer() != whole.Buffer().Pointer()+uintptr(rank*p.Size()):
		return nil, errs.Invalid("dst overlaps src, but is not in place")
	}
	return part, nil
}

// reducedAs returns the type that a driver does the arithmetic in.
func reducedAs(t executor.DType, r Reduction) (executor.DType, error) {
	switch {
	case r < Sum || r > Mean:
		return 0, errs.Invalid("reduction %d is not Sum, Product, Max, Min or Mean", r)
	case t.IsFloat():
		return t, nil
	case t.IsComplex() && r != Sum && r != Mean:
		return 0, errs.Unsupported("%v has only Sum and Mean", t)
	case t == executor.C64:
		return executor.F32, nil
	case t == executor.C128:
		return executor.F64, nil
	case t.IsFloat8():
		return 0, errs.Unsupported("%v cannot be reduced: cast it to a wider type", t)
	case t == executor.Bool || t.Size() == 2:
		return 0, errs.Unsupported("%v cannot be reduced: cast it to a type of 8, 32 or 64 bits", t)
	case r == Mean:
		return 0, errs.Unsupported("%v has no Mean: use Sum", t)
	}
	return t, nil
}

func (op Op) checkApart(earlier []Op, rank int) error {
	written, read := op.access(rank)
	for i, other := range earlier {
		if w, r := other.access(rank); overlap(written, w) || overlap(written, r) || overlap(read, w) {
			return errs.Invalid("its memory overlaps that of operation %d, and one of them writes it", i)
		}
	}
	return nil
}

func (op Op) access(rank int) (written, read *executor.Tensor) {
	if op.kind == collectivedriver.Broadcast && op.peer == rank {
		return nil, op.dst
	}
	return op.dst, op.src
}

// checkSelf rejects a transfer within one rank that could never finish.
func checkSelf(calls []collectivedriver.Call, rank int) error {
	sizes := func(kind collectivedriver.Kind) (counts []int) {
		for _, call := range calls {
			if call.Kind == kind && call.Peer == rank {
				counts = append(counts, call.Count)
			}
		}
		return counts
	}
	if sent, received := sizes(collectivedriver.Send), sizes(collectivedriver.Recv); !slices.Equal(sent, received) {
		return errs.Invalid("rank %d sends itself %v bytes, but receives %v from itself in the same group", rank, sent, received)
	}
	return nil
}

func bufferOf(t *executor.Tensor) *executor.Buffer {
	if t == nil {
		return nil
	}
	return t.Buffer()
}

func overlap(a, b *executor.Tensor) bool {
	return a != nil && b != nil && a.Buffer().Overlaps(b.Buffer())
}
