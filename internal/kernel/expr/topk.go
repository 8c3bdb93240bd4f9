package expr

import (
	"cmp"
	"math"
	"slices"

	"github.com/streamexec/streamexec/executor"
	"github.com/streamexec/streamexec/internal/base/errs"
	"github.com/streamexec/streamexec/internal/base/parallel"
	"github.com/streamexec/streamexec/internal/kernel/csource"
)

// TopK finds the K largest elements of each line, or the smallest, in order. Its outputs are those elements and their
// I64 positions. Equal elements keep their order, and NaN is larger than any number.
type TopK struct {
	Lines
	K        int
	Smallest bool
}

// Validate implements [Primitive].
func (t TopK) Validate() error {
	switch {
	case t.K < 0 || t.K > t.Length:
		return errs.Invalid("k is %d, but the axis has %d elements", t.K, t.Length)
	case t.Length > math.MaxInt32:
		return errs.Unsupported("the axis has %d elements, but the most that can be ranked is %d", t.Length, math.MaxInt32)
	}
	return t.check("ranking", numbers)
}

// Shapes implements [Primitive].
func (t TopK) Shapes() (inputs, outputs []executor.Shape) {
	values := t.shape(t.K)
	return []executor.Shape{t.shape(t.Length)}, []executor.Shape{values, executor.I64.Shape(values.Dims...)}
}

// InPlace implements [Primitive].
func (TopK) InPlace(_, _ int) bool { return false }

// Idle implements [Primitive].
func (t TopK) Idle() bool { return t.shape(t.K).Len() == 0 }

func (t TopK) evaluator() func([][]byte) {
	rank := [...]func(TopK, [][]byte){rankLines[float32], rankLines[float64], rankLines[int64], rankLines[uint64]}[laneOf(t.Type)]
	return func(operands [][]byte) { rank(t, operands) }
}

type item[T number] struct {
	value T
	at    int
}

func rankLines[T number](t TopK, operands [][]byte) {
	x, positions, width := elementsOf[T](held(t.Type, operands[0])), elementsOf[int64](operands[2]), t.Type.Size()
	order := func(a, b item[T]) int {
		larger := cmp.Compare(a.value, b.value) * pick(isNaN(a.value) || isNaN(b.value), -1, 1)
		return cmp.Or(pick(t.Smallest, larger, -larger), a.at-b.at)
	}
	parallel.For(t.Outer*t.Inner, ceilDiv(1<<14, t.Length), func(first, end int) {
		best := make([]item[T], 0, min(2*t.K, t.Length))
		for line := first; line < end; line++ {
			from, to := line/t.Inner*t.Length*t.Inner+line%t.Inner, line/t.Inner*t.K*t.Inner+line%t.Inner
			// Whenever the list fills, its worse half goes, and what is no better than the rest need not join.
			best = best[:0]
			for i, trimmed := 0, false; i < t.Length; i++ {
				if len(best) == cap(best) {
					slices.SortFunc(best, order)
					best, trimmed = best[:t.K], true
				}
				if next := (item[T]{x[from+i*t.Inner], i}); !trimmed || order(next, best[t.K-1]) < 0 {
					best = append(best, next)
				}
			}
			slices.SortFunc(best, order)
			for i, found := range best[:t.K] {
				positions[to+i*t.Inner] = int64(found.at)
				copy(operands[1][(to+i*t.Inner)*width:], operands[0][(from+found.at*t.Inner)*width:][:width])
			}
		}
	})
}

func (t TopK) render() ([]Kernel, error) { return []Kernel{t.sorter(false).exact()}, nil }

func (t TopK) renderAnySize() (Kernel, bool) {
	return t.sorter(true).general(t, slices.Concat(sortSizes, lineSizes)...), true
}

func (t TopK) sorter(general bool) draft {
	lines := t.Outer * t.Inner
	s := newSorting(lines, t.Length, t.K, t.Type.Size() == 8, general, 0)
	inOneBlock := len(s.launches) == 1
	if inOneBlock {
		s.workspace, s.launches[0].Function, s.launches[0].Args = 0, "sort_lines", nil
	}
	own := csource.Constants{"Index": csource.Index(2 * lines * t.Length), "SMALLEST": t.Smallest, "IN_ONE_BLOCK": inOneBlock}
	k := Kernel{Name: "sort", Launches: s.launches, Workspace: s.workspace}
	return draft{k, "topk", joined(t.constants(), s.constants, own), sourcesOf("sort.h", "topk.cu")}
}
