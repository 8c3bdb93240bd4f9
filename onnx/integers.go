package onnx

import (
	"slices"

	"github.com/streamexec/streamexec/dnn"
	"github.com/streamexec/streamexec/executor"
	"github.com/streamexec/streamexec/internal/compiler/ir"
	"github.com/streamexec/streamexec/internal/kernel/expr"
)

// integerLayer is a product or a convolution of codes. With no scales it yields its sums. With those of x and w it yields
// F32, and with that of y too it yields codes.
type integerLayer struct {
	x, w, y coded
	// bias is nil, I32 in the units of the sums, or F32.
	bias *value
}

func (l integerLayer) result() executor.DType {
	switch {
	case l.y.zero != nil:
		return l.y.zero.shape.DType
	case l.y.scale != nil:
		return l.x.codes.shape.DType
	}
	return 0
}

// single returns a scale or a zero point, which may be nil, as a scalar.
func (c *call) single(v *value) *value {
	switch {
	case v == nil:
		return nil
	case v.shape.Len() != 1:
		return c.invalid("%q is %v, but must have one element", v.name, v.shape)
	}
	return c.reshape(v)
}

// spread repeats a scale or a zero point, which may be nil, to fill some dimensions.
func (c *call) spread(v *value, dims ...int) *value {
	if v == nil || slices.Equal(v.shape.Dims, dims) {
		return v
	}
	if v.shape.Len() == 1 {
		v = c.reshape(v)
	}
	if _, err := (ir.Broadcast{Dims: dims}).Infer([]executor.Shape{v.shape}, nil); err != nil {
		return c.invalid("%q is %v, but must have one element or broadcast to %v", v.name, v.shape, dims)
	}
	return c.add(ir.Broadcast{Dims: dims}, v)
}

// scaling returns the layer's optional operands. Those of the weights get the given dimensions.
func (c *call) scaling(l integerLayer, dims ...int) ir.Scaling[*value] {
	c.checkZero(l.x.zero, l.x.codes.elementType())
	c.checkZero(l.w.zero, l.w.codes.elementType())
	s := ir.Scaling[*value]{Zero: c.spread(l.w.zero, dims...), ZeroIn: nonzero(c.single(l.x.zero)), ZeroOut: nonzero(c.single(l.y.zero))}
	if nonzero(l.w.zero) == nil {
		s.Zero = nil
	}
	if s.Bias = l.bias; l.x.scale != nil {
		s.Scale = c.apply(expr.Mul, c.cast(c.single(l.x.scale), executor.F32), c.cast(c.spread(l.w.scale, dims...), executor.F32))
	}
	if l.y.scale != nil {
		s.Scale = c.apply(expr.Div, s.Scale, c.cast(c.single(l.y.scale), executor.F32))
	}
	return s
}

func matMulInteger(c *call) *value {
	return c.multiplyCodes(integerLayer{x: coded{codes: c.inputs[0], zero: c.input(2)}, w: coded{codes: c.inputs[1], zero: c.input(3)}})
}

func qLinearMatMul(c *call) *value {
	return c.multiplyCodes(integerLayer{x: c.codedAt(0), w: c.codedAt(3), y: coded{scale: c.inputs[6], zero: c.inputs[7]}})
}

