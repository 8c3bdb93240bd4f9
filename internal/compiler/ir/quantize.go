package ir

import (
	"cmp"
	"math"
	"slices"

	"github.com/streamexec/streamexec/executor"
	"github.com/streamexec/streamexec/internal/base/errs"
	"github.com/streamexec/streamexec/internal/base/float8"
	"github.com/streamexec/streamexec/internal/kernel/expr"
)

// Quantize takes x, a scale and perhaps a zero point, which broadcast to x, and yields x/scale + zero as codes, one an element.
// It divides in float32, rounds with ties to even before it adds, and saturates.
type Quantize struct {
	// To is an integer of up to 16 bits, or an eight-bit float.
	To executor.DType
	// Bits is 0, or is 4 or 2 to keep to the range of an integer of that width.
	Bits int
	// Unsaturated takes what an eight-bit float cannot hold to infinity or NaN.
	Unsaturated bool
}

func (op Quantize) Infer(args []executor.Shape, _ Dims) ([]executor.Shape, error) {
	if isInteger := op.To.IsSigned() || op.To.IsUnsigned(); !op.To.IsFloat8() && (!isInteger || op.To.Size() > 2) {
		return nil, errs.Invalid("codes cannot be %v: want an integer of 8 or 16 bits, or an eight-bit float", op.To)
	}
	return one(op.To.Shape(args[0].Dims...), cmp.Or(needFloat(args[0]), checkBits(op.To, op.Bits), checkScaling(args, op.To)))
}

func (op Quantize) Emit(e *expr.Program, args []expr.Ref) expr.Ref {
	x := quotient(e, args, !op.To.IsFloat8())
	// A cast to an integer saturates by itself.
	if op.Bits != 0 || op.To.IsFloat8() && !op.Unsaturated {
		low, high := CodeRange(op.To, op.Bits)
		x = e.Apply(expr.Min, e.Apply(expr.Max, x, e.Const(executor.F32, low)), e.Const(executor.F32, high))
	}
	return e.Cast(op.To, x)
}

// Quotient is a [Quantize] that yields F32, and neither rounds nor saturates. It serves types that a graph lacks.
type Quotient struct{}

func (Quotient) Infer(args []executor.Shape, _ Dims) ([]executor.Shape, error) {
	return one(executor.F32.Shape(args[0].Dims...), cmp.Or(needFloat(args[0]), checkScaling(args, executor.F8E4M3)))
}

func (Quotient) Emit(e *expr.Program, args []expr.Ref) expr.Ref { return quotient(e, args, false) }

func quotient(e *expr.Program, args []expr.Ref, round bool) expr.Ref {
	args = inFloat32(e, args)
	x := e.Apply(expr.Div, args[0], args[1])
	if round {
		x = e.Apply(expr.Round, x)
	}
	if len(args) > 2 {
		x = e.Apply(expr.Add, x, args[2])
	}
	return x
}

// CodeRange returns the least and the greatest finite code. bits is 0 for all of the type's.
func CodeRange(t executor.DType, bits int) (low, high float64) {
	switch count := math.Ldexp(1, cmp.Or(bits, 8*t.Size())); {
	case t.IsFloat8():
		high = float64(float8.Named(t.String()).Largest())
		return -high, high
	case t.IsSigned():
		return -count / 2, count/2 - 1
	default:
		return 0, count - 1
	}
}

// Dequantize takes codes, one an element, and the other arguments of [Quantize]. It yields (code - zero) * scale.
type Dequantize struct {
	To executor.DType
	// Bits is 0, or promises that 4 or 2 bits hold each code.
	Bits int
}

func (Dequantize) traits() Traits { return Traits{Cheap: true} }

