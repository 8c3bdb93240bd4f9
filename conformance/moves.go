package conformance

import (
	"slices"

	"github.com/streamexec/streamexec/conformance/internal/reference"
	"github.com/streamexec/streamexec/conformance/internal/tensorref"
	"github.com/streamexec/streamexec/executor"
	"github.com/streamexec/streamexec/fusion"
	"github.com/streamexec/streamexec/graph"
	"github.com/streamexec/streamexec/program"
)

// moveCases check that movement fuses with the work around it. Each takes so many steps on an accelerator.
func moveCases() (cases []Case) {
	add := func(dtype executor.DType, name string, steps int, build func(*model)) {
		cases = append(cases, flat("graph/moves", dtype, name, plain, Small, func(r *rig, dtype executor.DType) {
			m := &model{rig: r, g: graph.New(), dtype: dtype, variables: program.Variables{}}
			build(m)
			report, _ := m.run("fused", fusion.On)
			expect(len(report.Steps) == steps || !m.dev.Description().Accelerator, "it takes %d steps, want %d", len(report.Steps), steps)
		}))
	}
	add(executor.F16, "rotary-and-caches/token", 1, func(m *model) { rotaryAndCaches(m, 1, -1, 2, 5) })
	add(executor.F16, "rotary-and-caches/prompt", 2, func(m *model) { rotaryAndCaches(m, 3, 0, 1, 2, 4, 3, -1, 2, -6, 2) })
	add(executor.F16, "norm-of-windows", 1, normOfWindows)
	add(executor.F32, "turned-and-joined", 1, turnedAndJoined)
	return cases
}

func (m *model) part(x value, axis, start, end int) value {
	dims := slices.Clone(x.want.Dims)
	dims[axis] = end - start
	return value{m.g.Slice(x.Value, graph.Range{Axis: axis, Start: start, End: end}), tensorref.Gather(x.want, dims, func(at []int) []int {
		return slices.Concat(at[:axis], ints{start + at[axis]}, at[axis+1:])
	})}
}

func (m *model) joined(axis int, a, b value) value {
	dims, size := slices.Clone(a.want.Dims), a.want.Dims[axis]
	dims[axis] += b.want.Dims[axis]
	return value{m.g.Concat(axis, a.Value, b.Value), tensorref.Build(dims, func(at []int) float64 {
		return tensorref.At(a.want, tensorref.At(b.want, 0, slices.Concat(at[:axis], ints{at[axis] - size}, at[axis+1:])...), at...)
	})}
}

func (m *model) rolled(x value, axis, by int) value {
	return m.joined(axis, m.part(x, axis, by, x.want.Dims[axis]), m.part(x, axis, 0, by))
}

func (m *model) reshaped(x value, dims ...int) value {
	return value{m.g.Reshape(x.Value, dims...), x.want.Reshape(dims...)}
}

// swapped exchanges an axis with the next.
func (m *model) swapped(x value, axis int) value {
	perm := ints{0, 1, 2, 3, 4, 5}[:len(x.want.Dims)]
	perm[axis], perm[axis+1] = axis+1, axis
	return value{m.g.Transpose(x.Value, perm...), x.want.MoveAxis(axis, axis+1)}
}

// rotaryAndCaches is a decoder's step between its merged product and its attention. Positions may be outside the cache,
// or the same.
func rotaryAndCaches(m *model, tokens int, positions ...float64) {
	const batch, heads, keyHeads, size, room = 3, 32, 2, 64, 5
	whole := func(name string, dims ...int) value { return m.given(name, m.between(-9, 9, dims...)) }
	qkv, cos, sin := whole("QKV", batch, tokens, (heads+2*keyHeads)*size), whole("Cos", batch, 1, tokens, size), whole("Sin", batch, 1, tokens, size)
	places := m.anyInput("Positions", executor.I32, reference.Generate(ints{batch, 1, tokens}, func(i int) float64 { return positions[i] }))
	split := func(first, count int) value {
		return m.swapped(m.reshaped(m.part(qkv, 2, first*size, (first+count)*size), batch, tokens, count, size), 1)
	}
	rotate := func(x value) value {
		turned := m.rolled(x, 3, size/2)
		y := m.g.Add(m.g.Mul(x.Value, cos.Value), m.g.Mul(turned.Value, sin.Value))
		return value{y, tensorref.Build(x.want.Dims, func(at []int) float64 {
			angle := ints{at[0], 0, at[2], at[3]}
			return tensorref.At(x.want, 0, at...)*tensorref.At(cos.want, 0, angle...) + tensorref.At(turned.want, 0, at...)*tensorref.At(sin.want, 0, angle...)
		})}
	}
	remember := func(name string, rows value) {
		before := m.between(-9, 9, batch, keyHeads, room, size)
		each := tensorref.Build(rows.want.Dims, func(at []int) float64 { return positions[at[0]*tokens+at[2]] })
		after := tensorref.Scatter(before, rows.want, tensorref.Elements(before.Dims, each, 2), func(_, update float64) float64 { return update })
		cache := m.variable(name, m.dtype, before, after)
		m.g.Assign(cache, m.g.ScatterRows(cache, places.Value, rows.Value, graph.ScatterReplace))
	}
	m.yield("Q", rotate(split(0, heads)))
	remember("Keys", rotate(split(heads, keyHeads)))
	remember("Values", split(heads+keyHeads, keyHeads))
}

// normOfWindows puts shifted windows back in an image, adds a residual, and normalises each pixel.
func normOfWindows(m *model) {
	const batch, channels, epsilon = 2, 96, 0.125
	windows := m.given("Windows", m.between(-9, 9, batch, 2, 2, 3, 3, channels))
	image := m.rolled(m.reshaped(m.swapped(windows, 2), batch, 6, 6, channels), 1, 5)
	residual := m.given("Residual", m.between(-9, 9, batch, 6, 6, channels))
	sum := m.reshaped(m.plus(image, residual), batch*36, channels)
	scale, offset := m.random("Scale", channels), m.random("Offset", channels)
	m.yield("Sum", sum)
	m.yield("Y", value{
		m.g.LayerNorm(sum.Value, graph.LayerNormOptions{Epsilon: epsilon, Scale: scale.Value, Offset: offset.Value}),
		reference.GroupNorm{Groups: 1, Scale: scale.want, Offset: offset.want, Epsilon: epsilon}.Of(sum.want),
	})
}

// turnedAndJoined has a part that needs tiles beside one that does not.
func turnedAndJoined(m *model) {
	patches, token := m.swapped(m.random("Patches", 2, 40, 36), 1), m.random("Token", 2, 1, 40)
	m.yield("Y", m.plus(m.joined(1, token, patches), m.random("Positions", 2, 37, 40)))
}
