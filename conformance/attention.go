package conformance

import (
	"cmp"
	"math"
	"slices"

	"github.com/streamexec/streamexec/conformance/internal/reference"
	"github.com/streamexec/streamexec/dnn"
	"github.com/streamexec/streamexec/executor"
)

type attention struct {
	name string
	// q is [batch, heads, queries, size], and v is [key heads, keys, size].
	q, v     ints
	layout   dnn.AttentionLayout
	scale    float64
	causal   bool
	diagonal int
	// mask hides a third of the keys, and all of them in its first row.
	mask     ints
	wideMask bool
	nan      bool
	// lengths are I32 beside F32, and otherwise I64. The keys and values past them are NaN.
	lengths ints
	// pageSize, unless it is 0, deals the keys and values out to pages. Entries past a length are out of range.
	pageSize int
	// inference leaves out LogSumExp and the backward pass.
	inference bool
	// tf32 allows that, on inputs that it holds exactly, so that only the weights and their gradients may be rounded.
	tf32  bool
	mode  mode
	types []executor.DType
}

var (
	inF32, inF16, inBF16 = floats[:1], floats[1:2], floats[2:]

	attentions = []attention{
		{name: "odd", q: ints{2, 2, 19, 7}, v: ints{2, 13, 5}, types: floats},
		{name: "packed", q: ints{1, 2, 128, 64}, v: ints{2, 128, 64}, layout: dnn.PackedQKV, types: inF16},
		{name: "packed-padded", q: ints{2, 2, 128, 64}, v: ints{2, 128, 64}, layout: dnn.PackedQKV, mask: ints{2, 1, 1, 128}, types: inF16},
		{name: "packed-grouped", q: ints{2, 4, 21, 16}, v: ints{2, 21, 8}, layout: dnn.PackedQKV, causal: true, types: inBF16},
		{name: "causal", q: ints{1, 2, 150, 32}, v: ints{1, 150, 32}, causal: true, types: floats},
		{name: "causal-few-keys", q: ints{1, 2, 70, 16}, v: ints{2, 37, 16}, causal: true, mask: ints{1, 2, 70, 37}, types: inBF16},
		{name: "causal-cached", q: ints{2, 2, 9, 32}, v: ints{1, 101, 48}, layout: dnn.SequenceFirst, causal: true, diagonal: 92, types: inF16},
		{name: "causal-blind", q: ints{1, 1, 90, 6}, v: ints{1, 20, 6}, causal: true, diagonal: -70, types: inF32},
		{name: "masked", q: ints{2, 2, 18, 8}, v: ints{2, 70, 8}, layout: dnn.SequenceFirst, mask: ints{18, 70}, wideMask: true, types: floats[:2]},
		{name: "masked-queries", q: ints{2, 2, 5, 8}, v: ints{1, 7, 8}, mask: ints{2, 5, 1}, scale: -0.5, types: inF32},
		{name: "wide", q: ints{1, 1, 20, 200}, v: ints{1, 9, 136}, types: inF32},
		{name: "heads-of-128", q: ints{1, 2, 40, 128}, v: ints{1, 256, 128}, layout: dnn.SequenceFirst, types: inBF16},
		{name: "large-scores", q: ints{1, 2, 5, 16}, v: ints{2, 70, 16}, scale: 30, types: inF32},
		{name: "large-scores", q: ints{1, 2, 5, 16}, v: ints{2, 200, 16}, scale: 3, types: inF16},
		{name: "masked-queries", q: ints{2, 2, 5, 8}, v: ints{1, 7, 8}, mask: ints{2, 5, 1}, scale: -0.5, types: inBF16},
		{name: "heads-of-72", q: ints{1, 3, 30, 72}, v: ints{1, 270, 72}, causal: true, diagonal: -4, types: inF16},
		{name: "heads-of-36", q: ints{2, 2, 70, 36}, v: ints{2, 70, 36}, layout: dnn.PackedQKV, causal: true, types: inF16},
		{name: "heads-of-26", q: ints{1, 3, 33, 26}, v: ints{1, 270, 10}, layout: dnn.SequenceFirst, mask: ints{33, 270}, types: inBF16},
		{name: "heads-of-60", q: ints{1, 1, 40, 60}, v: ints{1, 300, 60}, inference: true, types: inBF16},
		{name: "tall-heads-of-128", q: ints{3, 3, 130, 128}, v: ints{3, 136, 128}, causal: true, inference: true, types: inF16},
		{name: "tall-padded", q: ints{3, 3, 130, 32}, v: ints{3, 70, 64}, mask: ints{3, 1, 1, 70}, types: inBF16},
		{name: "many-heads", q: ints{9, 34, 200, 16}, v: ints{17, 210, 16}, causal: true, inference: true, types: inF16},
		{name: "long", q: ints{1, 1, 300, 64}, v: ints{1, 1500, 64}, scale: 300, causal: true, diagonal: 1100, inference: true, types: inF16},
		{name: "heads-of-256", q: ints{1, 2, 140, 192}, v: ints{1, 200, 256}, scale: -0.1, inference: true, types: inBF16},
		{name: "tall-nan", q: ints{1, 2, 140, 64}, v: ints{2, 270, 64}, nan: true, inference: true, types: inBF16},
		{name: "window", q: ints{3, 2, 49, 32}, v: ints{2, 49, 32}, layout: dnn.PackedQKV, mask: ints{2, 49, 49}, inference: true, types: inF16},
		{name: "no-keys", q: ints{1, 2, 3, 8}, v: ints{2, 0, 8}, types: inF16},
		{name: "no-queries", q: ints{1, 2, 0, 8}, v: ints{2, 3, 8}, types: inF32},
		{name: "decoding", q: ints{2, 4, 1, 64}, v: ints{1, 300, 64}, inference: true, types: floats[1:]},
		{name: "nan", q: ints{1, 2, 9, 16}, v: ints{2, 12, 16}, causal: true, nan: true, inference: true, types: floats[:2]},
		{name: "short", q: ints{2, 2, 12, 16}, v: ints{2, 24, 16}, mode: captured, types: inF16},
		{name: "lengths", q: ints{5, 2, 3, 8}, v: ints{1, 70, 8}, lengths: ints{65, 0, 1, 99, -1}, types: floats[:2]},
		{name: "lengths-decoding", q: ints{2, 2, 1, 32}, v: ints{1, 200, 32}, lengths: ints{9, 64}, causal: true, inference: true, mode: captured, types: inF16},
		{name: "lengths-long", q: ints{3, 4, 2, 16}, v: ints{1, 700, 16}, lengths: ints{531, 0, 70}, causal: true, types: inBF16},
		{name: "lengths-causal", q: ints{3, 1, 20, 8}, v: ints{1, 90, 8}, layout: dnn.SequenceFirst, lengths: ints{70, 20, 3}, causal: true, types: inF32},
		{name: "lengths-masked", q: ints{2, 1, 5, 8}, v: ints{1, 30, 8}, lengths: ints{1, 17}, causal: true, diagonal: 2, mask: ints{5, 30}, types: inBF16},
		{name: "lengths-paged", q: ints{3, 2, 2, 16}, v: ints{1, 160, 16}, layout: dnn.SequenceFirst, lengths: ints{160, 0, 37}, pageSize: 16, causal: true, types: floats[:2]},
		{name: "lengths-paged-prompt", q: ints{2, 2, 40, 32}, v: ints{2, 90, 8}, lengths: ints{88, 41}, pageSize: 5, causal: true, types: inBF16},
		{name: "lengths-many-rows", q: ints{2, 6, 5, 128}, v: ints{1, 300, 72}, lengths: ints{300, 131}, causal: true, types: inF16},
		{name: "lengths-prompt", q: ints{4, 2, 200, 16}, v: ints{1, 500, 16}, lengths: ints{200, 457, 0, 77}, causal: true, types: inBF16},
		{name: "lengths-prompt-masked", q: ints{2, 1, 130, 128}, v: ints{1, 300, 128}, lengths: ints{261, 5}, mask: ints{130, 300}, types: inF16},
		{name: "lengths-heads-of-100", q: ints{2, 2, 1, 100}, v: ints{2, 300, 100}, lengths: ints{300, 131}, types: inF16},
		{name: "lengths-heads-of-26", q: ints{2, 2, 1, 26}, v: ints{1, 300, 26}, lengths: ints{300, 131}, types: inF16},
		{name: "lengths-very-long", q: ints{1, 8, 1, 128}, v: ints{1, 4200, 128}, lengths: ints{4111}, types: inF16},
		{name: "tf32-causal", q: ints{1, 2, 40, 64}, v: ints{1, 44, 24}, causal: true, diagonal: 4, tf32: true, types: inF32},
		{name: "tf32-packed-masked", q: ints{3, 3, 130, 32}, v: ints{3, 130, 32}, layout: dnn.PackedQKV, mask: ints{3, 1, 1, 130}, tf32: true, types: inF32},
		{name: "tf32-heads-of-128", q: ints{1, 2, 40, 128}, v: ints{1, 270, 128}, layout: dnn.SequenceFirst, tf32: true, types: inF32},
		{name: "tf32-heads-of-36", q: ints{1, 2, 40, 36}, v: ints{1, 70, 12}, tf32: true, types: inF32},
		{name: "tf32-nan", q: ints{1, 2, 9, 16}, v: ints{2, 12, 16}, nan: true, inference: true, tf32: true, types: inF32},
		{name: "tf32-lengths", q: ints{3, 2, 1, 64}, v: ints{1, 304, 64}, lengths: ints{301, 0, 37}, pageSize: 16, causal: true, tf32: true, types: inF32},
	}
)

