package kernels

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/streamexec/streamexec/executor"
	"github.com/streamexec/streamexec/executor/driver"
	"github.com/streamexec/streamexec/internal/kernel/csource"
)

// documented lists the names of the prelude that users get. The rest stay in a namespace,
// where they cannot collide with a user's and are free to change.
const documented = "i8 i16 i32 i64 u8 u16 u32 u64 f16 bf16 f32 f64 c64 c128 " +
	"widen narrow Pack load store shuffle shuffle_down shuffle_xor"

// fixedWidth has the names of <stdint.h>.
var fixedWidth = map[string]executor.DType{
	"int8_t": executor.I8, "int16_t": executor.I16, "int32_t": executor.I32, "int64_t": executor.I64,
	"uint8_t": executor.U8, "uint16_t": executor.U16, "uint32_t": executor.U32, "uint64_t": executor.U64,
}

// withPrelude returns what the compiler sees. A name that the source defines itself is left to it.
func (u *unit) withPrelude(src Source) driver.Source {
	var code strings.Builder
	fmt.Fprintf(&code, "namespace streamexec {\n%s\n}\n#undef DEVICE\n#undef KERNEL\n#undef UNROLL\n", csource.New("", nil).Code)
	for name := range strings.FieldsSeq(documented) {
		if !u.defined[name] && name != src.Name {
			fmt.Fprintf(&code, "using streamexec::%s;\n", name)
		}
	}
	// Macros, because hipRTC has typedefs for some of these and NVRTC for none.
	for _, name := range slices.Sorted(maps.Keys(fixedWidth)) {
		if !u.defined[name] {
			fmt.Fprintf(&code, "#define %s streamexec::%s\n", name, csource.TypeOf(fixedWidth[name]))
		}
	}
	return driver.Source{Name: src.Name, Code: code.String() + "#line 1\n" + src.Code + "\n"}
}

// Standalone returns Code as the compiler sees it, after the definitions of the names that a source may use.
// It is for compiling ahead of time.
func (src Source) Standalone() string { return scan(src.Code).withPrelude(src).Code }
