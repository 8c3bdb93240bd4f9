package conformance

import (
	"math"
	"slices"

	"github.com/streamexec/streamexec/conformance/internal/reference"
	"github.com/streamexec/streamexec/dnn/dnndriver"
	"github.com/streamexec/streamexec/executor"
	"github.com/streamexec/streamexec/internal/kernel/joined"
	"github.com/streamexec/streamexec/internal/tune/attend"
	"github.com/streamexec/streamexec/internal/tune/plan"
)

// spanned is attention as only the compiler plans it: with the spans of its mask, and perhaps a cap or views.
type spanned struct {
	attention
	dims ints
	// entry gives the mask at [batch, head, query, key].
	entry func(at ints) float64
	cap   float64
	// inside puts V between other columns of K's tensor, and writes Y sequence first.
	inside bool
}

func shownIf(shown bool, hidden float64) float64 {
	if shown {
		return 0
	}
	return hidden
}

var (
	never = math.Inf(-1)

	spannedRows = []spanned{
		{
			attention: attention{name: "window", q: ints{2, 2, 150, 16}, v: ints{1, 150, 16}, types: floats[:2]},
			dims:      ints{2, 1, 150, 150}, inside: true,
			entry: func(at ints) float64 {
				return shownIf(max(at[2]-at[3], at[3]-at[2]) < 20 && at[3] < 150-70*at[0], never)
			},
		},
		{
			attention: attention{name: "documents", q: ints{1, 2, 400, 40}, v: ints{1, 400, 40}, types: inBF16},
			dims:      ints{1, 1, 400, 400}, inside: true,
			entry: func(at ints) float64 { return shownIf(at[3] <= at[2] && at[3]/230 == at[2]/230, -9984) },
		},
		{
			attention: attention{name: "padded-left", q: ints{2, 1, 140, 128}, v: ints{1, 140, 128}, causal: true, types: inF16},
			dims:      ints{2, 1, 1, 140},
			entry:     func(at ints) float64 { return shownIf(at[3] >= 70*at[0] && at[3] < 133, -10000) },
		},
		{
			attention: attention{name: "sloped", q: ints{4, 2, 70, 32}, v: ints{2, 131, 32}, types: inF16},
			dims:      ints{2, 2, 70, 131}, cap: 2,
			entry: func(at ints) float64 {
				return shownIf(at[2] != 5 && at[3] <= 2*at[2] && at[3] >= 40*at[0], -32768) - float64(at[1]*(at[3]%8))/4
			},
		},
		{
			attention: attention{name: "decoding", q: ints{2, 4, 1, 64}, v: ints{1, 700, 64}, types: inBF16},
			dims:      ints{2, 1, 1, 700}, cap: 3,
			entry: func(at ints) float64 { return shownIf(at[3] > 333*at[0] && at[3] < 500, never) },
		},
	}
)

func spannedCases() (cases []Case) {
	for _, s := range spannedRows {
		size := sizeOf(reference.Count(s.q)*s.v[1], smallProducts/2)
		for _, dtype := range s.types {
			cases = append(cases, flat("dnn/attention", dtype, "spans-"+s.name, plain, size, s.forward))
			if s.cap == 0 {
				cases = append(cases, flat("dnn/attention-grad", dtype, "spans-"+s.name, plain, size, s.backward))
			}
		}
	}
	for _, dtype := range floats {
		cases = append(cases, flat("dnn/attention", dtype, "spans-of-rows", plain, Small, spansOfRows))
	}
	return cases
}

func (r *rig) needSpans() {
	if !attend.Summarises(r.dev) {
		skip("the device does not summarise masks")
	}
}

// inputs makes the operands that both passes read, and summarises the mask.
func (s spanned) inputs(r *rig, dtype executor.DType) (want reference.Attention, c attend.Config, args attend.Args) {
	r.needSpans()
	want, config, given := s.attention.inputs(r, dtype)
	want.Cap, want.Mask = s.cap, formats[dtype].Stored(reference.Generate(s.dims, func(i int) float64 { return s.entry(reference.Index(s.dims, i)) }))
	config.Mask = dtype.Shape(s.dims...)
	args = attend.Args{Q: given.Q, K: given.K, V: given.V, Mask: r.input("Mask", dtype, want.Mask)}
	shape := attend.SpansOf(config.Mask)
	args.Spans = must(r.alloc(r.stream, shape.Size()).Tensor(shape))
	summary := own(r.trial, must(attend.NewSpans(r.ctx, r.dev, attend.SpansConfig{Mask: config.Mask, Prefixes: s.causal, Tuning: plain.tuning()})))
	r.operands[len(r.operands)-1].reset(r.trial) // That writes the mask.
	check(summary.Run(r.stream, []*executor.Tensor{args.Mask, args.Spans}))
	return want, attend.Config{Settings: attend.Settings(config), Cap: s.cap, Spans: true}, args
}

