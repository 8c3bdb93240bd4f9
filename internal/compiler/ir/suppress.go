package ir

import (
	"github.com/streamexec/streamexec/executor"
	"github.com/streamexec/streamexec/internal/base/errs"
	"github.com/streamexec/streamexec/internal/kernel/expr"
)

// Suppress is [expr.Suppress].
type Suppress struct{}

func (op Suppress) Infer(args []executor.Shape, _ Dims) ([]executor.Shape, error) {
	if args[1].Rank() != 2 {
		return nil, errs.Invalid("the candidates are %v, but must have two axes", args[1])
	}
	inputs, outputs := op.primitive(args, nil).Shapes()
	for i, name := range []string{"boxes", "candidates", "overlap", "most"} {
		if err := expect(inputs[i], args[i:i+1], name); err != nil {
			return nil, err
		}
	}
	return outputs, nil
}

func (Suppress) primitive(args, _ []executor.Shape) expr.Primitive {
	return expr.Suppress{Lines: args[1].Dims[0], Length: args[1].Dims[1]}
}
