package onnx

import (
	"maps"
	"slices"

	"github.com/streamexec/streamexec/internal/compiler/ir"
)

// kind is what a value holds. Sequences and optional values exist only while a graph is built, and between stages.
// An optional value that is present is that value itself.
type kind uint8

const (
	aTensor kind = iota
	aSequence
	nothing
)

func (k kind) String() string {
	return [...]string{"a tensor", "a sequence", "an empty optional value"}[k]
}

func init() {
	first := []int{0}
	maps.Copy(operators, map[string]operator{
		"ConcatFromSequence": {build: concatFromSequence, inputs: 1, containers: first},
		"Optional":           {build: optional, optional: 1, containers: first, harmless: []string{"type"}},
		"OptionalGetElement": {build: optionalElement, inputs: 1, containers: first},
		"OptionalHasElement": {build: hasElement, optional: 1, containers: first, unread: first},
		"SequenceAt":         {build: sequenceAt, inputs: 2, containers: first, static: []int{1}},
		"SequenceConstruct":  {build: sequenceConstruct, inputs: 1, optional: variadic},
		"SequenceEmpty":      {build: sequenceConstruct, harmless: []string{"dtype"}},
		"SequenceErase":      {build: sequenceErase, inputs: 1, optional: 1, containers: first, static: []int{1}},
		"SequenceInsert":     {build: sequenceInsert, inputs: 2, optional: 1, containers: first, static: []int{2}},
		"SequenceLength":     {build: sequenceLength, inputs: 1, containers: first, unread: first},
		"SequenceMap":        {build: sequenceMap, inputs: 1, optional: variadic, containers: first, opaque: true},
		"SplitToSequence":    {build: splitToSequence, inputs: 1, optional: 1, static: []int{1}},
	})
}

// needTensors reports whether the node has not failed, which it does now if one of the values is not a tensor.
func (c *call) needTensors(values ...*value) bool {
	for i := 0; i < len(values) && c.err == nil; i++ {
		if v := values[i]; v.kind != aTensor {
			c.unsupported("%q is %v, but only tensors are supported here", v.name, v.kind)
		}
	}
	return c.err == nil
}

// sequence takes its type from its items. Exporters leave that of an empty one at its default, whatever they insert.
func (c *call) sequence(items []*value) *value {
	if c.steps += len(items); !c.needTensors(items...) {
		return new(value)
	}
	for _, v := range items {
		if v.shape.DType != items[0].shape.DType {
			return c.invalid("a sequence cannot hold both %v and %v", items[0].shape, v.shape)
		}
	}
	return &value{name: nameOf(c.node), kind: aSequence, items: items}
}

// items returns the tensors of the first input.
func (c *call) items() []*value {
	if v := c.inputs[0]; v.kind != aSequence {
		c.invalid("%q is %v, but must be a sequence", v.name, v.kind)
	}
	return c.inputs[0].items
}

// position reads an input that counts the items from either end, and is at most last. If it is absent, it is last.
func (c *call) position(input, last int) int {
	at, length := last, len(c.items())
	if v := c.input(input); v != nil {
		at = c.knownInt(v)
	}
	if at < -length || at > last {
		c.invalid("there is no position %d in a sequence of %d", at, length)
	}
	if at < 0 {
		at += length
	}
	return at
}

func sequenceConstruct(c *call) *value { return c.sequence(c.inputs) }
func sequenceLength(c *call) *value    { return c.indices([]int{len(c.items())}) }

func sequenceAt(c *call) *value {
	if at := c.position(1, len(c.items())-1); c.err == nil {
		return c.items()[at]
	}
	return nil
}

func sequenceInsert(c *call) *value {
	items := c.items()
	at := c.position(2, len(items))
	if c.err != nil {
		return nil
	}
	return c.sequence(slices.Concat(items[:at], c.inputs[1:2], items[at:]))
}

func sequenceErase(c *call) *value {
	items := c.items()
	at := c.position(1, len(items)-1)
	if c.err != nil {
		return nil
	}
	return c.sequence(slices.Concat(items[:at], items[at+1:]))
}

func concatFromSequence(c *call) *value {
	items, added := c.items(), min(max(c.int("new_axis", 0), 0), 1)
	if _, ok := c.attribute("axis", ofInts); !ok || len(items) == 0 {
		return c.invalid("it needs an axis, and a sequence that is not empty")
	}
	axis := c.axes(items[0].shape.Rank()+added, c.int("axis", 0))
	if c.err != nil {
		return nil
	}
	if added == 0 {
		return c.add(ir.Concat{Axis: axis[0]}, items...)
	}
	return c.stack(axis[0], items...)
}

func splitToSequence(c *call) *value {
	x, split, keep := c.inputs[0], c.input(1), c.int("keepdims", 1) != 0
	axis, ok := c.axis(x, 0)
	if !ok {
		return nil
	}
	whole, sizes := x.shape.Dims[axis], []int{1}
	if split != nil {
		sizes = c.knownInts(split)
	}
	if c.err == nil && (split == nil || split.shape.Rank() == 0) {
		each := sizes[0]
		if each < 1 || whole/each > maxSteps {
			return c.invalid("parts of the size %d along axis %d of %v are empty, or pass the limit of %d", each, axis, x.shape, maxSteps)
		}
		if sizes = slices.Repeat(sizes, whole/each); whole%each > 0 {
			sizes = append(sizes, whole%each)
		}
	}
	items, ok := c.cut(x, axis, sizes)
	if !ok {
		return c.invalid("axis %d of %v does not split into the sizes %v", axis, x.shape, sizes)
	}
	for i := 0; i < len(items) && split == nil && !keep; i++ {
		items[i] = c.pick(items[i], axis, 0)
	}
	return c.sequence(items)
}

// sequenceMap builds its body once for each item, since their shapes may differ.
func sequenceMap(c *call) *value {
	length, body := len(c.items()), c.body("body", len(c.inputs), len(c.node.Outputs))
	lists := make([][]*value, len(c.node.Outputs))
	for i := 0; i < length && c.err == nil; i++ {
		args := slices.Clone(c.inputs)
		for j, v := range args {
			if v.kind == aSequence && len(v.items) != length {
				return c.invalid("its sequences have %d and %d items", length, len(v.items))
			} else if v.kind == aSequence {
				args[j] = v.items[i]
			}
		}
		for j, v := range c.expand(body, args...) {
			lists[j] = append(lists[j], v)
		}
	}
	if undecided(c.err) {
		c.err = c.needing(c.capturedNeeds(c.err))
	}
	var results []*value
	for _, items := range lists {
		results = append(results, c.sequence(items))
	}
	return c.yield(results)
}

func optional(c *call) *value {
	if v := c.input(0); v != nil {
		return v
	}
	return &value{name: nameOf(c.node), kind: nothing}
}

func hasElement(c *call) *value { return literal(c, []bool{optional(c).kind != nothing}) }

func optionalElement(c *call) *value {
	if c.inputs[0].kind == nothing {
		return c.invalid("%q is empty", c.node.Inputs[0])
	}
	return c.inputs[0]
}
