package onnx

import (
	"cmp"
	"maps"
	"slices"
	"strings"

	"github.com/streamexec/streamexec/internal/base/errs"
	"github.com/streamexec/streamexec/onnx/internal/onnxpb"
)

// attributeKind is what an attribute holds, be it one value or a list.
type attributeKind string

const (
	ofInts   attributeKind = "integers"
	ofFloats attributeKind = "floats"
	ofText   attributeKind = "text"
	ofTensor attributeKind = "a tensor"
	ofGraph  attributeKind = "a graph"
)

// appendKinds adds those that an attribute holds.
func appendKinds(kinds []attributeKind, a *onnxpb.Attribute) []attributeKind {
	note := func(kind attributeKind, held bool) {
		if held {
			kinds = append(kinds, kind)
		}
	}
	note(ofInts, a.Ints != nil)
	note(ofFloats, a.Floats != nil)
	note(ofText, a.Text != "" || a.Texts != nil)
	note(ofTensor, a.Tensor != nil)
	note(ofGraph, a.Graph != nil)
	return kinds
}

var noAttribute onnxpb.Attribute

// attribute returns an empty one, and false, if the node has none of that name.
func (c *call) attribute(name string, want attributeKind) (*onnxpb.Attribute, bool) {
	for i, a := range c.node.Attributes {
		if a.Name == name {
			c.consulted[i] = true
			if kinds := appendKinds(make([]attributeKind, 0, 1), a); len(kinds) > 0 && !slices.Contains(kinds, want) {
				c.invalid("attribute %q holds %s, but must hold %s", name, kinds[0], want)
			}
			return a, true
		}
	}
	return &noAttribute, false
}

// checkAttributes refuses those that the operator did not read, since any of them might change the result.
func (c *call) checkAttributes(harmless []string) error {
	var unknown []string
	for i, a := range c.node.Attributes {
		// ONNX leaves names that begin with two underscores to tools, for their own notes.
		if !c.consulted[i] && !slices.Contains(harmless, a.Name) && !strings.HasPrefix(a.Name, "__") {
			unknown = append(unknown, a.Name)
		}
	}
	if unknown != nil {
		return errs.Unsupported("unsupported attributes %q: ignoring them could give a wrong result", unknown)
	}
	return nil
}

// int takes an attribute with no number for 0, which writers that follow proto3 leave out. So does float.
func (c *call) int(name string, absent int) int {
	if a, ok := c.attribute(name, ofInts); ok {
		return int(cmp.Or(a.Ints...))
	}
	return absent
}

func (c *call) float(name string, absent float64) float64 {
	if a, ok := c.attribute(name, ofFloats); ok {
		return float64(cmp.Or(a.Floats...))
	}
	return absent
}

func (c *call) flag(name string) bool { return c.int(name, 0) != 0 }

// choice returns what a text attribute names. absent is the name that stands for a missing one.
func choice[T any](c *call, name, absent string, choices map[string]T) T {
	a, _ := c.attribute(name, ofText)
	chosen, ok := choices[cmp.Or(a.Text, absent)]
	if !ok {
		c.unsupported("%s %q is not supported: want one of %q", name, a.Text, slices.Sorted(maps.Keys(choices)))
	}
	return chosen
}

func (c *call) ints(name string) []int {
	a, _ := c.attribute(name, ofInts)
	return convert[int](a.Ints)
}

// list returns integers that older opsets have as an attribute, and newer ones as an input.
func (c *call) list(name string, input int) []int {
	if v := c.input(input); v != nil {
		return c.knownInts(v)
	}
	return c.ints(name)
}
