package expr

import (
	"fmt"
	"slices"
	"strings"

	"github.com/streamexec/streamexec/executor"
)

// approximations are in source/epilogue.h. A division and a full exponential would hold up the next product.
var (
	approximations = map[Op]string{Sigmoid: "quick_sigmoid", Silu: "quick_silu", GeluTanh: "quick_gelu_tanh", GeluTanhGrad: "quick_gelu_tanh_grad"}
	forHalves      = map[Op]string{Gelu: "gelu_of_half", Silu: "silu_of_half", GeluTanh: "gelu_tanh_of_half"}
)

// Source returns the text that source/epilogue.h describes. It goes after the prelude.
// It uses no template, whose reflection would add megabytes to a program that only imports a platform.
func (e Epilogue) Source() string {
	var parameters, arguments, pointers, packs, reads strings.Builder
	for i, o := range e.Operands {
		stored := storedType(o.Type)
		fmt.Fprintf(&parameters, ", const %s* e%d", stored, i)
		fmt.Fprintf(&arguments, "e%d, ", i)
		fmt.Fprintf(&pointers, "  const %s* e%d;\n", stored, i)
		fmt.Fprintf(&packs, "    Pack<%s, N> e%d;\n", stored, i)
		reads.WriteString(o.readText(i))
	}
	functions, nodes := e.nodesText()
	return sourceOf("functions.h") + strings.NewReplacer(
		"$functions", functions, "$parameters", parameters.String(), "$arguments", arguments.String(), "$gated", fmt.Sprint(e.Gated),
		"$pointers", pointers.String(), "$packs", packs.String(), "$reads", reads.String(),
		"$nodes", nodes, "$result", fmt.Sprint("n", len(e.Nodes)-1),
	).Replace(sourceOf("epilogue.h"))
}

func (o EpilogueOperand) readText(i int) string {
	row := fmt.Sprintf("row / %du", o.Repeat)
	if o.Period != 0 {
		row += fmt.Sprintf(" %% %du", o.Period)
	}
	read := "o.e%[1]d = load<N>(line%[1]d + column);"
	if o.Columns == 1 {
		read = "UNROLL for (int k = 0; k < N; k++) o.e%[1]d[k] = *line%[1]d;"
	}
	return fmt.Sprintf("    const auto* line%[1]d = e%[1]d + u64(%[2]s) * %[3]d;\n    "+read+"\n", i, row, o.Columns)
}

// nodesText returns the definitions of the operations that the nodes use, and the nodes' statements.
func (e Epilogue) nodesText() (functions, nodes string) {
	var defined []string
	var text strings.Builder
	p := Program{Nodes: e.Nodes}
	for i, n := range e.Nodes {
		value := p.valueText(i)
		switch {
		case n.Op == Load && n.Input < FirstOperand:
			fmt.Fprintf(&text, "    auto raw%d = %s;\n", i, pick(n.Input == Sums, "sums", "partners"))
		case n.Op == Load:
			fmt.Fprintf(&text, "    auto raw%d = o.e%d;\n", i, n.Input-FirstOperand)
		case forHalves[n.Op] != "" && n.Type.Size() == 2:
			value = fmt.Sprintf("%s(n%d[k])", forHalves[n.Op], n.Args[0])
		case approximations[n.Op] != "" && n.Type != executor.F64:
			var args []string
			for _, arg := range n.Args {
				args = append(args, fmt.Sprintf("n%d[k]", arg))
			}
			value = fmt.Sprintf("%s(%s)", approximations[n.Op], strings.Join(args, ", "))
		case table()[n.Op].c != "":
			defined = append(defined, functionText(n.Op, p.argumentType(n)))
		}
		fmt.Fprintf(&text, "    [[maybe_unused]] Pack<%s, N> n%d;\n", heldType(n.Type), i)
		fmt.Fprintf(&text, "    UNROLL for (int k = 0; k < N; k++) n%d[k] = %s;\n", i, value)
	}
	slices.Sort(defined)
	return strings.Join(slices.Compact(defined), "\n"), text.String()
}
