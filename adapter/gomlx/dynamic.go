package gomlx

import (
	"slices"
	"strings"

	"github.com/gomlx/compute"
	"github.com/gomlx/compute/dtypes"
	"github.com/gomlx/compute/shapeinference"
	"github.com/gomlx/compute/shapes"
	"github.com/gomlx/compute/support/sets"

	"github.com/streamexec/streamexec/executor"
	"github.com/streamexec/streamexec/graph"
	"github.com/streamexec/streamexec/internal/compiler/ir"
	"github.com/streamexec/streamexec/internal/tune/sample"
)

type specs = []compute.DynamicDimensionSpec

// axisSize returns the size of an axis that an earlier value has named.
func (tr *translation) axisSize(name string) (size int, ok bool) {
	if found, ok := tr.op.owner.findAxis(name); ok && found.of.order < tr.op.order {
		return tr.shapeOf(tr.mention(found.of)).Dimensions[found.axis], true
	}
	sum, isSum := strings.CutPrefix(name, shapes.SymbolicAxisPrefix)
	if !isSum {
		return 0, false
	}
	terms := shapes.AxisBindings{}
	for term := range strings.SplitSeq(sum, "+") {
		if size, ok := tr.axisSize(strings.TrimSpace(term)); ok {
			terms[strings.TrimSpace(term)] = max(size, 0) // In a trial it may be unknown.
		}
	}
	total, err := shapes.MakeDynamic(dtypes.Int64, []int{shapes.DynamicDim}, []string{name}).Resolve(terms)
	if err != nil {
		return 0, false
	}
	return total.Dimensions[0], true
}

// resolve gives each dynamic axis of a shape its size. In a trial it only checks that each will have one.
func (tr *translation) resolve(shape shapes.Shape) shapes.Shape {
	dims := slices.Clone(shape.Dimensions)
	for axis := range dims {
		if dims[axis] == shapes.DynamicDim {
			size, ok := tr.axisSize(shape.AxisName(axis))
			need(ok, "no earlier value has an axis named %q", shape.AxisName(axis))
			dims[axis] = size
		}
	}
	if tr.trial {
		return shape
	}
	return shapes.Make(shape.DType, dims...)
}

// expectNumber makes an operand of a scalar that decides a size, unless it is nil.
func (tr *translation) expectNumber(given compute.Value) {
	if given == nil {
		return
	}
	v := tr.read(given)
	need(v.shape.DType.IsInt() && !v.shape.DType.IsPacked() && !v.shape.IsDynamic() && v.shape.Size() == 1, "a size is %v, but must be one integer", v.shape)
	if v.varies() {
		tr.op.numbers = append(tr.op.numbers, v)
	}
}

// number returns such a scalar.
func (tr *translation) number(given compute.Value) int {
	if v := tr.read(given); v.varies() {
		return tr.numbers[v]
	}
	x := tr.node(given)
	return decodeNumber(tr.g.typeOf(x), must(tr.evaluator.Evaluate(ir.Unwrap(x))))
}

func decodeNumber(t executor.DType, data []byte) int {
	if t == executor.Bool {
		return int(min(data[0], 1))
	}
	return int(sample.Decode(t, data)[0])
}

// expectSizes makes operands of what decides some sizes, and returns those of their names that earlier values have.
func (tr *translation) expectSizes(list specs) sets.Set[string] {
	known := sets.Make[string]()
	for _, spec := range list {
		if tr.expectNumber(spec.Value); spec.Value == nil && spec.Name != "" {
			if _, ok := tr.axisSize(spec.Name); ok {
				known.Insert(spec.Name)
			}
		}
	}
	return known
}

func (tr *translation) size(spec compute.DynamicDimensionSpec) int {
	switch {
	case spec.Value != nil:
		size := tr.number(spec.Value)
		need(size >= 0, "axis %q cannot have the size %d", spec.Name, size)
		return size
	case spec.Name != "":
		size, _ := tr.axisSize(spec.Name)
		return size
	}
	return spec.Static
}

// paired fails if an operand's dynamic axis has another size than the result's. To GoMLX, only a static 1 broadcasts.
func (tr *translation) paired(out shapes.Shape, operands ...compute.Value) {
	for _, given := range operands {
		for axis, size := range tr.shape(given).Dimensions {
			declared := tr.read(given).shape
			if declared.Rank() == out.Rank() && declared.IsAxisDynamic(axis) {
				need(size == out.Dimensions[axis], "axis %q is %d in an operand, but %d in another", declared.AxisName(axis), size, out.Dimensions[axis])
			}
		}
	}
}

func (f *function) DynamicDimensionSize(x compute.Value, axis int) (compute.Value, error) {
	return f.build(compute.OpTypeDynamicDimensionSize, func(tr *translation) graph.Value {
		shape := tr.shapeOf(tr.mention(f.operand(x)))
		need(-shape.Rank() <= axis && axis < shape.Rank(), "%v has no axis %d", shape, axis)
		tr.yields(shapes.Make(dtypes.Int64))
		return tr.g.Fill(executor.I64.Shape(), float64(shape.Dim(axis)))
	})
}

