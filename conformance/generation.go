package conformance

import (
	"embed"
	"math"

	"github.com/streamexec/streamexec/onnx"
	"github.com/streamexec/streamexec/program"
)

// decoderModel is attention in f16, spelled out as exporters write it, with a cache and one key head for two query heads.
// A test of package onnx writes the file.
//
//go:embed decoder.onnx
var decoderModel embed.FS

// generationCase outgrows the cache's first room, and goes on once its program is tuned.
func generationCase(t *trial) {
	const batch, heads, size, prompt, total = 2, 2, 64, 506, 520
	draw := func(n int) (values []float32) {
		for range n { // f16 holds these exactly.
			values = append(values, float32(t.random.IntN(33)-16)/16)
		}
		return values
	}
	model := must(onnx.LoadFS(decoderModel, "decoder.onnx"))
	session := own(t, must(model.NewSession(t.ctx, t.dev, program.Options{Tuning: plain.tuning()})))
	cache := own(t, must(session.NewCache(nil)))
	var keys, values [batch][]float32
	for seen, fresh := 0, prompt; seen < total; fresh = 1 {
		q, k, v := draw(batch*fresh*heads*size), draw(batch*fresh*size), draw(batch*fresh*size)
		seen += fresh
		mask := draw(batch * seen)
		got := must(onnx.Elements[float32](must(cache.Run(t.ctx, map[string]onnx.Tensor{
			"q": onnx.NewTensor(q, batch, fresh, heads, size), "k": onnx.NewTensor(k, batch, fresh, 1, size),
			"v": onnx.NewTensor(v, batch, fresh, 1, size), "mask": onnx.NewTensor(mask, batch, seen),
		}))["y"]))
		for b := range batch {
			keys[b], values[b] = append(keys[b], k[b*fresh*size:][:fresh*size]...), append(values[b], v[b*fresh*size:][:fresh*size]...)
			for h := range heads {
				last := (((b+1)*fresh-1)*heads + h) * size
				for i, want := range attendOnce(q[last:][:size], keys[b], values[b], mask[b*seen:][:seen]) {
					expect(math.Abs(float64(got[last+i])-want) < 4e-3, "at length %d, sequence %d, head %d, element %d: got %v, want %v",
						seen, b, h, i, got[last+i], want)
				}
			}
		}
		if seen == total-3 {
			check(session.WaitForTuning(t.ctx))
		}
	}
}

// attendOnce is attention for one query, without a scale.
func attendOnce(query, keys, values, mask []float32) []float64 {
	size, sum := len(query), 0.0
	y := make([]float64, size)
	for j, added := range mask {
		score := float64(added)
		for i, q := range query {
			score += float64(q * keys[j*size+i])
		}
		sum += math.Exp(score)
		for i := range y {
			y[i] += math.Exp(score) * float64(values[j*size+i])
		}
	}
	for i := range y {
		y[i] /= sum
	}
	return y
}
