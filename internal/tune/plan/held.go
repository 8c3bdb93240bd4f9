package plan

import (
	"github.com/streamexec/streamexec/executor"
	"github.com/streamexec/streamexec/internal/base/errs"
)

// RunHolding is Run for an operation that reaches further buffers through addresses in an operand.
// They must be live, and stay so until the work has finished. Its candidates see them after the operands.
// Nothing is staged, so they must accept operands that are aligned only to their elements.
func (p *Plan) RunHolding(s *executor.Stream, tensors []*executor.Tensor, held []*executor.Buffer) error {
	if err := p.checkCount(tensors); err != nil {
		return err
	}
	buffers := make([]*executor.Buffer, len(tensors), len(tensors)+len(held))
	for i, t := range tensors {
		if err := p.operands[i].check(s, t); err != nil {
			return errs.In(p.name, err)
		}
		if t != nil {
			buffers[i] = t.Buffer()
		}
	}
	if err := p.checkOverlap(buffers); err != nil {
		return errs.In(p.name, err)
	}
	return s.Submit(p.op, append(buffers, held...))
}
