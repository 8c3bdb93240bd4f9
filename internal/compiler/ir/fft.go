package ir

import (
	"github.com/streamexec/streamexec/executor"
	"github.com/streamexec/streamexec/fft"
	"github.com/streamexec/streamexec/internal/base/errs"
)

// FFT transforms F32 or F64 numbers along their last axis but one. The last holds each number's parts: two, or one if it is real.
type FFT struct{ fft.Config }

func (FFT) operands() (args, results []string) { return names("X"), names("Y") }

func (op FFT) Infer(args []executor.Shape, _ Dims) ([]executor.Shape, error) {
	c, err := op.ConfigFor(args[0])
	if err != nil {
		return nil, err
	}
	y, err := c.Output()
	return one(args[0].DType.Shape(append(y.Dims, y.DType.Size()/args[0].DType.Size())...), err)
}

// ConfigFor completes the config, which sees two parts as a complex number.
func (op FFT) ConfigFor(x executor.Shape) (fft.Config, error) {
	last := x.Rank() - 1
	whole, ok := map[executor.DType]executor.DType{executor.F32: executor.C64, executor.F64: executor.C128}[x.DType]
	if !ok || last < 1 || x.Dims[last] != 1 && x.Dims[last] != 2 {
		return op.Config, errs.Invalid("%v must be f32 or f64, with 1 or 2 parts on its last axis", x)
	}
	op.X = []executor.DType{x.DType, whole}[x.Dims[last]-1].Shape(x.Dims[:last]...)
	return op.Config, nil
}

func (op FFT) Lower(n *Node, _ Target) []Call {
	c, _ := op.ConfigFor(n.Args[0].Shape())
	y, _ := c.Output()
	return reshaped(library(n, c, fft.New, (*fft.Transform).Run), map[string]executor.Shape{"X": c.X, "Y": y})
}
