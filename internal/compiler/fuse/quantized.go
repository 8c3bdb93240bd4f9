package fuse

import (
	"fmt"
	"slices"

	"github.com/streamexec/streamexec/executor"
	"github.com/streamexec/streamexec/internal/compiler/ir"
	"github.com/streamexec/streamexec/internal/kernel/expr"
)

// matchQuantized makes a product or a convolution read the codes that its factors come from, and write those that its
// result goes to. passes.ExposeCodes has put each Dequantize just before it.
func (p *pass) matchQuantized(n *ir.Node) *match {
	if !p.free(n) {
		return nil
	}
	switch op := n.Op.(type) {
	case ir.QuantizedMatMul:
		return p.matchAfterCodes(n, op)
	case ir.Quantize:
		return p.matchCodedSum(n)
	case ir.MatMul, ir.Conv:
		if w, ok := ir.DequantizationOf(n.Args[1].Node); ok && n.Varies && n.Shapes[0].DType != executor.F64 {
			l := &codedLayer{tail: p.tailOf(n), node: n, w: w}
			l.flaw = l.grow()
			return l.match
		}
	}
	return nil
}

// codedLayer is a product or a convolution whose second factor is dequantised.
type codedLayer struct {
	tail
	node *ir.Node
	// x has only Args[0], the numbers themselves, unless the kernel reads their codes.
	x, w ir.Dequantization
	// sums marks the axes of w that are summed.
	sums []bool
	bias ir.Value
	relu bool
	// quantize is nil if the result is not codes.
	quantize *ir.Node
}

func isByte(v ir.Value) bool { return v.Shape().DType == executor.I8 || v.Shape().DType == executor.U8 }

func single(v ir.Value) bool { return v.Shape().Len() == 1 }

// plain reports whether codes are bytes, with a zero point of their own type if they have one.
func plain(codes executor.DType, zero []ir.Value) bool {
	return (codes == executor.I8 || codes == executor.U8) && (len(zero) == 0 || zero[0].Shape().DType == codes)
}

// grow completes the group, or says why there is none.
func (l *codedLayer) grow() (flaw string) {
	n, weights := l.node, l.node.Args[1].Node
	l.take(weights)
	if n.Args[0].Shape().Len() == 0 || n.Shapes[0].Len() == 0 {
		return fmt.Sprintf("%v is empty", n)
	}
	if !l.findAxes() {
		return fmt.Sprintf("%v reads a vector, transposes its first factor, or broadcasts a batch", n)
	}
	x, ok := ir.DequantizationOf(n.Args[0].Node)
	if ok && slices.ContainsFunc(x.Args[1:], func(v ir.Value) bool { return !single(v) }) {
		ok = false
	}
	inGroups := l.w.Block == 0 || l.sums[l.w.Axis]
	byColumn := inGroups
	for _, parameter := range l.w.Args[1:] {
		for axis, size := range parameter.Shape().Dims {
			if l.sums[axis] && size != 1 {
				byColumn, inGroups = false, inGroups && l.w.Block != 0
			}
		}
	}
	w := l.w.Args[0]
	integers := ok && byColumn && plain(x.Args[0].Shape().DType, x.Args[2:]) && plain(w.Shape().DType, l.w.Args[2:])
	float8s := ok && x.Args[0].Shape().DType.IsFloat8() && len(x.Args) == 2
	switch {
	case !integers && ir.Is[ir.Conv](n):
		return fmt.Sprintf("%v needs eight-bit integers, with one scale for its input and at most one for each filter", n)
	case !inGroups || w.Shape().DType.Size() != 1:
		return fmt.Sprintf("%v has codes wider than a byte, or scales that are neither by column nor in blocks along the sum", weights)
	case integers || float8s:
		l.x = x
		l.take(n.Args[0].Node)
	case w.Varies():
		return fmt.Sprintf("the factors of %v are neither eight-bit codes both, nor one of them constant", n)
	default:
		l.x.Args = n.Args[:1]
	}
	l.takeEnding(integers)
	l.plan(integers)
	return ""
}

func (l *codedLayer) findAxes() bool {
	a, b := l.node.Args[0].Shape(), l.node.Args[1].Shape()
	op, isProduct := l.node.Op.(ir.MatMul)
	if l.sums = slices.Repeat([]bool{!isProduct}, b.Rank()); !isProduct {
		l.sums[0] = false
		return true
	}
	if a.Rank() < 2 || b.Rank() < 2 || op.TransposeA || b.Rank() > 2 && !slices.Equal(a.Dims[:a.Rank()-2], b.Dims[:b.Rank()-2]) {
		return false
	}
	l.sums[b.Rank()-1], l.sums[b.Rank()-2] = op.TransposeB, !op.TransposeB
	return true
}

