package program

import (
	"slices"
	"strings"

	"github.com/streamexec/streamexec/executor"
	"github.com/streamexec/streamexec/fusion"
	"github.com/streamexec/streamexec/internal/compiler/ir"
	"github.com/streamexec/streamexec/tuning"
)

// Report says how a program runs.
type Report struct {
	// Fusion is the pass's report, except that a group which the device runs unfused has moved to Skipped.
	Fusion fusion.Report
	// Steps lists what each run enqueues, in order, apart from copies to the outputs and the updates of variables.
	Steps []Step
	// ArenaBytes is the memory that each run takes for intermediate values, and ConstantBytes what the program holds:
	// its constants, and the gradients and new values that wait for the end of a run.
	ArenaBytes, ConstantBytes int
}

// Step is one planned operation.
type Step struct {
	// Name is that of the node, or of the last node in a fused group.
	Name string
	// Operation is the node's, such as "Conv", or the pattern of a fused group, such as "cba". Where the device
	// runs several as one kernel, it joins theirs with "+".
	Operation string
	Tuning    tuning.Report
	// DType is that of its first operand.
	DType executor.DType
	// Bytes is the size of all that it reads and writes, and Operations the multiplications and additions in its
	// convolutions and matrix products.
	Bytes      int
	Operations float64
	// Lane is 0, unless the step runs on another stream beside those of lane 0.
	Lane int
	// Part is set if the step is a program on another device, with the copies to and from it.
	Part *Report
}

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

func newReport(fused fusion.Report, tasks []*task, s *schedule, constants []*executor.Buffer) Report {
	r := Report{Fusion: fused, ArenaBytes: s.arena}
	for i, t := range tasks {
		step := Step{Name: t.node.Name, Operation: t.kind(), Tuning: t.kernel.Report()}
		step.DType, step.Bytes, step.Operations = t.operands[0].shape.DType, t.bytes(), t.operations()
		step.Lane = s.steps[i].lane
		if remote := t.kernel.remote(); remote != nil {
			step.Part = new(remote.program.report)
		}
		r.Steps = append(r.Steps, step)
	}
	for _, b := range constants {
		r.ConstantBytes += b.Size()
	}
	return r
}
