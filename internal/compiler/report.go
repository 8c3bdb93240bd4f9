package compiler

import (
	"context"
	"slices"
	"strings"

	"github.com/streamexec/streamexec/executor"
	"github.com/streamexec/streamexec/internal/compiler/fuse"
	"github.com/streamexec/streamexec/internal/compiler/ir"
	"github.com/streamexec/streamexec/internal/kernel/expr"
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

// bytes counts each operand once, and only as much of it as the task can be seen to touch.
func (t *task) bytes() (total int) {
	if b, ok := expr.AsBundle(t.Key); ok {
		left := map[ir.Value]int{}
		for _, o := range t.Operands {
			left[o.Value] = o.Value.Shape().Size()
		}
		for i, bytes := range b.Traffic() {
			v := t.Operands[i].Value
			total, left[v] = total+min(bytes, left[v]), max(left[v]-bytes, 0)
		}
		return total
	}
	operands := slices.DeleteFunc(append(make([]ir.Operand, 0, 8), t.Operands...), func(o ir.Operand) bool { return o.Unread })
	if t.assignsInPlace() {
		operands = operands[1 : len(operands)-1]
		total = operands[len(operands)-1].Shape.Size()
	}
	for i, o := range operands {
		if !slices.ContainsFunc(operands[:i], func(other ir.Operand) bool { return other.Value == o.Value }) {
			total += o.Shape.Size()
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
	return t.node.Kind()
}

// describe completes the report.
func (p *Program) describe(ctx context.Context, tasks []*task) error {
	r := &p.Report
	r.ArenaBytes, r.Steps = p.schedule.arena, slices.Grow(r.Steps, len(tasks))
	for i := 0; i < len(tasks) && ctx.Err() == nil; i++ {
		t := tasks[i]
		step := Step{Name: t.node.Name, Operation: t.kind(), Tuning: t.kernel.Report(), Lane: p.schedule.steps[i].lane}
		step.DType, step.Bytes, step.Operations = t.Operands[0].Shape.DType, t.bytes(), t.operations()
		if nested := nestedOf(t.kernel); nested != nil {
			step.Part = new(nested.report())
		}
		r.Steps = append(r.Steps, step)
	}
	for _, b := range p.constants {
		r.ConstantBytes += b.Size()
	}
	if p.share != nil {
		r.ConstantBytes += p.share.held
	}
	return ctx.Err()
}
