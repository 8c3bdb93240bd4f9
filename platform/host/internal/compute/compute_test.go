package compute

import (
	"flag"
	"fmt"
	"math"
	"os"
	"testing"
	"unsafe"

	"github.com/stretchr/testify/require"

	"github.com/streamexec/streamexec/executor"
	"github.com/streamexec/streamexec/executor/driver"
	"github.com/streamexec/streamexec/internal/base/vector"
	"github.com/streamexec/streamexec/internal/tune/sample"
)

var (
	floatTypes = []executor.DType{executor.F32, executor.F16, executor.BF16}
	nan, inf   = math.NaN(), math.Inf(1)
)

// TestMain runs the tests with each instruction set, and the benchmarks with the best.
func TestMain(m *testing.M) {
	best := vector.Set()
	_ = flag.Set("rapid.seed", "1") // Importing rapid defines the flag.
	for set := range vector.EachSet {
		if flag.Parse(); flag.Lookup("test.bench").Value.String() != "" && set != best {
			continue
		}
		if code := m.Run(); code != 0 {
			fmt.Println("with the instruction set", set)
			os.Exit(code)
		}
	}
}

// operand is test data. A nil one is absent.
type operand struct {
	dtype executor.DType
	data  []byte
}

func generate(dtype executor.DType, n int, next sample.Source) *operand {
	return &operand{dtype, sample.Encode(dtype, n, next)}
}

func random(dtype executor.DType, n int, seed uint64) *operand {
	return generate(dtype, n, sample.Normal(seed, 0, 1))
}

func poisoned(dtype executor.DType, n int) *operand { return generate(dtype, n, math.NaN) }

func given(values ...float64) *operand {
	return generate(executor.F32, len(values), func() (v float64) {
		v, values = values[0], values[1:]
		return v
	})
}

func (o *operand) values() []float64 { return sample.Decode(o.dtype, o.data) }

// pinned keeps operands reachable, and off the stack, while only their addresses are in use.
var pinned []*operand

func argsOf(operands ...*operand) (args Args) {
	pinned, args.Packs = operands, new(Packs)
	for _, o := range operands {
		var p driver.Ptr
		if o != nil && len(o.data) > 0 {
			p = driver.Ptr(uintptr(unsafe.Pointer(&o.data[0])))
		}
		args.Operands = append(args.Operands, p)
	}
	return args
}

func requireClose(t require.TestingT, want []float64, got *operand) {
	tolerance := map[executor.DType]float64{executor.F64: 1e-12, executor.F32: 1e-4, executor.F16: 1e-3, executor.BF16: 8e-3}[got.dtype]
	values := got.values()
	require.Len(t, values, len(want))
	for i, v := range values {
		same := v == want[i] || (math.IsNaN(v) && math.IsNaN(want[i]))
		if !same && (math.IsInf(want[i], 0) || !(math.Abs(v-want[i]) <= tolerance*(1+math.Abs(want[i])))) {
			require.Failf(t, "wrong value", "element %d is %v, want %v", i, v, want[i])
		}
	}
}

func TestStepsAgreesWithCounting(t *testing.T) {
	for first := -7; first < 7; first++ {
		for step := 1; step < 4; step++ {
			got := steps(first, step, 4, span{1, 6})
			for i := range 8 {
				at := first + i*step
				require.Equal(t, i >= 1 && i < 6 && at >= 0 && at < 4, i >= got.start && i < got.end, "%d + %d*%d", first, i, step)
			}
		}
	}
}