// takeBias returns the zero Value if there is none.
func (t tail) takeBias(axis int) ir.Value {
	if !t.productBias(axis) {
		return ir.Value{}
	}
	return t.Args[len(t.Args)-1]
}

func (l *codedLayer) takeEnding(integers bool) {
	axis := l.node.Shapes[0].Rank() - 1
	if ir.Is[ir.Conv](l.node) {
		axis = channelAxis(l.node)
	}
	if l.bias = l.node.Arg("Bias"); l.bias.Node == nil {
		l.bias = l.takeBias(axis)
	}
	if !integers {
		return
	}
	if l.relu = is(l.next(), expr.Relu); l.relu {
		l.take(l.next())
	}
	var steps []*ir.Node
	v, next := l.value(), l.next()
	if next != nil && next.Op == (ir.Cast{To: executor.F32}) {
		steps, v = append(steps, next), next.Result(0)
		next = l.p.next(v)
	}
	if next == nil || next.Args[0] != v {
		return
	}
	op, ok := next.Op.(ir.Quantize)
	if !ok || op.Bits != 0 || !plain(op.To, next.Args[2:]) || !single(next.Args[1]) || !single(next.Args[len(next.Args)-1]) {
		return
	}
	// The kernel divides by the scale before Relu, which is the same only if that is positive.
	if scale, _ := next.Args[1].Node.Number(); !l.relu || scale > 0 {
		l.quantize = next
		l.take(append(steps, next)...)
	}
}

// adder adds a node and returns its result.
type adder func(ir.Op, ...ir.Value) ir.Value

func (add adder) reshape(v ir.Value, dims ...int) ir.Value {
	if slices.Equal(v.Shape().Dims, dims) {
		return v
	}
	return add(ir.Reshape{Dims: dims}, v)
}

func (add adder) cast(v ir.Value, to executor.DType) ir.Value {
	if v.Shape().DType == to {
		return v
	}
	return add(ir.Cast{To: to}, v)
}

func (add adder) spread(v ir.Value, dims ...int) ir.Value {
	if v.Shape().Len() == (executor.Shape{Dims: dims}).Len() {
		return add.reshape(v, dims...)
	}
	return add(ir.Broadcast{Dims: dims}, v)
}

// rescale applies an operation to scales and one more number, in F32.
func (add adder) rescale(op expr.Op, scales, number ir.Value) ir.Value {
	return add(ir.Elementwise(op), add.cast(scales, executor.F32), add.cast(add.reshape(number), executor.F32))
}

func optional(args []ir.Value, i int) (v ir.Value) {
	if i < len(args) {
		v = args[i]
	}
	return v
}

// plan sets the group's operation, its arguments, and the steps that arrange those.
func (l *codedLayer) plan(integers bool) {
	var result executor.DType
	if len(l.x.Args) > 1 {
		result = l.value().Shape().DType
	}
	s := ir.Scaling[ir.Value]{Bias: l.bias, Scale: l.w.Args[1], Zero: optional(l.w.Args, 2), ZeroIn: optional(l.x.Args, 2)}
	// The first factor's scale, and the result's, follow the operands.
	scales := l.x.Args[1:min(2, len(l.x.Args))]
	if l.quantize != nil {
		s.ZeroOut, scales = optional(l.quantize.Args, 2), append(slices.Clone(scales), l.quantize.Args[1])
	}
	has, args := s.After(l.x.Args[0], l.w.Args[0])
	l.Op, l.Args = ir.QuantizedMatMul{Bits: l.w.Bits, Group: l.w.Block, Result: result, Relu: l.relu, Has: has}, append(args, scales...)
	if conv, ok := l.node.Op.(ir.Conv); ok {
		l.Op = ir.QuantizedConv{Window: conv, Result: result, Relu: l.relu, Has: has}
	}
	biasType := l.node.Shapes[0].DType
	if integers {
		biasType = executor.F32
	}
	l.Prepare = func(add func(ir.Op, ...ir.Value) ir.Value, args []ir.Value) []ir.Value {
		s := ir.ScalingOf(has, args)
		if len(scales) > 0 {
			s.Scale = adder(add).rescale(expr.Mul, s.Scale, args[len(args)-len(scales)])
		}
		for _, v := range []*ir.Value{&s.Scale, &s.Bias} {
			if l.quantize != nil && v.Node != nil {
				*v = adder(add).rescale(expr.Div, *v, args[len(args)-1])
			}
		}
		codes, s := l.arrange(add, args[1], s, biasType)
		_, args = s.After(args[0], codes)
		return args
	}
}

