package expr

import (
	"bytes"
	"fmt"
	"math"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/streamexec/streamexec/executor"
	"github.com/streamexec/streamexec/internal/kernel/csource"
	"github.com/streamexec/streamexec/internal/testing/kerneltest"
	"github.com/streamexec/streamexec/internal/testing/testenv"
)

// trial is a kernel to run on the CPU and compare with the evaluator.
type trial struct {
	program  Primitive
	kernel   Kernel
	operands [][]byte
}

func firstKernel(t *testing.T, p Primitive) Kernel {
	kernels, err := Render(p)
	require.NoError(t, err)
	return kernels[0]
}

func randomTrial(t *testing.T, p Primitive) trial {
	return trial{p, firstKernel(t, p), randomOperands(p)}
}

var kernelHead = regexp.MustCompile(`\bKERNEL\(\w+\)`)

// runOnCPU builds all the trials into one program, since starting the compiler costs more than a kernel does.
func runOnCPU(t *testing.T, trials []trial, tolerances map[executor.DType]float64) {
	shared := csource.New("", nil).Code
	source, launches := "#include \"cpu.h\"\n"+shared, ""
	var input, stderr bytes.Buffer
	for i, c := range trials {
		own := kernelHead.ReplaceAllString(strings.TrimPrefix(c.kernel.Source.Code, shared), "inline void")
		source += fmt.Sprintf("namespace trial%d {\n%s\n}\n", i, own)
		launches += fmt.Sprintf("{\nTrial t(%d, %d);\n", len(c.operands), c.kernel.Workspace)
		for _, l := range c.kernel.Launches {
			args := strings.ReplaceAll(strings.Trim(fmt.Sprint(l.Args), "[]"), " ", ",")
			launches += fmt.Sprintf("t.launch((void (*)())trial%d::%s, %d, %d, {%s});\n", i, l.Function, l.Dims.Grid.X, l.Dims.Block.X, args)
		}
		launches += "}\n"
		for _, o := range c.operands {
			input.Write(append(bytesOf(uint64(len(o))), o...))
		}
	}
	executable := filepath.Join(t.TempDir(), "trials")
	require.NoError(t, os.WriteFile(executable+".cc", []byte(source+"int main() {\n"+launches+"}\n"), 0o600))
	log, err := exec.CommandContext(t.Context(), testenv.Program(t, "g++"), "-std=c++17", "-Wall", "-Wextra", "-Werror",
		"-Wno-unknown-pragmas", "-fsanitize=address,alignment,bounds,signed-integer-overflow,float-cast-overflow",
		"-fno-sanitize-recover=all", "-Itestdata", "-o", executable, executable+".cc").CombinedOutput()
	require.NoError(t, err, "%.4000s", log)

	run := exec.CommandContext(t.Context(), executable)
	run.Stdin, run.Stderr, run.Env = &input, &stderr, []string{"ASAN_OPTIONS=detect_leaks=0:detect_stack_use_after_return=0"}
	output, err := run.Output()
	require.NoError(t, err, "%s", &stderr)
	for i, c := range trials {
		shapes := slices.Concat(c.program.Shapes())
		for j, want := range evaluate(t, c.program, c.operands) {
			what := fmt.Sprintf("trial %d (%s), operand %d", i, c.kernel.Name, j)
			if p, ok := c.program.(*Program); ok && j >= len(p.Inputs) {
				what += fmt.Sprintf(" (%v)", p.Nodes[p.Outputs[j-len(p.Inputs)].Value].Op)
			}
			dtype := shapes[j].DType
			requireClose(t, dtype, want, output[:len(want)], tolerances[dtype], what)
			output = output[len(want):]
		}
	}
}

// everyOperation applies each operation and cast that suits a type to every pair of its awkward values.
func everyOperation(t *testing.T, dtype executor.DType) trial {
	values := encode(dtype, 0, 1, -1, 2, -3, 6, 7, 100, -128)
	if dtype.IsFloat() {
		values = encode(dtype, 0, 1, -1, 0.5, -2.5, 6, 3.25, 1e-5, 300, -300, 1<<31, 1<<63, -1e30, inf, -inf, nan)
	} else if integers.has(dtype) {
		least := uint64(1) << (8*dtype.Size() - 1)
		values = slices.Concat(values, bytesOf(least)[:dtype.Size()], bytesOf(least - 1)[:dtype.Size()])
	}
	n := len(values) / dtype.Size()
	p := New(n, n)
	x, y, z := p.Load(p.Along(dtype.Shape(n), 0)), p.Load(p.Along(dtype.Shape(n), 1)), p.Const(dtype, 0.25)
	for op := Cast + 1; op < opCount; op++ {
		if op.Accepts(dtype) && op != Select {
			// A finite gradient comes in, since infinity times a slope that underflows depends on the precision.
			p.Store(p.Apply(op, []Ref{pick(op >= GeluGrad, z, x), y, z}[:op.Arity()]...))
		}
	}
	p.Store(p.Apply(Select, p.Load(p.Along(executor.Bool.Shape(n), 1)), x, z))
	for _, to := range typesIn(pick(dtype.IsComplex(), 0, reals)) {
		p.Store(p.Cast(to, x))
	}
	for _, v := range []float64{-inf, nan, -1, math.MaxFloat64} {
		p.Store(p.Const(dtype, pick(dtype.IsComplex(), 0.1, v)))
	}
	c := randomTrial(t, p)
	c.operands[0], c.operands[1] = values, values
	return c
}

func TestEveryOperationAgreesWithTheEvaluator(t *testing.T) {
	t.Parallel()
	var trials []trial
	for _, dtype := range typesIn(anything) {
		trials = append(trials, everyOperation(t, dtype))
	}
	runOnCPU(t, trials, tolerances)
}

