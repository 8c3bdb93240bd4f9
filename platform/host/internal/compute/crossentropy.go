package compute

import (
	"math"
	"slices"

	"github.com/streamexec/streamexec/dnn/dnndriver"
	"github.com/streamexec/streamexec/executor/driver"
	"github.com/streamexec/streamexec/internal/base/hostmem"
)

type crossEntropy struct {
	dnndriver.CrossEntropy
	rowSet
	logits  *array[float32]
	label   func(row int) int
	weights driver.Ptr
}

// CrossEntropy is either pass of softmax cross-entropy.
func CrossEntropy(p dnndriver.CrossEntropy, args Args) {
	r, o := rowsAlong(p.Channels), args.Operands
	if p.Backward {
		o = o[1:]
	}
	c := crossEntropy{p, r, r.array(p.DType, o[0]), integers(p.Labels, o[1], r.rows), o[2]}
	if p.Backward {
		c.backward(args.Operands[0], hostmem.Slice[float32](o[3], r.rows), o[4], r.array(p.DType, o[5]))
	} else {
		c.forward(o[3], hostmem.Slice[float32](o[4], r.rows), o[5])
	}
}

func (c crossEntropy) ignored(row int) bool { return c.Ignore && c.label(row) == c.IgnoredLabel }

// weight returns false for a label that is ignored or is not a class.
func (c crossEntropy) weight(row int) (float64, bool) {
	switch label := c.label(row); {
	case c.ignored(row) || label < 0 || label >= c.count:
		return 0, false
	case c.Weights:
		return float64(hostmem.Slice[float32](c.weights, c.count)[label]), true
	}
	return 1, true
}

func logSumExp(values []float32) float64 {
	// A finite floor keeps a row that is all -Inf from making NaN.
	top, sum := float64(max(slices.Max(values), -math.MaxFloat32)), 0.0
	for _, v := range values {
		sum += math.Exp(float64(v) - top)
	}
	return top + math.Log(sum)
}

func (c crossEntropy) forward(loss driver.Ptr, saved []float32, totalWeight driver.Ptr) {
	losses := make([]float32, c.rows)
	c.each(func(row int, s *scratch) {
		values := c.read(c.logits, row, &s.x)
		lse := logSumExp(values)
		saved[row] = float32(lse)
		if weight, ok := c.weight(row); ok {
			losses[row] = float32(weight * (lse - float64(values[c.label(row)])))
		} else if !c.ignored(row) {
			losses[row] = float32(math.NaN())
		}
	})
	if c.Reduction == dnndriver.EachLoss {
		copy(hostmem.Slice[float32](loss, c.rows), losses)
		return
	}
	var sum, total float64
	for row, v := range losses {
		weight, _ := c.weight(row)
		sum, total = sum+float64(v), total+weight
	}
	if c.Reduction == dnndriver.MeanLoss {
		hostmem.Slice[float32](totalWeight, 1)[0] = float32(total)
		sum *= reciprocalOrZero(total)
	}
	hostmem.Slice[float32](loss, 1)[0] = float32(sum)
}

func reciprocalOrZero(v float64) float64 {
	if v == 0 {
		return 0
	}
	return 1 / v
}

func (c crossEntropy) backward(dLoss driver.Ptr, saved []float32, totalWeight driver.Ptr, dLogits *array[float32]) {
	share, losses := 1.0, 1
	switch c.Reduction {
	case dnndriver.MeanLoss:
		share = reciprocalOrZero(float64(hostmem.Slice[float32](totalWeight, 1)[0]))
	case dnndriver.EachLoss:
		losses = c.rows
	case dnndriver.SumLoss:
	}
	c.each(func(row int, s *scratch) {
		values := c.read(c.logits, row, &s.x)
		switch weight, ok := c.weight(row); {
		case ok:
			factor, label := float64(hostmem.Slice[float32](dLoss, losses)[row%losses])*share*weight, c.label(row)
			for i, v := range values {
				probability := math.Exp(float64(v) - float64(saved[row]))
				if i == label {
					probability--
				}
				values[i] = float32(probability * factor)
			}
		case c.ignored(row):
			clear(values)
		default:
			fill(values, float32(math.NaN()))
		}
		c.write(dLogits, row, values)
	})
}