func attentionCases() (cases []Case) {
	for _, a := range attentions {
		size := sizeOf(reference.Count(a.q)*a.v[1], smallProducts/2)
		for _, dtype := range a.types {
			cases = append(cases, flat("dnn/attention", dtype, a.name, a.mode, size, a.forward))
			if !a.inference && a.lengths == nil {
				cases = append(cases, flat("dnn/attention-grad", dtype, a.name, a.mode, size, a.backward))
			}
		}
	}
	return cases
}

// arrange takes an array from [batch, heads, sequence, size] to the row's layout.
func (a attention) arrange(x reference.Array) reference.Array {
	if a.layout == dnn.HeadsFirst {
		return x
	}
	return x.MoveAxis(1, 2)
}

// place makes tensors of Q, K and V, or of their gradients.
func (a attention) place(add func(string, executor.DType, reference.Array) *executor.Tensor, prefix string, dtype executor.DType,
	q, k, v reference.Array,
) (tq, tk, tv, packed *executor.Tensor) {
	q, k, v = a.arrange(q), a.arrange(k), a.arrange(v)
	if a.layout != dnn.PackedQKV {
		return add(prefix+"Q", dtype, q), add(prefix+"K", dtype, k), add(prefix+"V", dtype, v), nil
	}
	var all reference.Array
	positions := q.Dims[0] * q.Dims[1]
	for i := range positions {
		for _, part := range []reference.Array{q, k, v} {
			n := len(part.Data) / positions
			all.Data, all.Slack = append(all.Data, part.Data[i*n:][:n]...), append(all.Slack, part.Slack[i*n:][:n]...)
		}
	}
	return nil, nil, nil, add(prefix+"QKV", dtype, all.Reshape(q.Dims[0], q.Dims[1], len(all.Data)/positions))
}