func TestRandomProgramsAgreeWithTheEvaluator(t *testing.T) {
	t.Parallel()
	var trials []trial
	for seed := range 16 {
		trials = append(trials, randomTrial(t, programs.Example(seed)), randomTrial(t, copies.Example(seed)))
	}
	runOnCPU(t, trials, nil)
}

// reversal turns a matrix by a right angle, and adds a vector backwards.
func reversal() *Program {
	p := New(48, 40)
	x := p.Load(View{Shape: executor.I16.Shape(40, 48), Offset: 39 * 48, Strides: []int{1, -48}})
	p.Store(p.Apply(Add, x, p.Load(View{Shape: executor.I16.Shape(40), Offset: 39, Strides: []int{0, -1}})))
	return p
}

// layoutCases has a program for each way of walking and of reaching an operand.
func layoutCases() []*Program {
	return []*Program{
		addRelu(executor.F16, []int{5003}, []int{5003}),
		addRelu(executor.BF16, []int{9, 10, 64}, []int{64}, []int{10, 1}),
		addRelu(executor.F16, []int{3, 40, 7, 7}, []int{40, 1, 1}),
		addRelu(executor.U8, []int{3000, 3}, []int{3}),
		permutation(executor.F16, []int{2, 72, 136}, 0, 2, 1),
		permutation(executor.U8, []int{49, 3, 130}, 2, 1, 0),
		permutation(executor.F32, []int{2, 300, 16}, 0, 2, 1),
		permutation(executor.C128, []int{2, 27, 3, 40}, 0, 3, 2, 1),
		permutation(executor.F32, []int{2, 3, 500}, 0, 2, 1),
		reversal(),
	}
}

func TestLayoutsAgreeWithTheEvaluator(t *testing.T) {
	t.Parallel()
	var trials []trial
	for _, p := range layoutCases() {
		trials = append(trials, randomTrial(t, p))
	}
	assert.Equal(t, "tiled", trials[4].kernel.Name)
	for _, wide := range []trial{trials[2], trials[4], randomTrial(t, reversal())} {
		wide.kernel.Source.Code = strings.Replace(wide.kernel.Source.Code, "Index = u32", "Index = u64", 1)
		trials = append(trials, wide)
	}

	large := addRelu(executor.F64, []int{2<<20 + 5})
	kernels, err := Render(large)
	require.NoError(t, err)
	require.Len(t, kernels, 3)
	operands := [][]byte{bytes.Repeat(encode(executor.F64, 1, -2, 3), 1<<20)[:8*large.Points()], make([]byte, 8*large.Points())}
	for _, k := range kernels {
		trials = append(trials, trial{large, k, operands})
	}
	runOnCPU(t, trials, nil)
}

func TestIndicesWidenOnlyWhenNeeded(t *testing.T) {
	assert.Contains(t, firstKernel(t, addRelu(executor.F16, []int{65536, 32767}, []int{32767})).Source.Code, "Index = u32")
	assert.Contains(t, firstKernel(t, addRelu(executor.F16, []int{65536, 32769}, []int{32769})).Source.Code, "Index = u64")
	p := New(4)
	p.Store(p.Load(View{Shape: executor.U8.Shape(1 << 33), Offset: 1 << 32, Strides: []int{1}}))
	assert.Contains(t, firstKernel(t, p).Source.Code, "Index = u64")
}

// compiledCases are what each vendor's compiler is given.
func compiledCases(t *testing.T) []*Program {
	all := append(layoutCases(),
		addRelu(executor.F16, []int{65536, 32769}, []int{65536, 1}),
		permutation(executor.F16, []int{3, 65536, 32769}, 0, 2, 1),
		addRelu(executor.F32, slices.Repeat([][]int{{3}}, MaxOperands-1)...))
	for _, dtype := range []executor.DType{executor.Bool, executor.I8, executor.U64, executor.BF16, executor.F64, executor.C64} {
		all = append(all, everyOperation(t, dtype).program.(*Program))
	}
	return all
}

func TestNVRTCCompilesThem(t *testing.T) {
	kerneltest.Require(t)
	t.Parallel()
	for _, p := range compiledCases(t) {
		assert.NotEmpty(t, kerneltest.Compile(t, "sm_90", firstKernel(t, p).Source))
	}
}

func TestAccessesAre16BytesWithNoSpills(t *testing.T) {
	kerneltest.Require(t)
	disassembler, dims := testenv.Program(t, "cuobjdump"), []int{128, 56, 56, 256}
	for _, p := range []*Program{
		addRelu(executor.F16, dims, dims), addRelu(executor.BF16, dims, []int{256}), addRelu(executor.I8, dims, dims),
		permutation(executor.F16, dims, 0, 3, 1, 2), permutation(executor.F32, dims, 0, 3, 1, 2),
		addRelu(executor.F16, slices.Repeat([][]int{dims}, 100)...),
	} {
		cubin := filepath.Join(t.TempDir(), "kernel.cubin")
		require.NoError(t, os.WriteFile(cubin, kerneltest.Compile(t, "sm_90", firstKernel(t, p).Source), 0o600))
		sass, err := exec.CommandContext(t.Context(), disassembler, "-sass", cubin).CombinedOutput()
		require.NoError(t, err, "%s", sass)
		accesses := regexp.MustCompile(`\b(LD|ST)[GL]?\b\S*`).FindAllString(string(sass), -1)
		require.NotEmpty(t, accesses)
		for _, access := range accesses {
			assert.Regexp(t, `^(LDG|STG)\.E\.128`, access)
		}
	}
}
