// Package fusion replaces groups of nodes with single nodes that make fewer passes over memory. It touches no device.
//
// program.Compile applies it. Call [Apply] yourself to see what would fuse. The patterns are:
//
//   - cba, cbna, convadd, convbias, convact: a convolution with its bias, normalisation, residual and activation
//   - bna, bnadd: batch normalisation with its activation and residual, forward and backward
//   - matmul: a matrix product with its bias, residual and activation
//   - addnorm: Add, layer normalisation
//   - attention, layernorm, softmax, gelu: that operation, spelled out as exporters write it
//   - addrelu, addnrelugrad, fma: Add and Relu, a sum and ReluGrad, Mul and Add
//   - chain, reduction: any other elementwise nodes, and those around reductions
//
// Fusion is off until [Options] or TF_ROCM_FUSION_ENABLE turns it on. Messages go to slog's default logger.
package fusion

import (
	"log/slog"
	"sync"

	"github.com/streamexec/streamexec/graph"
	"github.com/streamexec/streamexec/internal/base/errs"
	"github.com/streamexec/streamexec/internal/base/logs"
	"github.com/streamexec/streamexec/internal/compiler/ir"
)

var announced sync.Once

// Apply returns a fused copy of g, with the same inputs and outputs and without the nodes that no output needs.
// Its time grows linearly with the graph.
func Apply(g *graph.Graph, opts Options) (*graph.Graph, Report, error) {
	if err := g.Err(); err != nil {
		return nil, Report{}, err
	}
	s, err := opts.resolve()
	if err != nil {
		return nil, Report{}, errs.In("fusion", err)
	}
	if s.enabled && logs.Enabled(logs.Warning) {
		announced.Do(func() { slog.Info("ROCm Fusion is enabled.") })
	}
	if s.dumpBefore {
		slog.Info("graph before fusion:\n" + g.String())
	}
	p := newPass((*ir.Graph)(g), s.disabled)
	if s.enabled {
		p.choose()
	}
	fused, err := p.rewrite()
	if err != nil {
		return nil, Report{}, errs.In("fusion", err)
	}
	report := newReport(fused, s.enabled, p.skipped)
	for _, group := range report.Groups {
		s.log.Fused(group.Pattern, group.Nodes)
	}
	for _, skip := range report.Skipped {
		s.log.Skipped(skip.Pattern, skip.Nodes, skip.Reason)
	}
	if s.dumpAfter {
		slog.Info("graph after fusion:\n" + fused.String())
	}
	return (*graph.Graph)(fused), report, nil
}