// exactIn rounds a factor to TF32, if that is allowed, so that a kernel which does so too needs no more tolerance.
func exactIn(tf32 bool, x reference.Array) reference.Array {
	if tf32 {
		return reference.TF32.Stored(x)
	}
	return x
}

// inputs makes the operands that both passes read.
func (a attention) inputs(r *rig, dtype executor.DType) (want reference.Attention, config dnn.AttentionConfig, args dnn.AttentionArgs) {
	want = reference.Attention{
		Q: r.normal(dtype, 0, 1, a.q...), K: r.normal(dtype, 0, 1, a.q[0], a.v[0], a.v[1], a.q[3]),
		V:     r.normal(dtype, 0.5, 1, a.q[0], a.v[0], a.v[1], a.v[2]),
		Scale: cmp.Or(a.scale, 1/math.Sqrt(float64(a.q[3]))), Causal: a.causal, Diagonal: a.diagonal, Format: formats[dtype],
	}
	if want.Q, want.K, want.V = exactIn(a.tf32, want.Q), exactIn(a.tf32, want.K), exactIn(a.tf32, want.V); a.tf32 {
		want.Format = reference.TF32
	}
	if a.nan {
		plant(want.Q, math.NaN(), math.NaN(), math.NaN())
	}
	shape := func(x reference.Array) executor.Shape { return dtype.Shape(a.arrange(x).Dims...) }
	config = dnn.AttentionConfig{
		Q: shape(want.Q), K: shape(want.K), V: shape(want.V),
		Layout: a.layout, Scale: a.scale, Causal: a.causal, Diagonal: a.diagonal, Statistics: !a.inference, AllowTF32: a.tf32,
	}
	if want.Lengths = a.lengths; a.lengths != nil {
		if config.Lengths = executor.I64; dtype == executor.F32 {
			config.Lengths = executor.I32
		}
		args.Lengths = r.indices("Lengths", config.Lengths.Shape(len(a.lengths)), a.lengths)
		spoilPast(a.lengths, want.K, want.V)
	}
	k, v := want.K, want.V
	if a.pageSize > 0 {
		k, v, config.Pages = a.inPages(k), a.inPages(v), executor.I32.Shape(a.q[0], a.v[1]/a.pageSize)
		config.K, config.V, args.Pages = shape(k), shape(v), r.indices("Pages", config.Pages, a.pageTable())
	}
	args.Q, args.K, args.V, args.QKV = a.place(r.input, "", dtype, want.Q, k, v)
	if a.mask == nil {
		return want, config, args
	}
	if a.wideMask {
		dtype = executor.F32
	}
	mask := r.normal(dtype, 0, 1, a.mask...)
	for i := range mask.Data {
		if i < mask.Channels() || r.random.IntN(3) == 0 {
			mask.Data[i] = math.Inf(-1)
		}
	}
	want.Mask = mask.Reshape(append(slices.Repeat(ints{1}, 4-len(a.mask)), a.mask...)...)
	args.Mask, config.Mask = r.input("Mask", dtype, mask), dtype.Shape(a.mask...)
	return want, config, args
}