func (op Dequantize) Infer(args []executor.Shape, _ Dims) ([]executor.Shape, error) {
	codes, out := args[0].DType, op.To.Shape(args[0].Dims...)
	if !codes.IsSigned() && !codes.IsUnsigned() && !codes.IsFloat8() {
		return nil, errs.Invalid("the codes are %v, but must be integers or eight-bit floats", args[0])
	}
	return one(out, cmp.Or(checkScaling(args, codes), needFloat(out), checkBits(codes, op.Bits)))
}

func (op Dequantize) Emit(e *expr.Program, args []expr.Ref) expr.Ref {
	args = inFloat32(e, args)
	x := args[0]
	if len(args) > 2 {
		x = e.Apply(expr.Sub, x, args[2])
	}
	return e.Cast(op.To, e.Apply(expr.Mul, x, args[1]))
}

func inFloat32(e *expr.Program, args []expr.Ref) (wide []expr.Ref) {
	for _, arg := range args {
		wide = append(wide, e.Cast(executor.F32, arg))
	}
	return wide
}

// scalingNames are those of the arguments that follow a tensor that is quantised or dequantised.
var scalingNames = []string{"scale", "zero point"}

func checkScaling(args []executor.Shape, codes executor.DType) error {
	for i, p := range args[1:] {
		if dims, ok := broadcast(args[0].Dims, p.Dims); !ok || !slices.Equal(dims, args[0].Dims) {
			return errs.Invalid("the %s %v does not broadcast to %v", scalingNames[i], p, args[0])
		}
		if !p.DType.IsFloat() && (i == 0 || p.DType != codes) {
			return errs.Invalid("the %s %v does not suit codes of %v", scalingNames[i], p, codes)
		}
	}
	return nil
}

func checkBits(t executor.DType, bits int) error {
	if bits != 0 && (bits != 4 && bits != 2 || t != executor.I8 && t != executor.U8) {
		return errs.Invalid("%v cannot hold codes of %d bits: want i8 or u8, and 4 or 2 bits", t, bits)
	}
	return nil
}

// Blocked is a [Quantize] or a [Dequantize] in which each scale and zero point serves Block successive elements along
// an axis. They have the tensor's rank, and broadcast along its other axes. The last block may be short.
type Blocked struct {
	Op          Pointwise
	Axis, Block int
}

func (op Blocked) Kind() string { return kindOf(op.Op) }

func (op Blocked) Infer(args []executor.Shape, dims Dims) ([]executor.Shape, error) {
	x, spread := args[0], slices.Clone(args)
	axis, err := axisOf(x, op.Axis)
	if err != nil {
		return nil, err
	}
	if op.Block < 1 {
		return nil, errs.Invalid("a block cannot have %d elements", op.Block)
	}
	blocks := x.Dims[axis]/op.Block + min(x.Dims[axis]%op.Block, 1)
	for i, p := range args[1:] {
		if p.Rank() != x.Rank() || p.Dims[axis] != blocks {
			return nil, errs.Invalid("the %s is %v, but axis %d of %v has %d blocks of %d", scalingNames[i], p, axis, x, blocks, op.Block)
		}
		spread[i+1] = p.DType.Shape(p.Dims...)
		spread[i+1].Dims[axis] = 1
	}
	return op.Op.Infer(spread, dims)
}

func (op Blocked) Generate(e *expr.Program, args []executor.Shape) expr.Ref {
	axis, index := fromStart(op.Axis, len(e.Dims)), newIndexer(e)
	block := index.with(expr.Div, index.iota(axis), min(op.Block, max(e.Dims[axis], 1)))
	refs := []expr.Ref{e.Load(e.Broadcast(args[0]))}
	for _, p := range args[1:] {
		view := e.Broadcast(p)
		view.Strides[axis] = 0
		refs = append(refs, e.Fetch(e.Table(view, p.Dims[axis], p.Strides()[axis]), block))
	}
	return op.Op.Emit(e, refs)
}

// Dequantization is a [Dequantize] with its arguments, which is [Blocked] unless Block is 0.
type Dequantization struct {
	Dequantize
	Axis, Block int
	Args        []Value
}

