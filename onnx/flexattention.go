package onnx

import "github.com/streamexec/streamexec/dnn"

func init() {
	operators["ai.onnx.preview.FlexAttention"] = operator{build: flexAttention, inputs: 3, harmless: []string{"softmax_precision"}, opaque: true}
}

// flexAttention is attention whose scores and weights may each pass through a graph.
func flexAttention(c *call) *value {
	a := c.newAttender(c.inputs[0], c.inputs[1], c.inputs[2], dnn.HeadsFirst)
	if a == nil {
		return nil
	}
	a.config.Scale = c.float("scale", a.config.Scale)
	if c.hasGraph("score_mod") || c.hasGraph("prob_mod") {
		a.weighing = func(scores *value) *value {
			return c.modify("prob_mod", c.softmax(c.modify("score_mod", scores), -1, false))
		}
	}
	return a.attend()
}

func (c *call) hasGraph(name string) bool {
	_, present := c.attribute(name, ofGraph)
	return present
}

// modify passes x through the graph in an attribute, if there is one, in the type that the graph declares.
func (c *call) modify(name string, x *value) *value {
	if !c.hasGraph(name) {
		return x
	}
	g, given := c.body(name, 1, 1), x
	if c.err != nil {
		return new(value)
	}
	if dtype, err := g.Inputs[0].Type.DType(); err == nil {
		given = c.cast(x, dtype)
	}
	results := c.expand(g, given)
	if c.err != nil || !c.needTensors(results...) {
		return new(value)
	}
	if !results[0].shape.Equal(given.shape) {
		return c.invalid("%s is given %v and must yield the same, but yields %v", name, given.shape, results[0].shape)
	}
	return c.cast(results[0], x.shape.DType)
}
