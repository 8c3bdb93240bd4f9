package compiler

import (
	"slices"
	"strings"

	"github.com/streamexec/streamexec/executor"
	"github.com/streamexec/streamexec/internal/compiler/fuse"
	"github.com/streamexec/streamexec/internal/compiler/ir"
	"github.com/streamexec/streamexec/tuning"
)

// Report and Step are those of package program.
type (
	Report struct {
		Fusion                    fuse.Report
		Steps                     []Step
		ArenaBytes, ConstantBytes int
	}
	Step struct {
		Name, Operation string
		Tuning          tuning.Report
		DType           executor.DType
		Bytes, Lane     int
		Operations      float64
		Part            *Report
	}
)

// bytes counts each operand once, and of a concatenation's result only the task's own piece.
func (t *task) bytes() (total int) {
	if _, ok := t.node.Op.(ir.Concat); ok {
		return 2 * t.operands[0].shape.Size()
	}
	for i, o := range t.operands {
		if !slices.ContainsFunc(t.operands[:i], func(other operand) bool { return other.value == o.value }) {
			total += o.shape.Size()
		}
	}
	return total
}

func (t *task) operations() (total float64) {
	if t.parts == nil {
		return t.node.Operations()
	}
	for _, part := range t.parts {
		total += part.operations()
	}
	return total
}

func (t *task) kind() string {
	switch {
	case t.parts != nil:
		var kinds []string
		for _, part := range t.parts {
			kinds = append(kinds, part.kind())
		}
		return strings.Join(kinds, "+")
	case t.node.Fusion != nil:
		return t.node.Fusion.Pattern
	}
	return t.node.Op.Kind()
}

func newReport(fused fuse.Report, tasks []*task, s *schedule, constants []*executor.Buffer) Report {
	r := Report{Fusion: fused, ArenaBytes: s.arena}
	for i, t := range tasks {
		step := Step{Name: t.node.Name, Operation: t.kind(), Tuning: t.kernel.Report()}
		step.DType, step.Bytes, step.Operations = t.operands[0].shape.DType, t.bytes(), t.operations()
		step.Lane = s.steps[i].lane
		if remote := t.kernel.remote(); remote != nil {
			step.Part = new(remote.program.Report)
		}
		r.Steps = append(r.Steps, step)
	}
	for _, b := range constants {
		r.ConstantBytes += b.Size()
	}
	return r
}
