package expr

import (
	"fmt"
	"math"
	"slices"
	"strings"

	"github.com/streamexec/streamexec/executor"
	"github.com/streamexec/streamexec/executor/driver"
	"github.com/streamexec/streamexec/internal/kernel/csource"
)

// Entry is the one function of a kernel for a Program that has no reduction.
const Entry = "elementwise"

func (p *Program) render() ([]Kernel, error) {
	if p = p.Simplify(); p.Reduced != nil {
		return p.renderReduction()
	}
	var kernels []Kernel
	for _, l := range p.layouts() {
		text := p.describe(l, pass{outputs: count(len(p.Outputs))})
		text.Start = startOf(l.blocks, l.threads)
		src, err := p.source(Entry, "program.tmpl", l, text, "access.h")
		if err != nil {
			return nil, err
		}
		kernels = append(kernels, Kernel{Name: l.name, Source: src, Launches: []Launch{text.Start.launch(Entry, l.blocks, l.threads)}})
	}
	return kernels, nil
}

func (p *Program) source(name, templateName string, l layout, text any, files ...string) (driver.Source, error) {
	bodies, err := p.bodies(templateName, l, text, files...)
	return csource.New(name, l.constants, bodies...), err
}

// bodies fills a template, puts it after the files that it needs, and completes the layout's constants.
func (p *Program) bodies(templateName string, l layout, text any, files ...string) ([]string, error) {
	var body strings.Builder
	if err := templates().ExecuteTemplate(&body, templateName, text); err != nil {
		return nil, err
	}
	lengths := []int{p.Points()}
	for _, v := range p.views() {
		lengths = append(lengths, v.Shape.Len())
	}
	l.constants["Index"], l.constants["THREADS"], l.constants["PACK"] = csource.Index(lengths...), l.threads, l.pack
	// A constant of an eight-bit float is what has those types declared.
	for _, n := range p.Nodes {
		if n.Type.IsFloat8() {
			l.constants["AnyFloat8"] = n.Type
		}
	}
	for _, v := range p.Inputs {
		if v.Shape.DType.IsFloat8() {
			l.constants["AnyFloat8"] = v.Shape.DType
		}
	}
	return append(sourcesOf(files...), body.String()), nil
}

// These types fill the templates.
type (
	programText struct {
		Entry, Walk string
		// Part makes the entries plain functions, for a bundle's kernel to call.
		Part      bool
		Start     start
		Views     []viewText
		Functions []string
		Passes    []passText
	}
	viewText struct {
		Type                  csource.Type
		Whole, Linear, Counts bool
		Step, RowStep, Staged int
		Offset                string
		Indexed               Axis
		// Place, in a kernel for any size, is that of the view's record.
		Place string
	}
	passText struct {
		Nodes   []nodeText
		Results []resultText
		Terms   []termText
	}
	nodeText struct {
		ID     int
		Type   csource.Type
		Fenced bool
		// Raw, if it is set, reads the stored elements.
		Raw, Value string
	}
	resultText struct {
		Type    csource.Type
		Operand int
		Value   string
		// Put, if it is set, is the function that stores it at the places that node At gives.
		Put    string
		At     Ref
		AtType csource.Type
	}
)

func (p *Program) describe(l layout, passes ...pass) programText {
	text := programText{Entry: Entry, Walk: sourceOf(l.walk)}
	views := p.views()
	for i, v := range views {
		counts := i >= len(views)-len(p.Counters)
		text.Views = append(text.Views, viewText{
			Type: storedType(v.Shape.DType), Whole: p.whole(v, l.pack) && !counts && !v.indexed(), Linear: p.linear(v, l.pack),
			Step: v.Strides[len(p.Dims)-1], RowStep: v.Strides[l.rowAxis], Staged: l.staged[i], Offset: p.offsetText(v),
			Counts: counts, Indexed: v.Indexed,
		})
	}
	for _, n := range p.Nodes {
		if table()[n.Op].c != "" {
			text.Functions = append(text.Functions, functionText(n.Op, p.argumentType(n)))
		}
	}
	slices.Sort(text.Functions)
	text.Functions = slices.Compact(text.Functions)
	for _, s := range passes {
		text.Passes = append(text.Passes, p.describePass(s, l.pack))
	}
	return text
}