// inPages takes an array of [batch, heads, sequence, size] to a pool, which has the pages from the last to the first.
func (a attention) inPages(x reference.Array) reference.Array {
	each := a.v[1] / a.pageSize
	dims := ints{a.q[0] * each, x.Dims[1], a.pageSize, x.Dims[3]}
	return reference.Generate(dims, func(i int) float64 {
		at := reference.Index(dims, i)
		page := dims[0] - 1 - at[0]
		return x.Data[((page/each*dims[1]+at[1])*a.v[1]+page%each*a.pageSize+at[2])*dims[3]+at[3]]
	})
}

func (a attention) pageTable() ints {
	each := a.v[1] / a.pageSize
	table := make(ints, a.q[0]*each)
	for i := range table {
		if table[i] = len(table) - 1 - i; i%each*a.pageSize >= a.lengths[i/each] {
			table[i] = math.MaxInt32
		}
	}
	return table
}

// spoilPast puts NaN past each sequence's length in arrays of [batch, heads, sequence, size].
func spoilPast(lengths ints, arrays ...reference.Array) {
	for _, a := range arrays {
		for i := range a.Data {
			if at := reference.Index(a.Dims, i); at[2] >= lengths[at[0]] {
				a.Data[i] = math.NaN()
			}
		}
	}
}

func (a attention) forward(r *rig, dtype executor.DType) {
	want, config, args := a.inputs(r, dtype)
	y, logSumExp := want.Forward()
	args.Y = r.output("Y", dtype, a.arrange(y))
	if config.Statistics {
		args.LogSumExp = r.output("LogSumExp", executor.F32, logSumExp)
		last := &r.operands[len(r.operands)-1]
		*last = logarithms{(*last).(*whole)}
	}
	everyCandidate(r, dnn.NewAttention, &config, &config.Tuning, (*dnn.Attention).Forward, args)
}

func (a attention) backward(r *rig, dtype executor.DType) {
	want, config, forward := a.inputs(r, dtype)
	y, logSumExp := want.Forward()
	y, logSumExp, dy := formats[dtype].Stored(y), reference.F32.Stored(logSumExp), exactIn(a.tf32, r.normal(dtype, 0, 1, y.Dims...))
	dq, dk, dv := want.Backward(y, logSumExp, dy)
	if a.layout == dnn.SequenceFirst && dtype == executor.F32 {
		// A forward pass may write either; see logarithms.
		for i, v := range logSumExp.Data {
			if v == 0 {
				logSumExp.Data[i] = math.Inf(-1)
			}
		}
	}
	forward.Y, forward.LogSumExp = r.input("Y", dtype, a.arrange(y)), r.input("LogSumExp", executor.F32, logSumExp)
	args := dnn.AttentionGradArgs{Forward: forward, DY: r.input("DY", dtype, a.arrange(dy))}
	args.DQ, args.DK, args.DV, args.DQKV = a.place(r.output, "D", dtype, dq, dk, dv)
	everyCandidate(r, dnn.NewAttentionGrad, &config, &config.Tuning, (*dnn.AttentionGrad).Backward, args)
}

// logarithms is an F32 output that may hold -∞ in place of the 0 of a query that sees no key.
type logarithms struct{ *whole }

func (l logarithms) check(t *trial) error {
	if err := l.checkGuards(t); err != nil {
		return err
	}
	got := t.read(t.stream, l.tensor.Buffer())
	for i, want := range l.want.Data {
		if element := got[4*i:][:4]; want == 0 && math.IsInf(decode(reference.F32, element), -1) {
			clear(element)
		}
	}
	return l.compare(t, 0, got, *l.want)
}
