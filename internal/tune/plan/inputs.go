package plan

import (
	"errors"

	"github.com/streamexec/streamexec/executor"
	"github.com/streamexec/streamexec/executor/driver"
	"github.com/streamexec/streamexec/internal/base/errs"
)

// CheckFloat accepts a valid shape of a type that the layers of a network compute in.
func CheckFloat(name string, shape executor.Shape) error {
	if err := shape.Validate(); err != nil {
		return errs.In(name, err)
	}
	if t := shape.DType; t != executor.F16 && t != executor.BF16 && t != executor.F32 {
		return errs.Unsupported("%s is %v: want f16, bf16 or f32", name, shape)
	}
	return nil
}

// ClearedIfEmpty makes a problem whose input is empty set its outputs, which are sums of nothing, to 0.
func ClearedIfEmpty(input executor.Shape, p Problem) Problem {
	if input.Len() > 0 {
		return p
	}
	sizes := map[int]int{}
	for i, o := range p.Operands {
		if o.Output && o.Shape.DType != 0 && o.Shape.Len() > 0 {
			sizes[i] = o.Shape.Size()
		}
	}
	p.Candidates = func() []driver.Candidate {
		return Only("empty", func(call *driver.Call) (err error) {
			for i, size := range sizes {
				err = errors.Join(err, call.Stream.Fill(call.Operands[i], 0, 1, size))
			}
			return err
		})
	}
	return p
}
