package expr

import (
	"github.com/streamexec/streamexec/executor"
	"github.com/streamexec/streamexec/internal/base/parallel"
	"github.com/streamexec/streamexec/internal/kernel/csource"
)

// Suppress goes along lines of boxes, and keeps each candidate that overlaps too much with none that it has kept.
//
// Its inputs are the boxes, each as its two least and then its two greatest F32 coordinates; a Bool for each that says
// whether it is a candidate; the greatest intersection over union that is allowed, an F32; and the most boxes to keep in
// a line, an I64. Its output is a Bool for each box.
type Suppress struct{ Lines, Length int }

// Validate implements [Primitive].
func (s Suppress) Validate() error { return executor.F32.Shape(s.Lines, s.Length, 4).Validate() }

// Shapes implements [Primitive].
func (s Suppress) Shapes() (inputs, outputs []executor.Shape) {
	marks := executor.Bool.Shape(s.Lines, s.Length)
	return []executor.Shape{executor.F32.Shape(s.Lines, s.Length, 4), marks, executor.F32.Shape(), executor.I64.Shape()}, []executor.Shape{marks}
}

// InPlace implements [Primitive].
func (Suppress) InPlace(_, _ int) bool { return false }

// Idle implements [Primitive].
func (s Suppress) Idle() bool { return s.Lines == 0 || s.Length == 0 }

type box [4]float32

// area's conversion keeps the product from fusing with a sum, as the kernel's does.
func (b box) area() float32 { return float32((b[2] - b[0]) * (b[3] - b[1])) }

func (b box) overlaps(other box, allowed float32) bool {
	both := box{max(b[0], other[0]), max(b[1], other[1]), min(b[2], other[2]), min(b[3], other[3])}
	return both[2] > both[0] && both[3] > both[1] && both.area()/(b.area()+other.area()-both.area()) > allowed
}

func (s Suppress) evaluator() func([][]byte) {
	return func(operands [][]byte) {
		boxes, allowed, most := elementsOf[box](operands[0]), elementsOf[float32](operands[2])[0], elementsOf[int64](operands[3])[0]
		parallel.For(s.Lines, 1, func(first, end int) {
			var kept []box
			for i := first * s.Length; i < end*s.Length; i++ {
				if i%s.Length == 0 {
					kept = kept[:0]
				}
				keep := operands[1][i] != 0 && int64(len(kept)) < most
				for j := 0; j < len(kept) && keep; j++ {
					keep = !kept[j].overlaps(boxes[i], allowed)
				}
				if operands[4][i] = pick[byte](keep, 1, 0); keep {
					kept = append(kept, boxes[i])
				}
			}
		})
	}
}

func (s Suppress) render() ([]Kernel, error) { return []Kernel{s.greedy().exact()}, nil }

func (s Suppress) renderAnySize() (Kernel, bool) { return s.greedy().general(s, "LENGTH"), true }

func (s Suppress) greedy() draft {
	const threads = 256
	constants := csource.Constants{"Index": csource.Index(4 * s.Lines * s.Length), "LENGTH": s.Length, "THREADS": threads}
	k := Kernel{Name: "greedy", Launches: []Launch{launch("suppress", s.Lines, threads)}}
	return draft{k, "suppress", constants, sourcesOf("suppress.cu")}
}
