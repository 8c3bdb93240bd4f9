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

// predicate is a last input that a tail knows as p. It is the macro's fourth argument.
const predicate = `"r"(__VA_ARGS__)`

var ptxTypes = map[executor.DType]string{
	executor.F16: "f16", executor.BF16: "bf16", executor.F8E4M3: "e4m3", executor.F8E5M2: "e5m2", executor.I8: "s8", executor.U8: "u8",
	executor.F32: "tf32",
}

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
	parameters := "d, a, b"
	if last := len(inputs) - 1; inputs[last] == predicate {
		parameters, instruction = parameters+", ...", fmt.Sprintf("{ .reg .pred p; setp.ne.u32 p, %%%d, 0; %s }", sums+last, instruction)
	}
	return fmt.Sprintf("#define %s(%s) asm volatile(%q : %s : %s)\n", macro, parameters, instruction, strings.Join(outputs, ", "), strings.Join(inputs, ", "))
}
