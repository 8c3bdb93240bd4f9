package expr

import (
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
	"pgregory.net/rapid"

	"github.com/streamexec/streamexec/executor"
	"github.com/streamexec/streamexec/internal/testing/kerneltest"
	"github.com/streamexec/streamexec/internal/testing/testenv"
)

// reduction reduces a contiguous operand.
func reduction(op Op, dtype executor.DType, dims []int, axes ...int) *Program {
	p := NewReduction(dims, axes...)
	args := []Ref{p.Load(p.Broadcast(dtype.Shape(dims...)))}
	if op.locates() {
		args = append(args, p.Position(executor.I32))
	}
	x := p.Apply(op, args...)
	p.StoreAt(p.PerRow(p.Type(x).Shape(p.rowCount())), x)
	return p
}

// centred has what fusion makes: a producer that is stored too, one reduction that feeds another, and both kinds of output.
func centred(dtype executor.DType, dims []int, axes ...int) *Program {
	p := NewReduction(dims, axes...)
	x := p.Apply(Add, p.Load(p.Broadcast(dtype.Shape(dims...))), p.Load(p.Broadcast(dtype.Shape(dims[len(dims)-1]))))
	p.Store(x)
	below := p.Apply(Sub, x, p.Apply(ReduceMax, x))
	least := p.Apply(ReduceMin, below)
	p.Store(p.Apply(Sub, below, least))
	p.StoreAt(p.PerRow(dtype.Shape(p.rowCount())), p.Apply(Add, least, p.Load(p.PerRow(dtype.Shape(p.rowCount())))))
	return p
}

// lookup gathers rows of a table, and adds each element's column.
func lookup(dtype, indexType executor.DType, rows, count, width int) *Program {
	p := New(count, width)
	table := p.Table(p.Along(dtype.Shape(rows, width), 1), rows, width)
	p.Store(p.Fetch(table, p.Load(p.Along(indexType.Shape(count), 0))))
	p.Store(p.Iota(executor.I64, 1))
	return p
}

func primitiveCases() []Primitive {
	f16, f32, f64, i32 := executor.F16, executor.F32, executor.F64, executor.I32
	return []Primitive{
		reduction(ReduceSum, f16, []int{37, 72}, 1),
		reduction(ReduceSum, f32, []int{50003}, 0),
		reduction(ReduceSum, f32, []int{2, 1100, 12}, 1),
		reduction(ReduceProd, executor.I8, []int{5, 3, 7, 2}, 0, 2),
		reduction(ReduceMin, executor.Bool, []int{90, 3}, 1),
		reduction(ReduceMax, executor.U64, []int{3, 5, 1001}, 0, 2),
		reduction(ArgMax, executor.BF16, []int{1300, 64}, 0),
		reduction(ArgMin, f64, []int{3, 700}, 1),
		centred(f16, []int{9, 136}, 1),
		centred(i32, []int{2, 40000}, 1),
		centred(f32, []int{1500, 36}, 0),
		lookup(f16, i32, 50, 33, 16),
		lookup(executor.C64, executor.U8, 50, 33, 1),
		lookup(f32, executor.I64, 0, 5, 4),
		Scan{Lines: Lines{f32, 2, 20000, 1}, Op: ReduceSum, Reverse: true},
		Scan{Lines: Lines{executor.I8, 2, 700, 35}, Op: ReduceMax, Exclusive: true},
		Scan{Lines: Lines{f16, 70, 5, 1}, Op: ReduceSum, Exclusive: true, Reverse: true},
		TopK{Lines: Lines{f16, 30, 37, 3}, K: 5},
		TopK{Lines: Lines{f64, 2, 9000, 1}, K: 3, Smallest: true},
		TopK{Lines: Lines{executor.I8, 1, 8500, 1}, K: 8500},
		Suppress{Lines: 3, Length: 300},
		Scatter{Lines: Lines{f16, 2, 40, 8}, Count: 300, IndexType: i32, Op: ReduceSum},
		Scatter{Lines: Lines{executor.U8, 1, 61, 1}, Count: 2500, IndexType: executor.I64, Op: Replace},
		Scatter{Lines: Lines{executor.C64, 1, 7, 3}, Count: 0, IndexType: executor.U8, Op: Replace},
	}
}

// The operands are multiples of a quarter, so sums are exact in any order, and as indices many are out of range.
func TestPrimitivesAgreeWithTheEvaluator(t *testing.T) {
	t.Parallel()
	var trials []trial
	for _, p := range primitiveCases() {
		kernels, err := Render(p)
		require.NoError(t, err)
		for _, k := range kernels {
			trials = append(trials, trial{p, k, randomOperands(p)})
		}
	}
	assert.Greater(t, len(trials), len(primitiveCases())+5, "some should slice their work, and have a fall-back")
	runOnCPU(t, trials, nil)
}

func TestNVRTCCompilesPrimitives(t *testing.T) {
	kerneltest.Require(t)
	t.Parallel()
	for _, p := range append(primitiveCases(), reduction(ReduceSum, executor.F16, []int{65536, 32769}, 0)) {
		assert.NotEmpty(t, kerneltest.Compile(t, "sm_90", firstKernel(t, p).Source))
	}
}