func (s spanned) backward(r *rig, dtype executor.DType) {
	want, c, forward := s.inputs(r, dtype)
	y, logSumExp := want.Forward()
	y, logSumExp, dy := formats[dtype].Stored(y), reference.F32.Stored(logSumExp), r.normal(dtype, 0, 1, y.Dims...)
	dq, dk, dv := want.Backward(y, logSumExp, dy)
	forward.Y, forward.LogSumExp = r.input("Y", dtype, y), r.input("LogSumExp", executor.F32, logSumExp)
	everyCandidate(r, attend.NewGrad, &c, &c.Tuning, attend.Backward, attend.GradArgs{
		Args: forward, DY: r.input("DY", dtype, dy), DQ: r.output("DQ", dtype, dq), DK: r.output("DK", dtype, dk), DV: r.output("DV", dtype, dv),
	})
}

func (s spanned) forward(r *rig, dtype executor.DType) {
	s.inference = true
	want, c, args := s.inputs(r, dtype)
	y, _ := want.Forward()
	q, k, v, out := dnndriver.Attention{
		Batch: s.q[0], Heads: s.q[1], KeyHeads: s.v[0], Queries: s.q[2], Keys: s.v[1], KeySize: s.q[3], ValueSize: s.v[2],
	}.Views()
	c.Placed = attend.Placement{Inputs: [3]executor.Shape{c.Q, c.K, c.V}, Q: q, K: k, V: v, Y: out}
	if size := s.q[3]; s.inside {
		both := reference.Generate(ints{s.q[0], s.v[1], s.v[0], 2, size}, func(i int) float64 {
			return []reference.Array{want.K, want.V}[i/size%2].Data[headsFirst(i/size/2, s.v[1], s.v[0])*size+i%size]
		})
		y, args.K, args.V = y.MoveAxis(1, 2), r.input("KV", dtype, both), nil
		c.Placed.Inputs = [3]executor.Shape{c.Q, args.K.Shape()}
		c.Placed.K = dnndriver.HeadView{Operand: 1, Batch: 2 * k.Batch, Head: 2 * size, Position: 2 * size * s.v[0]}
		c.Placed.V, c.Placed.Y.Head, c.Placed.Y.Position = c.Placed.K, size, size*s.q[1]
		c.Placed.V.Offset = size
	}
	args.Y, c.Placed.Output = r.output("Y", dtype, y), dtype.Shape(y.Dims...)
	everyCandidate(r, attend.New, &c, &c.Tuning, attend.Forward, args)
}

// headsFirst takes the index of a vector in [batch, sequence, heads] to that in [batch, heads, sequence].
func headsFirst(i, length, heads int) int {
	return (i/heads/length*heads+i%heads)*length + i/heads%length
}

func spansOfRows(r *rig, dtype executor.DType) {
	r.needSpans()
	const keys, low = 304, -32768
	row := func(outside float64, first, end int, inside ...float64) []float64 {
		all := slices.Repeat([]float64{outside}, keys)
		for i := first; i < end; i++ {
			all[i] = inside[(i-first)%len(inside)]
		}
		return all
	}
	bits := func(x float32) int { return int(int32(math.Float32bits(x))) }
	var mask []float64
	var want []int
	for _, c := range []struct {
		entries []float64
		span    [joined.SpanLength]int
	}{
		{row(0, 0, 0), [...]int{0, 0, 0, 0}},
		{row(never, 3, 290, math.Copysign(0, -1)), [...]int{3, 14, 0, 0}},
		{row(low, 303, 304, 1.5), [...]int{303, 0, 0, bits(1.5)}},
		{row(low, 10, 13, 0, low), [...]int{10, 291, 1, 0}},
		{row(-4096, 10, 20, 0), [...]int{0, 0, 1, 0}},
		{row(low, 0, 0), [...]int{0, 0, 0, bits(low)}},
		{row(never, 0, 0), [...]int{keys, 0, 0, 0}},
		{row(never, 200, 201, math.NaN()), [...]int{0, 0, 1, 0}},
		{row(0, 7, 8, math.Inf(1)), [...]int{0, 0, 1, 0}},
	} {
		mask, want = append(mask, c.entries...), append(want, c.span[:]...)
	}
	if dtype != executor.F16 {
		mask, want = append(mask, row(-0x1p100, 0, 0)...), append(want, 0, 0, 1, bits(-0x1p100))
	}
	config := attend.SpansConfig{Mask: dtype.Shape(len(mask)/keys, keys)}
	wanted := integerBytes(executor.I32, want...)
	tensors := []*executor.Tensor{
		r.input("Mask", dtype, reference.Generate(config.Mask.Dims, func(i int) float64 { return mask[i] })),
		r.verbatim("Spans", attend.SpansOf(config.Mask), slices.Repeat([]byte{0xee}, len(wanted)), wanted),
	}
	everyCandidate(r, attend.NewSpans, &config, &config.Tuning, func(p *plan.Plan, s *executor.Stream, all []*executor.Tensor) error {
		return p.Run(s, all)
	}, tensors)
}
