package machine

import (
	"fmt"
	"reflect"
	"strings"

	G "gorgonia.org/gorgonia"
	"gorgonia.org/tensor"
)

// Gorgonia exports neither the types of its operations nor their settings, so this file reads them by reflection.

// children does not ask the graph's From, which answers for another node once gorgonia has simplified one away.
func children(n *G.Node) (nodes G.Nodes) {
	for _, child := range reflect.ValueOf(n).Elem().FieldByName("children").Seq2() {
		nodes = append(nodes, (*G.Node)(child.UnsafePointer()))
	}
	return nodes
}

// kindOf returns the name of the operation's type, with its package unless that is gorgonia. An input's is "input".
func kindOf(n *G.Node) string {
	if n.Op() == nil {
		return "input"
	}
	t := reflect.Indirect(reflect.ValueOf(n.Op())).Type()
	if t.PkgPath() != reflect.TypeFor[G.Node]().PkgPath() {
		return t.String()
	}
	return t.Name()
}

func isGradient(n *G.Node) bool {
	return reflect.ValueOf(n).Elem().FieldByName("group").String() == "gradients"
}

func field(n *G.Node, name string) reflect.Value {
	return reflect.Indirect(reflect.ValueOf(n.Op())).FieldByName(name)
}

func intField(n *G.Node, name string) int { return int(field(n, name).Int()) }

func intsField(n *G.Node, name string) (ints []int) {
	for _, element := range field(n, name).Seq2() {
		ints = append(ints, int(element.Int()))
	}
	return ints
}

// destination is where a Read puts its value.
func destination(read *G.Node) *G.Value { return (*G.Value)(field(read, "into").UnsafePointer()) }

// sliceOf returns nil for a slice that takes a whole axis.
func sliceOf(n *G.Node) tensor.Slice {
	if s := n.Op().(interface{ IsSlice() tensor.Slice }).IsSlice(); s != nil && s.End() > s.Start() {
		return s
	}
	return nil
}

// settings spells out what may change in a graph after it was built.
func settings(nodes G.Nodes) string {
	var text strings.Builder
	for _, n := range nodes {
		switch kindOf(n) {
		case "dropoutOp":
			fmt.Fprint(&text, field(n, "isTraining").Bool(), " ")
		case "sliceOp", "sliceIncrOp":
			if s := sliceOf(n); s != nil {
				fmt.Fprint(&text, s.Start(), s.End(), s.Step())
			}
			text.WriteString(";")
		}
	}
	return text.String()
}
