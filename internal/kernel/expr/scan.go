package expr

import (
	"cmp"
	"maps"
	"slices"

	"github.com/streamexec/streamexec/executor"
	"github.com/streamexec/streamexec/internal/base/errs"
	"github.com/streamexec/streamexec/internal/base/hostmem"
	"github.com/streamexec/streamexec/internal/base/parallel"
	"github.com/streamexec/streamexec/internal/kernel/csource"
)

// Lines sees a contiguous operand as [Outer, Length, Inner]. A line runs along the middle axis.
type Lines struct {
	Type                 executor.DType
	Outer, Length, Inner int
}

// LinesOf returns the lines that run through the axes of a shape from first up to end.
func LinesOf(x executor.Shape, first, end int) Lines {
	size := func(dims []int) int { return executor.Shape{Dims: dims}.Len() }
	return Lines{x.DType, size(x.Dims[:first]), size(x.Dims[first:end]), size(x.Dims[end:])}
}

// shape is that of an operand with the same lines, but of another length.
func (l Lines) shape(length int) executor.Shape { return l.Type.Shape(l.Outer, length, l.Inner) }

// lineSizes are the constants of Lines that may come with the launch.
var lineSizes = []string{"OUTER", "LENGTH", "INNER"}

func (l Lines) constants() csource.Constants {
	return csource.Constants{"T": storedType(l.Type), "OUTER": l.Outer, "LENGTH": l.Length, "INNER": l.Inner}
}

func (l Lines) check(name string, accepts typeSet) error {
	if !accepts.has(l.Type) {
		return errs.Invalid("%s does not work on %v", name, l.Type)
	}
	return l.shape(l.Length).Validate()
}

// checkCombiner accepts the four reductions that combine values.
func checkCombiner(op Op) error {
	if !op.reduces() || op.locates() {
		return errs.Invalid("%v does not combine values", op)
	}
	return nil
}

// Scan gives each element the reduction of its line up to that element. It has one input and one output.
type Scan struct {
	Lines
	// Op is ReduceSum, ReduceProd, ReduceMax or ReduceMin.
	Op Op
	// Exclusive leaves the element itself out, and Reverse starts from the end of the line.
	Exclusive, Reverse bool
}

// Validate implements [Primitive].
func (s Scan) Validate() error { return cmp.Or(checkCombiner(s.Op), s.check("a scan", numbers)) }

// Shapes implements [Primitive].
func (s Scan) Shapes() (inputs, outputs []executor.Shape) {
	return []executor.Shape{s.shape(s.Length)}, []executor.Shape{s.shape(s.Length)}
}

// InPlace implements [Primitive].
func (Scan) InPlace(_, _ int) bool { return true }

// Idle implements [Primitive].
func (s Scan) Idle() bool { return s.shape(s.Length).Len() == 0 }

func (s Scan) evaluator() func([][]byte) {
	scan := [...]func(Scan, []byte) []byte{
		scanLines[float64, float32], scanLines[float64, float64], scanLines[int64, int64], scanLines[uint64, uint64],
	}[laneOf(s.Type)]
	return func(operands [][]byte) { copy(operands[1], stored(s.Type, scan(s, held(s.Type, operands[0])))) }
}

// scanLines scans values of the lane T, with totals of the type A.
func scanLines[A, T number](s Scan, data []byte) []byte {
	x := elementsOf[T](data)
	y, start := make([]T, len(x)), A(identity[T](s.Op, s.Type))
	parallel.For(s.Outer, ceilDiv(1<<16, s.Length*s.Inner), func(first, end int) {
		totals := make([]A, s.Inner)
		for outer := first; outer < end; outer++ {
			for j := range totals {
				totals[j] = start
			}
			for i := range s.Length {
				at := (outer*s.Length + pick(s.Reverse, s.Length-1-i, i)) * s.Inner
				for j, before := range totals {
					totals[j] = combine(s.Op, before, A(x[at+j]))
					y[at+j] = T(pick(s.Exclusive, before, totals[j]))
				}
			}
		}
	})
	return hostmem.Bytes(y)
}

func (s Scan) render() (kernels []Kernel, _ error) {
	const items, totalBytes = 8, 8
	jobs := s.Outer * s.Inner
	for i, wantBlocks := range []int{enoughBlocks, 1} {
		t := newTeams(jobs, s.Length, items, min(32, ceilPow2(s.Inner)), wantBlocks)
		k := Kernel{Name: "scan/" + t.String(), Fallback: i > 0}
		if t.slices > 1 {
			k.Workspace, k.Launches = t.slices*jobs*totalBytes, []Launch{launch("total_slices", t.blocks*(t.slices-1), teamThreads)}
		}
		k.Launches = append(k.Launches, launch(pick(t.slices > 1, "scan_slices", "scan"), t.blocks*t.slices, teamThreads))
		constants := joined(s.constants(), t.constants(), csource.Constants{
			"Index": csource.Index(jobs * s.Length), "ITEMS": items, "EXCLUSIVE": s.Exclusive, "REVERSE": s.Reverse,
		})
		k.Source = csource.New("scan", constants, slices.Insert(sourcesOf("totals.h", "team.h", "scan.cu"), 2, totalAlias(s.Op))...)
		if kernels = append(kernels, k); t.slices == 1 {
			break
		}
	}
	return kernels, nil
}

// totalAlias names as Total the state of a reduction of T.
func totalAlias(op Op) string { return "using Total = " + op.String() + "<Wide<T>>;" }

func joined(sets ...csource.Constants) csource.Constants {
	all := csource.Constants{}
	for _, set := range sets {
		maps.Copy(all, set)
	}
	return all
}
