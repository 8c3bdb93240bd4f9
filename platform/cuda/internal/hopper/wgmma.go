package hopper

import (
	"fmt"
	"strings"

	"github.com/streamexec/streamexec/executor"
)

// The inputs of a product, by where its first factor is.
var (
	fromRegisters = []string{`"r"(a[0])`, `"r"(a[1])`, `"r"(a[2])`, `"r"(a[3])`, `"l"(b)`}
	fromShared    = []string{`"l"(a)`, `"l"(b)`}
)

func halfProduct(t executor.DType) string { return fmt.Sprintf("k16.f32.%v.%v", t, t) }

// wgmma defines a macro of d, a and b for a product with a number of columns, since inline assembly cannot take a list
// of registers from a template. kind gives its depth and its types. In tail, which follows the sums, %a and so on are the inputs.
func wgmma(macro, kind string, columns int, access, tail string, inputs ...string) string {
	sums := columns / 2
	registers, outputs := make([]string, sums), make([]string, sums)
	for i := range sums {
		registers[i], outputs[i] = fmt.Sprintf("%%%d", i), fmt.Sprintf("%q(d[%d])", access, i)
	}
	for i := range inputs {
		tail = strings.Replace(tail, fmt.Sprintf("%%%c", 'a'+i), fmt.Sprintf("%%%d", sums+i), 1)
	}
	instruction := fmt.Sprintf("wgmma.mma_async.sync.aligned.m64n%d%s {%s}, %s;", columns, kind, strings.Join(registers, ", "), tail)
	return fmt.Sprintf("#define %s(d, a, b) asm volatile(%q : %s : %s)\n", macro, instruction, strings.Join(outputs, ", "), strings.Join(inputs, ", "))
}