// multiplyCodes multiplies as NumPy does.
func (c *call) multiplyCodes(l integerLayer) *value {
	a, b := l.x.codes, l.w.codes
	shapes, err := ir.MatMul{}.Infer([]executor.Shape{executor.F32.Shape(a.shape.Dims...), executor.F32.Shape(b.shape.Dims...)}, nil)
	if err != nil || c.err != nil {
		return c.invalid("%q, which is %v, cannot be multiplied by %q, which is %v", a.name, a.shape, b.name, b.shape)
	}
	byRow := slices.ContainsFunc(present(l.x.scale, l.x.zero, l.y.scale), func(v *value) bool { return v.shape.Len() != 1 })
	if byRow || a.shape.DType.IsFloat8() || b.shape.DType.IsFloat8() || l.result().IsFloat8() {
		return c.multiplyDecoded(l)
	}
	if a.shape.Rank() == 1 {
		a = c.reshape(a, 1, a.shape.Len())
	}
	if b.shape.Rank() == 1 {
		b = c.reshape(b, b.shape.Len(), 1)
	}
	var batch []int
	if b.shape.Rank() > 2 {
		batch = shapes[0].Dims[:max(a.shape.Rank(), b.shape.Rank())-2]
		a = c.spread(a, slices.Concat(batch, a.shape.Dims[a.shape.Rank()-2:])...)
		b = c.spread(b, slices.Concat(batch, b.shape.Dims[b.shape.Rank()-2:])...)
	}
	if c.err != nil {
		return new(value)
	}
	columns := b.shape.Dims[len(batch)+1]
	s := c.scaling(l, slices.Concat(batch, []int{1, columns})...)
	for _, v := range []**value{&s.Scale, &s.Zero} {
		if *v != nil {
			*v = c.reshape(*v, slices.Concat(batch, []int{columns, 1})...)
		}
	}
	s.Bias = c.spread(s.Bias, slices.Concat(batch, []int{columns})...)
	has, args := s.After(a, c.transpose(b, append(count(len(batch)), len(batch)+1, len(batch))...))
	return c.reshape(c.add(ir.QuantizedMatMul{Result: l.result(), Has: has}, args...), shapes[0].Dims...)
}

// multiplyDecoded serves eight-bit floats, and a first factor or a result with parameters for each row.
func (c *call) multiplyDecoded(l integerLayer) *value {
	rows := 1
	if a := l.x.codes.shape; a.Rank() > 1 {
		rows = a.Dims[a.Rank()-2]
	}
	column := func(v *value) *value {
		switch {
		case v == nil || v.shape.Rank() != 1 || v.shape.Len() == 1:
			return v
		case v.shape.Len() != rows:
			return c.invalid("%q is %v, but must have one element, or one for each of %d rows", v.name, v.shape, rows)
		}
		return c.reshape(v, rows, 1)
	}
	byRow := func(x coded) coded { return coded{x.codes, column(x.scale), column(x.zero)} }
	decoded := func(x coded) *value {
		c.checkZero(x.zero, x.codes.elementType())
		dims := x.codes.shape.Dims
		if x.scale != nil {
			return c.add(ir.Dequantize{To: executor.F32}, present(x.codes, c.spread(x.scale, dims...), c.spread(x.zero, dims...))...)
		}
		if x.codes = c.cast(x.codes, executor.I32); x.zero == nil {
			return x.codes
		}
		return c.apply(expr.Sub, x.codes, c.cast(c.spread(x.zero, dims...), executor.I32))
	}
	a, b := decoded(byRow(l.x)), decoded(l.w)
	switch {
	case c.err != nil:
		return new(value)
	case l.x.scale == nil:
		return c.integerProduct(a, b)
	}
	y := c.plus(c.add(ir.MatMul{}, a, b), l.bias)
	if out := byRow(l.y); out.scale != nil {
		return c.add(ir.Quantize{To: l.result()}, present(y, c.spread(out.scale, y.shape.Dims...), c.spread(out.zero, y.shape.Dims...))...)
	}
	return y
}

func convInteger(c *call) *value {
	return c.convolveCodes(integerLayer{x: coded{codes: c.inputs[0], zero: c.input(2)}, w: coded{codes: c.inputs[1], zero: c.input(3)}})
}

func qLinearConv(c *call) *value {
	return c.convolveCodes(integerLayer{c.codedAt(0), c.codedAt(3), coded{scale: c.inputs[6], zero: c.inputs[7]}, c.input(8)})
}

func (c *call) convolveCodes(l integerLayer) *value {
	window, _ := c.convWindow(l.x.codes, l.w.codes, dnn.NCHW)
	if c.err != nil {
		return new(value)
	}
	has, args := c.scaling(l, l.w.codes.shape.Dims[0]).After(l.x.codes, l.w.codes)
	return c.add(ir.QuantizedConv{Window: window, Result: l.result(), Has: has}, args...)
}