func TestReductionsMatchPlainLoops(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		p := New()
		for range rapid.IntRange(0, 4).Draw(t, "rank") {
			size := rapid.SampledFrom([]int{3, 1, 17, 64, 1500}).Draw(t, "size")
			p.Dims, p.Reduced = append(p.Dims, pick(p.Points()*size > 150000, 2, size)), append(p.Reduced, rapid.Bool().Draw(t, "reduced"))
		}
		p.Reduced = append([]bool{}, p.Reduced...)
		v, rows := drawView(t, p.Dims, executor.F32, true), p.PerRow(executor.F32.Shape(p.rowCount()))
		x := p.Load(v)
		p.StoreAt(rows, p.Apply(ReduceSum, x))
		p.StoreAt(rows, p.Cast(executor.F32, p.Apply(ArgMax, x, p.Position(executor.I64))))
		got := evaluate(t, p, randomOperands(p))

		values, byRow := decode(executor.F32, got[0]), make([][]float64, p.rowCount())
		for i := range p.Points() {
			at, row := v.Offset, 0
			for d, size := range slices.Backward(p.Dims) {
				at, row, i = at+i%size*v.Strides[d], row+i%size*rows.Strides[d], i/size
			}
			byRow[row] = append(byRow[row], values[at])
		}
		var sums, places []float64
		for _, row := range byRow {
			sum := 0.0
			for _, v := range row {
				sum += v
			}
			sums, places = append(sums, sum), append(places, float64(slices.Index(row, slices.Max(row))))
		}
		requireClose(t, executor.F32, encode(executor.F32, sums...), got[1], 0, "sum")
		requireClose(t, executor.F32, encode(executor.F32, places...), got[2], 0, "place")
	})
}

func TestOneReductionFeedsAnother(t *testing.T) {
	p, f16 := centred(executor.F16, []int{2, 3}, 1), executor.F16
	operands := randomOperands(p)
	operands[0], operands[1], operands[2] = encode(f16, 1, 5, 2, 0, 0, -4), encode(f16, 1, 0, 0), encode(f16, 10, 20)
	got := evaluate(t, p, operands)
	assert.Equal(t, []float64{2, 5, 2, 1, 0, -4}, decode(f16, got[3]))
	assert.Equal(t, []float64{0, 3, 0, 5, 4, 0}, decode(f16, got[4]))
	assert.Equal(t, []float64{7, 15}, decode(f16, got[5]))
}

func TestValidateRejectsMisusedPrimitives(t *testing.T) {
	spoil := func(p *Program, f func(*Program)) Primitive { f(p); return p }
	sum := func() *Program { return reduction(ReduceSum, executor.F32, []int{2, 3}, 1) }
	rows := func() *Program { return lookup(executor.F32, executor.I32, 5, 2, 3) }
	lines := Lines{executor.F32, 1, 4, 1}
	for want, p := range map[string]Primitive{
		"may write an element twice": spoil(sum(), func(p *Program) { p.Outputs[0].Value = 0 }),
		"no reduced axes":            spoil(sum(), func(p *Program) { p.Reduced = nil }),
		"are empty":                  spoil(sum(), func(p *Program) { p.Dims[1] = 0 }),
		"does not work on f32":       spoil(sum(), func(p *Program) { p.Apply(ArgMax, 0, 0) }),
		"reach outside":              spoil(rows(), func(p *Program) { p.Inputs[0].Indexed.Size++ }),
		"must have an indexed axis":  spoil(rows(), func(p *Program) { p.Nodes[1].Input = 1 }),
		"cannot count":               spoil(rows(), func(p *Program) { p.Counters[0].Shape = executor.I32.Shape(math.MaxInt32 + 1) }),
		"Add does not combine":       Scan{Lines: lines, Op: Add},
		"k is 5":                     TopK{Lines: lines, K: 5},
		"must be integers":           Scatter{Lines: lines, IndexType: executor.F32},
	} {
		require.ErrorContains(t, p.Validate(), want)
		assert.ErrorIs(t, p.Validate(), executor.ErrInvalid)
	}
}

// Reaching the memory's speed takes 64 bytes in flight for each thread.
func TestLargeReductionsOverlapWideLoads(t *testing.T) {
	kerneltest.Require(t)
	t.Parallel()
	disassembler, dims := testenv.Program(t, "cuobjdump"), []int{16384, 8200}
	for _, p := range []*Program{
		reduction(ReduceSum, executor.F16, dims, 1), reduction(ReduceSum, executor.F16, dims, 0),
		reduction(ReduceMax, executor.F32, dims, 0, 1), reduction(ArgMax, executor.BF16, dims, 1),
	} {
		k, cubin := firstKernel(t, p), filepath.Join(t.TempDir(), "kernel.cubin")
		require.NoError(t, os.WriteFile(cubin, kerneltest.Compile(t, "sm_90", k.Source), 0o600))
		sass, err := exec.CommandContext(t.Context(), disassembler, "-sass", "-fun", k.Launches[0].Function, cubin).CombinedOutput()
		require.NoError(t, err, "%s", sass)
		assert.Regexp(t, `^(LDG\.E\.128){4}$`, strings.Join(regexp.MustCompile(`\b(LDG|LDL|STL)\S*`).FindAllString(string(sass), -1), ""), k.Name)
	}
}
