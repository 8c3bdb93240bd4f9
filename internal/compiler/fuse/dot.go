package fuse

import (
	"bufio"
	"fmt"
	"io"
	"strings"
	"unicode"

	"github.com/streamexec/streamexec/internal/base/errs"
	"github.com/streamexec/streamexec/internal/compiler/ir"
)

// WriteDOT draws a graph in Graphviz's language. If it came from [Apply], each fused group has a box around it.
func WriteDOT(w io.Writer, g *ir.Graph) error {
	if err := g.Err(); err != nil {
		return err
	}
	d := drawing{bufio.NewWriter(w), map[*ir.Node]int{}, map[ir.Value]ir.Value{}}
	d.line("digraph {")
	d.line(`node [shape=box, style="rounded,filled", fillcolor=white, fontname=Helvetica, fontsize=11]`)
	d.line("edge [fontname=Helvetica, fontsize=9]")
	for _, n := range g.Nodes() {
		if n.Fusion != nil {
			d.group(n)
		} else {
			d.node(n)
			d.edges(n)
		}
	}
	for i, out := range g.Outputs() {
		d.line(`out%d [label="Output\n%s", fillcolor=lightgrey]`, i, escape(out.Name))
		d.edge(out.Value, fmt.Sprint("out", i))
	}
	d.line("}")
	return errs.In("fusion: write DOT", d.w.Flush())
}

type drawing struct {
	w   *bufio.Writer
	ids map[*ir.Node]int
	// drawnAs leads across the boundary of a group, to the value of a node that is drawn.
	drawnAs map[ir.Value]ir.Value
}

func (d drawing) line(format string, args ...any) {
	_, _ = fmt.Fprintf(d.w, format+"\n", args...) // Flush returns the error.
}

func (d drawing) node(n *ir.Node) {
	d.ids[n] = len(d.ids)
	label := n.Kind() + `\n` + escape(n.Name)
	if n.Device != "" {
		label += `\non ` + escape(n.Device)
	}
	d.line(`n%d [label="%s"]`, d.ids[n], label)
}

func (d drawing) group(n *ir.Node) {
	f := n.Fusion
	d.line("subgraph cluster%d {", n.ID)
	d.line(`graph [label="%s", labeljust=l, fontname=Helvetica, style="rounded,filled", fillcolor=lightblue]`, f.Pattern)
	for _, member := range f.Members() {
		d.node(member)
	}
	d.line("}")
	// An edge inside the subgraph would pull its other end in.
	for i, input := range f.Body.Inputs() {
		d.drawnAs[input.Result(0)] = d.resolve(f.Args[i])
	}
	for _, member := range f.Members() {
		d.edges(member)
	}
	for i, out := range f.Body.Outputs() {
		d.drawnAs[n.Result(i)] = out.Value
	}
}

func (d drawing) resolve(v ir.Value) ir.Value {
	if drawn, ok := d.drawnAs[v]; ok {
		return drawn
	}
	return v
}

func (d drawing) edges(n *ir.Node) {
	for _, arg := range n.Args {
		d.edge(arg, fmt.Sprint("n", d.ids[n]))
	}
}

func (d drawing) edge(from ir.Value, to string) {
	d.line(`n%d -> %s [label=" %v"]`, d.ids[d.resolve(from).Node], to, from.Shape())
}

// Graphviz reads backslash escapes and HTML entities in a quoted label.
var escaper = strings.NewReplacer(`\`, `\\`, `"`, `\"`, "&", "&amp;")

func escape(text string) string {
	return escaper.Replace(strings.Map(func(r rune) rune {
		if unicode.IsControl(r) {
			return unicode.ReplacementChar
		}
		return r
	}, text))
}