func (p *Program) describePass(s pass, pack int) (text passText) {
	const loadsPerFence = 16
	loads := 0
	varies := p.varies(func(v View) bool { return !p.linear(v, pack) || v.Strides[len(p.Dims)-1] != 0 }, true)
	together := func(v View, index Ref) bool {
		return !varies[index] && p.whole(v, pack) && v.Indexed.Stride%min(pack, accessBytes/v.Shape.DType.Size()) == 0
	}
	for _, i := range p.needs(s) {
		n := p.Nodes[i]
		node := nodeText{ID: int(i), Type: heldType(n.Type), Value: p.valueText(int(i))}
		if n.reads() {
			node.Raw = fmt.Sprintf("at.template read<N>(o.v%d)", p.viewOf(n))
		}
		switch n.Op {
		case Load:
			node.Fenced = loads > 0 && loads%loadsPerFence == 0
			loads++
		case Fetch:
			node.Raw = fmt.Sprintf("fetch<%t>(o.v%d, %s, n%d)", together(p.Inputs[n.Input], n.Args[0]), n.Input, node.Raw, n.Args[0])
		}
		text.Nodes = append(text.Nodes, node)
	}
	for _, i := range s.outputs {
		o := p.Outputs[i]
		stored := storedType(o.Shape.DType)
		value := fmt.Sprintf("narrow<%s>(n%d)", stored, o.Value)
		if n := p.Nodes[o.Value]; n.Op == Cast && n.Type.IsFloat8() && p.Type(n.Args[0]) == executor.F32 {
			value = fmt.Sprintf("narrow<%s>(n%d)", stored, n.Args[0]) // The compiler does not see that once is enough.
		}
		if p.Nodes[o.Value].reads() {
			value = fmt.Sprintf("raw%d", o.Value)
		}
		result := resultText{Type: stored, Operand: len(p.Inputs) + i, Value: value}
		if o.indexed() {
			result.Put, result.At, result.AtType = fmt.Sprintf("put<%t>", together(o.View, o.At)), o.At, heldType(p.Type(o.At))
		}
		text.Results = append(text.Results, result)
	}
	for _, r := range s.reductions {
		text.Terms = append(text.Terms, p.termText(r))
	}
	return text
}

// storedType makes a bool a byte, since C++ leaves one that is neither 0 nor 1 undefined.
func storedType(t executor.DType) csource.Type {
	return csource.TypeOf(pick(t == executor.Bool, executor.U8, t))
}

func heldType(t executor.DType) csource.Type {
	return storedType(pick(laneOf(t) == float32Lane, executor.F32, t))
}

// offsetText returns the element of a view at the point whose position in the index space is i.
func (p *Program) offsetText(v View) string {
	text, inner := fmt.Sprintf("Index(%d)", v.Offset), 1
	for _, a := range p.axesOf(v) {
		coordinate := "i"
		if inner > 1 {
			coordinate += fmt.Sprintf(" / Index(%d)", inner)
		}
		if inner *= a.Size; inner < p.Points() {
			coordinate += fmt.Sprintf(" %% Index(%d)", a.Size)
		}
		if a.Stride != 0 {
			text += fmt.Sprintf(" + %s * Index(%d)", coordinate, a.Stride)
		}
	}
	return text
}

// valueText returns a node's value at point k of a pack.
func (p *Program) valueText(i int) string {
	n := p.Nodes[i]
	args := make([]string, len(n.Args))
	for a, arg := range n.Args {
		args[a] = fmt.Sprintf("n%d[k]", arg)
	}
	switch n.Op {
	case ReduceSum, ReduceProd, ReduceMax, ReduceMin, ArgMax, ArgMin:
		return fmt.Sprintf("t.r%d[k %% WIDTH].result()", i)
	case Load, Iota, Fetch:
		return fmt.Sprintf(pick(n.Type == executor.Bool, "raw%d[k] != 0", "widen(raw%d[k])"), i)
	case Const:
		return constantText(n)
	case Cast:
		return fmt.Sprintf("op_cast<%s>(%s)", csource.TypeOf(n.Type), args[0])
	}
	return fmt.Sprintf("%v_on_%s::apply(%s)", n.Op, heldType(p.argumentType(n)), strings.Join(args, ", "))
}

func constantText(n Node) string {
	switch t := heldType(n.Type); {
	case n.Type.IsComplex():
		return fmt.Sprintf("%s{%s, 0}", t, floatText(n.Value, n.Type == executor.C64))
	case n.Type.IsFloat(), n.Type.IsFloat8():
		return floatText(n.Value, n.Type != executor.F64)
	default:
		return fmt.Sprintf("%s(%#xull)", t, constant(n)[0])
	}
}

func floatText(v float64, single bool) string {
	if single {
		v = float64(float32(v))
	}
	switch {
	case math.IsNaN(v):
		return "__uint_as_float(0x7fc00000u)"
	case isInf(v):
		return pick(v < 0, "-infinity()", "infinity()")
	}
	return fmt.Sprintf(pick(single, "%xf", "%x"), v)
}

// functionText defines an operation for one type from its row of the table.
func functionText(op Op, t executor.DType) string {
	held, wrapping := heldType(t), heldType(t)
	if !t.IsFloat() && !t.IsFloat8() {
		wrapping = csource.TypeOf(pick(t.Size() == 8, executor.U64, executor.U32))
	}
	params := make([]string, op.Arity())
	for i := range params {
		params[i] = fmt.Sprintf("%s %c", pick(op == Select && i == 0, "bool", held), "xyz"[i])
	}
	body := strings.ReplaceAll(table()[op].c, "#", pick(t == executor.F64, "", "f"))
	return fmt.Sprintf("namespace %v_on_%s { using T = %s; using U = %s; DEVICE %s apply(%s) { return %s; } }",
		op, held, held, wrapping, heldType(op.Result(t)), strings.Join(params, ", "), body)
}
