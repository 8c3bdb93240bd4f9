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
		copyUnlessOne(y, operands[0])
		switch {
		case s.Op == Replace:
			s.each(indices, func(to, from int) { s.move(y, to, operands[2], from) })
		case codecs()[s.Type].widen != nil && s.Count < s.Length:
			s.combineFew(indices, y, operands[2])
		default:
			s.combine(indices, y, operands[2])
		}
	}
}

func copyUnlessOne(dst, src []byte) {
	if len(dst) > 0 && &dst[0] != &src[0] {
		copy(dst, src)
	}
}

// move copies the elements of one place.
func (s Scatter) move(dst []byte, to int, src []byte, from int) {
	width := s.Type.Size()
	copy(dst[to*width:], src[from*width:][:s.Inner*width])
}

func (s Scatter) combine(indices []int64, y, updates []byte) {
	totals := held(s.Type, y)
	[...]func(Scatter, []int64, []byte, []byte){
		combineInto[float32], combineInto[float64], combineInto[int64], combineInto[uint64],
	}[laneOf(s.Type)](s, indices, totals, held(s.Type, updates))
	copyUnlessOne(y, stored(s.Type, totals))
}

// combineFew works on a copy of the places that are named, so that only those are widened. Each place has the slot of
// its first index.
func (s Scatter) combineFew(indices []int64, y, updates []byte) {
	slots, firsts, slotOf := make([]int64, s.Count), make([]int64, s.Count), map[int64]int64{}
	for i, index := range indices {
		place := s.place(index)
		firsts[i] = int64(s.Length)
		if _, named := slotOf[place]; !named {
			slotOf[place], firsts[i] = int64(i), index
		}
		slots[i] = slotOf[place]
	}
	few, parts := s, make([]byte, len(updates))
	few.Length = s.Count
	s.each(firsts, func(place, slot int) { s.move(parts, slot, y, place) })
	few.combine(slots, parts, updates)
	s.each(firsts, func(place, slot int) { s.move(y, place, parts, slot) })
}

// place counts an index from the start. It may still be outside the line.
func (s Scatter) place(index int64) int64 {
	if index < 0 && s.IndexType.IsSigned() {
		return index + int64(s.Length)
	}
	return index
}

// each calls f with the first elements of each place and its update.
func (s Scatter) each(indices []int64, f func(to, from int)) {
	for outer := range s.Outer {
		for i, index := range indices {
			if place := s.place(index); uint64(place) < uint64(s.Length) {
				f((outer*s.Length+int(place))*s.Inner, (outer*s.Count+i)*s.Inner)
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
	if s.Count > fewIndices {
		kernels = append(kernels, s.draft("sorted", false).exact())
	}
	if s.Count < tooManyToSearch {
		searched := s.draft("searched", false).exact()
		searched.Fallback = s.Count > fewIndices
		kernels = append(kernels, searched)
	}
	return kernels, nil
}

func (s Scatter) renderAnySize() (Kernel, bool) {
	return s.draft("sorted", true).general(s, slices.Concat(sortSizes, lineSizes)...), true
}

func (s Scatter) draft(name string, general bool) draft {
	pack, sorts := pick(general, 1, accessBytes/s.Type.Size()), name == "sorted"
	for s.Inner%pack != 0 {
		pack /= 2
	}
	wideKeys := s.Length >= math.MaxUint32
	sorting := newSorting(1, max(s.Count, 1), max(s.Count, 1), wideKeys, general, s.Count*pick(wideKeys, 16, 8))
	x, updates := s.shape(s.Length), s.shape(s.Count)
	constants := joined(s.constants(), sorting.constants, csource.Constants{
		"Index": csource.Index(x.Len(), 2*updates.Len()), "Given": s.IndexType, "PACK": pack, "SORTS": sorts,
	})
	k := Kernel{Name: name, Launches: []Launch{launch("copy_"+name, ceilDiv(ceilDiv(x.Size(), accessBytes), sortThreads), sortThreads)}}
	k.Launches[0].Copies = true
	if s.Count > 0 {
		if sorts {
			k.Launches = append(k.Launches, sorting.launches...)
		}
		k.Launches = append(k.Launches, launch("scatter_"+name, ceilDiv(updates.Len()/pack, sortThreads), sortThreads))
	}
	k.Workspace = pick(sorts, sorting.workspace, 0)
	total := pick(s.Op == Replace, "using Total = void;", totalAlias(s.Op))
	return draft{k, "scatter", constants, slices.Insert(sourcesOf("totals.h", "sort.h", "scatter.cu"), 2, total)}
}
