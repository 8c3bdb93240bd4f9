package onnx

import (
	"math"

	"github.com/streamexec/streamexec/dnn"
	"github.com/streamexec/streamexec/executor"
	"github.com/streamexec/streamexec/internal/compiler/ir"
	"github.com/streamexec/streamexec/internal/kernel/expr"
)

// The inputs of Attention after Q, K and V, and its last output.
const (
	maskInput, pastKeyInput, pastValueInput, lengthsInput = 3, 4, 5, 6
	scoresOutput                                          = 3
)

func attention(c *call) *value {
	q, k, v, layout := c.inputs[0], c.inputs[1], c.inputs[2], dnn.HeadsFirst
	flat := q.shape.Rank() == 3
	if flat {
		layout = dnn.SequenceFirst
		q, k, v = c.splitHeads(q, "q_num_heads"), c.splitHeads(k, "kv_num_heads"), c.splitHeads(v, "kv_num_heads")
	}
	a := c.newAttender(q, k, v, layout)
	if a == nil {
		return nil
	}
	a.config.Scale, a.softcap, a.wantsScores = c.float("scale", a.config.Scale), c.float("softcap", 0), c.wanted(scoresOutput)
	past := 0
	if c.input(pastKeyInput) != nil || c.input(pastValueInput) != nil || c.wanted(1) || c.wanted(2) {
		past = a.follow(c.input(pastKeyInput), c.input(pastValueInput))
	}
	if c.more = []*value{a.k, a.v, nil}; c.err != nil {
		return nil
	}
	a.readMask()
	a.readBounds(past)
	attend := a.attend
	if flat {
		attend = a.attendAndJoin
	}
	y := attend()
	if a.wantsScores && c.err == nil {
		stage := c.int("qk_matmul_output_mode", 0)
		if stage < 0 || stage >= len(a.stages) {
			return c.invalid("qk_matmul_output_mode is %d: want 0 to 3", stage)
		}
		c.more[scoresOutput-1] = c.cast(a.stages[stage], q.shape.DType)
	}
	return y
}

func (a *attender) readMask() {
	mask := a.input(maskInput)
	if mask == nil {
		return
	}
	hidden := a.full(executor.Bool, 0)
	if mask.shape.DType != executor.Bool {
		mask = a.cast(mask, a.q.shape.DType)
		hidden = a.full(mask.shape.DType, math.Inf(-1))
	}
	// From opset 24, a mask may stop short of the last keys.
	_, keys := a.sequences()
	if last := mask.shape.Rank() - 1; a.opset >= 24 && last >= 0 && mask.shape.Dims[last] < keys {
		after := append(make([]int, last), keys-mask.shape.Dims[last])
		mask = a.add(ir.Pad{Before: make([]int, last+1), After: after}, mask, hidden)
	}
	if mask.shape.DType == executor.Bool {
		a.visible = append(a.visible, mask)
	} else {
		a.added = mask
	}
}

// readBounds applies the lengths, the sliding window and causality, given how many keys came from a cache.
func (a *attender) readBounds(past int) {
	queries, keys := a.sequences()
	diagonal, lengths := a.indices([]int{past}), a.input(lengthsInput)
	if lengths != nil {
		lengths = a.reshape(lengths, a.q.shape.Dims[0], 1, 1, 1)
		a.visible = append(a.visible, a.apply(expr.Less, a.iota(keys), lengths))
		if a.input(pastKeyInput) == nil {
			diagonal = a.with(expr.Sub, lengths, float64(queries))
		}
	}
	left, right := a.int("left_window_size", -1), a.int("right_window_size", -1)
	if min(left, right) < -1 {
		a.invalid("left_window_size is %d and right_window_size %d: want -1 or more", left, right)
	}
	switch {
	case !a.flag("is_causal"):
	case lengths != nil: // The library's diagonal is the same for the whole batch.
		right = 0
	default:
		a.config.Causal, a.config.Diagonal = true, past
	}
	a.window(diagonal, left, right)
}