// arrange gives the second factor's operands, and the zero points, the forms that a library takes.
func (l *codedLayer) arrange(add adder, codes ir.Value, s ir.Scaling[ir.Value], biasType executor.DType) (ir.Value, ir.Scaling[ir.Value]) {
	product, isProduct := l.node.Op.(ir.MatMul)
	rank, dims := codes.Shape().Rank(), slices.Clone(codes.Shape().Dims)
	for axis, summed := range l.sums {
		if summed && l.w.Block != 0 {
			dims[axis] = s.Scale.Shape().Dims[axis]
		} else if summed {
			dims[axis] = 1
		}
	}
	rows := func(v ir.Value) ir.Value {
		if isProduct && !product.TransposeB {
			perm := []int{rank - 1, rank - 2}
			for axis := rank - 3; axis >= 0; axis-- {
				perm = slices.Insert(perm, 0, axis)
			}
			return add(ir.Transpose{Perm: perm}, v)
		}
		return v
	}
	if product.Scale != 0 {
		s.Scale = add.rescale(expr.Mul, s.Scale, add(ir.Fill{Shape: executor.F32.Shape(), Value: product.Scale}))
	}
	if s.Zero.Node != nil && !isByte(s.Zero) {
		s.Zero = add.cast(s.Zero, executor.F32)
	}
	if s.Scale.Shape().DType == executor.F64 {
		s.Scale = add.cast(s.Scale, executor.F32)
	}
	columns := dims[:1]
	if codes = rows(codes); isProduct {
		columns = codes.Shape().Dims[:rank-1]
	}
	update := func(v *ir.Value, f func(ir.Value) ir.Value) {
		if v.Node != nil {
			*v = f(*v)
		}
	}
	for _, v := range []*ir.Value{&s.Scale, &s.Zero} {
		update(v, func(v ir.Value) ir.Value {
			if v = add.spread(v, dims...); !isProduct {
				return add.reshape(v, columns...)
			}
			return rows(v)
		})
	}
	for _, v := range []*ir.Value{&s.ZeroIn, &s.ZeroOut} {
		update(v, func(v ir.Value) ir.Value { return add.reshape(v) })
	}
	update(&s.Bias, func(v ir.Value) ir.Value {
		return add.spread(add.reshape(add.cast(v, biasType), v.Shape().Len()), columns...)
	})
	if isProduct && l.w.Bits != 0 {
		codes = add(ir.PackCodes{Bits: l.w.Bits}, codes)
	}
	return codes, s
}

// matchAfterCodes gives a product that already reads codes the bias that follows it, and before that, if its sums are
// bare integers, the cast and the scale that ONNX Runtime's dynamic quantiser writes.
func (p *pass) matchAfterCodes(n *ir.Node, op ir.QuantizedMatMul) *match {
	if op.Has.Bias || op.Relu || n.Args[1].Shape().Rank() != 2 || isByte(n.Result(0)) {
		return nil
	}
	t, s := p.tailOf(n), ir.ScalingOf(op.Has, n.Args)
	last, columns := n.Shapes[0].Rank()-1, n.Args[1].Shape().Dims[0]
	if !op.Has.Scale {
		if t.next() == nil || t.next().Op != (ir.Cast{To: executor.F32}) {
			return nil
		}
		t.take(t.next())
		scales := func(mul *ir.Node, v ir.Value) bool {
			dims := v.Shape().Dims
			return is(mul, expr.Mul) && len(dims) <= last+1 && (single(v) || v.Shape().Len() == columns && dims[len(dims)-1] == columns)
		}
		if !t.operand(scales) {
			return nil
		}
		s.Scale, op.Result = t.Args[len(t.Args)-1], executor.F32
	}
	if !isByte(n.Args[0]) || t.value().Shape().DType == executor.F32 {
		s.Bias = t.takeBias(last)
	}
	if len(t.Members) == 1 {
		return nil
	}
	scaled := op.Has.Scale
	op.Has, t.Args = s.After(n.Args[0], n.Args[1])
	t.Op = op
	t.Prepare = func(nodes func(ir.Op, ...ir.Value) ir.Value, args []ir.Value) []ir.Value {
		s, add := ir.ScalingOf(op.Has, args), adder(nodes)
		if !scaled {
			s.Scale = add.spread(add.reshape(s.Scale, s.Scale.Shape().Len(), 1), columns, 1)
		}
		if op.Has.Bias {
			s.Bias = add.reshape(s.Bias, columns)
		}
		_, args = s.After(args[0], args[1])
		return args
	}
	return t.match
}
