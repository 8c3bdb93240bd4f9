// Package fuse decides which nodes run together. Package fusion is its public face, and lists the patterns.
package fuse

import (
	"log/slog"
	"sync"

	"github.com/streamexec/streamexec/internal/base/errs"
	"github.com/streamexec/streamexec/internal/base/logs"
	"github.com/streamexec/streamexec/internal/compiler/ir"
)

// Announced logs, once in a process, that fusion is on.
var Announced sync.Once

// Apply returns a fused copy of g, with the same inputs and outputs and without the nodes that no output needs.
// Its time grows linearly with the graph.
func Apply(g *ir.Graph, opts Options) (*ir.Graph, Report, error) {
	s, err := opts.resolve()
	if err != nil {
		return nil, Report{}, errs.In("fusion", err)
	}
	if s.enabled && logs.Enabled(logs.Warning) {
		Announced.Do(func() { slog.Info("ROCm Fusion is enabled.") })
	}
	if s.dumpBefore {
		slog.Info("graph before fusion:\n" + g.String())
	}
	p := newPass(g, s.disabled)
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
	return fused, report, nil
}
