package compiler

import (
	"github.com/streamexec/streamexec/executor"
	"github.com/streamexec/streamexec/internal/base/errs"
	"github.com/streamexec/streamexec/internal/compiler/ir"
	"github.com/streamexec/streamexec/internal/compiler/passes"
)

// prepare returns a copy of the user's graph that is bound to sizes and to a device, and ready to be fused.
func prepare(g *ir.Graph, dev *executor.Device, opts Options) (*ir.Graph, error) {
	if len(g.Outputs()) == 0 {
		return nil, errs.Invalid("the graph has no outputs: declare one with Output")
	}
	g, err := g.Bind(opts.Dims)
	if err != nil {
		return nil, err
	}
	if g, err = passes.KeepFloat32(g, opts.KeepFloat32); err != nil {
		return nil, err
	}
	if g, err = place(g, dev, opts.Devices); err != nil {
		return nil, err
	}
	return passes.SplitSums(g)
}
