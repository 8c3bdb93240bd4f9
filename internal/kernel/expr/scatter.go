package expr

import (
	"cmp"
	"math"
	"slices"

	"github.com/streamexec/streamexec/executor"
	"github.com/streamexec/streamexec/internal/base/errs"
	"github.com/streamexec/streamexec/internal/kernel/csource"
)

// Replace, as the Op of a [Scatter], lets the last update of an element win.
const Replace = Load

// Scatter takes x, Count indices, and updates of [Outer, Count, Inner]. Its output is x with each update combined into
// the place along the lines that its index names, in the order of the indices, and rounded once.
// A negative index counts from the end. One that is still outside the line is skipped.
type Scatter struct {
	Lines
	Count     int
	IndexType executor.DType
	// Op is Replace, ReduceSum, ReduceProd, ReduceMax or ReduceMin.
	Op Op
}

// Validate implements [Primitive].
func (s Scatter) Validate() error {
	switch {
	case !integers.has(s.IndexType):
		return errs.Invalid("indices are %v, but must be integers", s.IndexType)
	case s.Count > math.MaxInt32:
		return errs.Unsupported("there are %d indices, but the most is %d", s.Count, math.MaxInt32)
	case s.Op == Replace:
		return cmp.Or(s.check("a scatter", anything), s.shape(s.Count).Validate())
	}
	return cmp.Or(checkCombiner(s.Op), s.check("a scatter that combines", numbers), s.shape(s.Count).Validate())
}

// Shapes implements [Primitive].
func (s Scatter) Shapes() (inputs, outputs []executor.Shape) {
	return []executor.Shape{s.shape(s.Length), s.IndexType.Shape(s.Count), s.shape(s.Count)}, []executor.Shape{s.shape(s.Length)}
}

// InPlace implements [Primitive].
func (Scatter) InPlace(_, input int) bool { return input == 0 }

// Idle implements [Primitive].
func (s Scatter) Idle() bool { return s.shape(s.Length).Len() == 0 }

func (s Scatter) evaluator() func([][]byte) {
	return func(operands [][]byte) {
		indices, y := elementsOf[int64](held(s.IndexType, operands[1])), operands[3]
		copy(y, operands[0])
		if s.Op == Replace {
			width := s.Type.Size()
			s.each(indices, func(to, from int) { copy(y[to*width:], operands[2][from*width:][:s.Inner*width]) })
			return
		}
		totals := held(s.Type, y)
		[...]func(Scatter, []int64, []byte, []byte){
			combineInto[float32], combineInto[float64], combineInto[int64], combineInto[uint64],
		}[laneOf(s.Type)](s, indices, totals, held(s.Type, operands[2]))
		copy(y, stored(s.Type, totals))
	}
}

// each calls f with the first elements of each place and its update.
func (s Scatter) each(indices []int64, f func(to, from int)) {
	for outer := range s.Outer {
		for i, index := range indices {
			if index < 0 && s.IndexType.IsSigned() {
				index += int64(s.Length)
			}
			if uint64(index) < uint64(s.Length) {
				f((outer*s.Length+int(index))*s.Inner, (outer*s.Count+i)*s.Inner)
			}
		}
	}
}

func combineInto[T number](s Scatter, indices []int64, totals, updates []byte) {
	y, x := elementsOf[T](totals), elementsOf[T](updates)
	s.each(indices, func(to, from int) {
		for j, update := range x[from:][:s.Inner] {
			y[to+j] = combine(s.Op, y[to+j], update)
		}
	})
}

// render offers a kernel that sorts the indices, and one that searches them all for each, which needs no workspace.
func (s Scatter) render() (kernels []Kernel, _ error) {
	const fewIndices, tooManyToSearch = 128, 1 << 18
	pack := accessBytes / s.Type.Size()
	for s.Inner%pack != 0 {
		pack /= 2
	}
	wideKeys := s.Length >= math.MaxUint32
	sorting := newSorting(1, max(s.Count, 1), max(s.Count, 1), wideKeys, s.Count*pick(wideKeys, 16, 8))
	x, updates := s.shape(s.Length), s.shape(s.Count)
	kernel := func(name string, sorts bool) Kernel {
		constants := joined(s.constants(), sorting.constants, csource.Constants{
			"Index": csource.Index(x.Len(), 2*updates.Len()), "Given": s.IndexType, "PACK": pack, "SORTS": sorts,
		})
		total := pick(s.Op == Replace, "using Total = void;", totalAlias(s.Op))
		src := csource.New("scatter", constants, slices.Insert(sourcesOf("totals.h", "sort.h", "scatter.cu"), 2, total)...)
		k := Kernel{Name: name, Source: src, Launches: []Launch{launch("copy_"+name, ceilDiv(ceilDiv(x.Size(), accessBytes), sortThreads), sortThreads)}}
		if sorts {
			k.Launches, k.Workspace = append(k.Launches, sorting.launches...), sorting.workspace
		}
		if s.Count > 0 {
			k.Launches = append(k.Launches, launch("scatter_"+name, ceilDiv(updates.Len()/pack, sortThreads), sortThreads))
		}
		k.Fallback = !sorts && s.Count > fewIndices
		return k
	}
	if s.Count > fewIndices {
		kernels = append(kernels, kernel("sorted", true))
	}
	if s.Count < tooManyToSearch {
		kernels = append(kernels, kernel("searched", false))
	}
	return kernels, nil
}