// DequantizationOf describes a node that dequantises. It counts Axis from the start, and has no Block along an axis of size 1.
func DequantizationOf(n *Node) (d Dequantization, ok bool) {
	op := n.Op
	if blocked, ok := op.(Blocked); ok {
		if op, d.Axis = blocked.Op, fromStart(blocked.Axis, n.Shapes[0].Rank()); n.Shapes[0].Dims[d.Axis] != 1 {
			d.Block = blocked.Block
		}
	}
	d.Dequantize, ok = op.(Dequantize)
	d.Args = n.Args
	return d, ok
}

// Op returns the operation.
func (d Dequantization) Op() Op {
	if d.Block == 0 {
		return d.Dequantize
	}
	return Blocked{d.Dequantize, d.Axis, d.Block}
}

// PackCodes puts I8 or U8 codes of 4 or 2 bits into bytes along the last axis, from the lowest bits up.
// Zeros fill a row's last byte.
type PackCodes struct{ Bits int }

func (op PackCodes) Infer(args []executor.Shape, _ Dims) ([]executor.Shape, error) {
	return resizedRows(args[0], op.Bits, func(n, perByte int) int { return n/perByte + min(n%perByte, 1) })
}

func resizedRows(x executor.Shape, bits int, size func(n, perByte int) int) ([]executor.Shape, error) {
	last, err := axisOf(x, -1)
	if err = cmp.Or(err, checkBits(x.DType, cmp.Or(bits, -1))); err != nil {
		return nil, err
	}
	out := x.DType.Shape(x.Dims...)
	out.Dims[last] = size(x.Dims[last], 8/bits)
	return one(out, nil)
}

func (op PackCodes) Generate(e *expr.Program, args []executor.Shape) expr.Ref {
	x, last := args[0], len(e.Dims)-1
	view, index, bytes := expr.View{Shape: x, Strides: x.Strides()}, newIndexer(e, x.Dims[last]), indexer{e, executor.I32}
	view.Strides[last] = 0
	row, first, sum := e.Table(view, x.Dims[last], 1), index.with(expr.Mul, index.iota(last), 8/op.Bits), bytes.number(0)
	for i := range 8 / op.Bits {
		code := bytes.with(expr.And, e.Cast(executor.I32, e.Fetch(row, index.with(expr.Add, first, i))), 1<<op.Bits-1)
		sum = e.Apply(expr.Add, sum, bytes.with(expr.Mul, code, 1<<(i*op.Bits)))
	}
	return e.Cast(x.DType, sum)
}

// UnpackCodes undoes [PackCodes]. The codes are signed if the bytes are I8.
type UnpackCodes struct{ Bits int }

func (op UnpackCodes) Infer(args []executor.Shape, _ Dims) ([]executor.Shape, error) {
	return resizedRows(args[0], op.Bits, func(n, perByte int) int { return min(n, math.MaxInt/perByte) * perByte })
}

func (op UnpackCodes) primitive(args, _ []executor.Shape) expr.Primitive {
	t, count := args[0].DType, args[0].Len()
	e := expr.New(count, 8/op.Bits)
	x := indexer{e, executor.I32}
	bits, place := e.Cast(executor.I32, e.Cast(executor.U8, e.Load(e.Broadcast(t.Shape(count, 1))))), x.iota(1)
	code := bits
	for i := 1; i < 8/op.Bits; i++ {
		code = e.Apply(expr.Select, x.with(expr.Equal, place, i), x.with(expr.Div, bits, 1<<(i*op.Bits)), code)
	}
	code = x.with(expr.And, code, 1<<op.Bits-1)
	if sign := 1 << (op.Bits - 1); t.IsSigned() {
		code = x.with(expr.Sub, x.with(expr.Xor, code, sign), sign)
	}
	e.Store(e.Cast(t, code))
	return e
}