func (f *function) DynamicShape(x compute.Value) (compute.Value, error) {
	return f.build(compute.OpTypeDynamicShape, func(tr *translation) graph.Value {
		shape := tr.shapeOf(tr.mention(f.operand(x)))
		tr.yields(shapes.Make(dtypes.Int64, shape.Rank()))
		return tr.g.integers(shape.Dimensions)
	})
}

func (f *function) DynamicReshape(x compute.Value, sizes ...compute.DynamicDimensionSpec) (compute.Value, error) {
	detach(&sizes)
	return f.build(compute.OpTypeDynamicReshape, func(tr *translation) graph.Value {
		tr.foresee(func() []shapes.Shape {
			tr.expectSizes(sizes)
			return []shapes.Shape{inferred(shapeinference.DynamicReshape(tr.shape(x), sizes))}
		})
		v, dims := tr.node(x), each(sizes, tr.size)
		// A name alone asks for whatever size is left, unless the others leave any.
		if open := slices.IndexFunc(sizes, func(s compute.DynamicDimensionSpec) bool { return s.Name != "" && s.Value == nil }); open >= 0 {
			if rest := product(pick(dims, others(len(dims), []int{open}))); rest > 0 {
				dims[open] = v.Shape().Len() / rest
			}
		}
		return tr.g.refit(v, dims)
	})
}

func (f *function) DynamicBroadcastInDim(x compute.Value, axes []int, sizes ...compute.DynamicDimensionSpec) (compute.Value, error) {
	detach(&axes)
	detach(&sizes)
	return f.build(compute.OpTypeDynamicBroadcastInDim, func(tr *translation) graph.Value {
		tr.foresee(func() []shapes.Shape {
			return []shapes.Shape{inferred(shapeinference.DynamicBroadcastInDim(tr.shape(x), axes, sizes, tr.expectSizes(sizes)))}
		})
		return tr.g.broadcastInDim(tr.node(x), each(sizes, tr.size), axes)
	})
}

func (f *function) DynamicIota(t dtypes.DType, axis int, sizes ...compute.DynamicDimensionSpec) (compute.Value, error) {
	detach(&sizes)
	return f.build(compute.OpTypeDynamicIota, func(tr *translation) graph.Value {
		tr.foresee(func() []shapes.Shape {
			return []shapes.Shape{inferred(shapeinference.DynamicIota(t, axis, sizes, tr.expectSizes(sizes)))}
		})
		return tr.g.iota(must(toType(t)).Shape(each(sizes, tr.size)...), axis)
	})
}

func (f *function) DynamicPad(x, fill compute.Value, axes ...compute.DynamicPadAxis) (compute.Value, error) {
	detach(&axes)
	return f.build(compute.OpTypeDynamicPad, func(tr *translation) graph.Value {
		tr.foresee(func() []shapes.Shape {
			for _, p := range axes {
				tr.expectNumber(p.StartValue)
				tr.expectNumber(p.EndValue)
				tr.expectNumber(p.InteriorValue)
			}
			tr.uses(fill)
			return []shapes.Shape{inferred(shapeinference.DynamicPad(tr.shape(x), axes...))}
		})
		amount := func(fixed int, given compute.Value) int {
			if given == nil {
				return fixed
			}
			return tr.number(given)
		}
		amounts := each(axes, func(p compute.DynamicPadAxis) compute.PadAxis {
			return compute.PadAxis{Start: amount(p.Start, p.StartValue), End: amount(p.End, p.EndValue), Interior: amount(p.Interior, p.InteriorValue)}
		})
		inferred(shapeinference.Pad(tr.shape(x), amounts...))
		return tr.g.pad(tr.node(x), tr.node(fill), amounts)
	})
}

// NonZero counts the elements first. The run then reads that count, which is the size of the result.
func (f *function) NonZero(x compute.Value, c compute.NonZeroConfig) (compute.Value, error) {
	flags := func(tr *translation) graph.Value {
		v := tr.node(x)
		return tr.g.reshape(tr.g.convert(v, executor.Bool), []int{v.Shape().Len()})
	}
	count, err := f.build(compute.OpTypeNonZero, func(tr *translation) graph.Value {
		tr.uses(x)
		tr.yields(shapes.Make(dtypes.Int64))
		return tr.g.sum(tr.g.Cast(flags(tr), executor.I64), []int{0})
	})
	if err != nil {
		return nil, err
	}
	return f.build(compute.OpTypeNonZero, func(tr *translation) graph.Value {
		tr.foresee(func() []shapes.Shape {
			tr.expectNumber(count)
			_, taken := f.findAxis(c.CountAxisName)
			need(!taken, "another axis is named %q already", c.CountAxisName)
			return []shapes.Shape{inferred(shapeinference.NonZero(tr.shape(x), c))}
		})
		g, set, n, shape := tr.g, flags(tr), tr.number(count), tr.node(x).Shape()
		ranks := g.CumSum(g.Cast(set, executor.I64), 0, graph.ScanOptions{Exclusive: true})
		places := g.Select(set, ranks, g.number(ranks, float64(n)))
		offsets := g.Scatter(g.Fill(executor.I64.Shape(n), 0), places, g.count(shape.Len()), 0, graph.ScatterReplace)
		coordinates := g.Rem(g.Div(g.Reshape(offsets, n, 1), g.integers(shape.Strides())), g.integers(shape.Dims))
		if c.Transpose {
			return g.Transpose(coordinates, 1, 0)
		}
		return coordinates
	})
}
