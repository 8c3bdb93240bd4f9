// Package fuse decides which nodes run together. Package fusion is its public face, and lists the patterns.
//
// A device has its say through a [Device], and by offering a kernel for a [Join].
package fuse

import (
	"context"
	"fmt"
	"log/slog"
	"slices"
	"sync"

	"github.com/streamexec/streamexec/internal/base/errs"
	"github.com/streamexec/streamexec/internal/base/haste"
	"github.com/streamexec/streamexec/internal/base/logs"
	"github.com/streamexec/streamexec/internal/compiler/ir"
	"github.com/streamexec/streamexec/internal/compiler/passes"
)

// Announced logs, once in a process, that fusion is on.
var Announced sync.Once

// Device is what the pass asks of the one that a graph is for. Any function may be nil.
type Device struct {
	// Objections says why it does better without some of a graph's fused nodes.
	Objections func(context.Context, *ir.Graph) (map[*ir.Node]string, error)
	// Offers reports whether it has a kernel for a sound node of an [ir.Layer] or an [ir.Posed].
	// Only an accelerator has the function.
	Offers func(*ir.Node) bool
	// Refine improves a graph whose groups are made, before any objection. It keeps them.
	Refine func(context.Context, *ir.Graph) (*ir.Graph, error)
}

// Apply returns a fused copy of g, without the nodes that no output needs.
func Apply(ctx context.Context, g *ir.Graph, opts Options, dev Device) (*ir.Graph, Report, error) {
	proposed, err := Propose(ctx, g, opts, dev)
	if err != nil {
		return nil, Report{}, err
	}
	return proposed.Settle(ctx, opts, dev)
}

// Proposal is a fused graph to which the device may yet object.
type Proposal struct {
	Graph   *ir.Graph
	skipped []Skip
}

// Propose is the first half of [Apply], which builds no kernel.
func Propose(ctx context.Context, g *ir.Graph, opts Options, dev Device) (Proposal, error) {
	s, err := opts.resolve()
	if err != nil {
		return Proposal{}, errs.In("fusion", err)
	}
	if s.enabled && logs.Enabled(logs.Warning) {
		Announced.Do(func() { slog.Info("ROCm Fusion is enabled.") })
	}
	if s.dumpBefore {
		slog.Info("graph before fusion:\n" + g.String())
	}
	if s.enabled {
		if g, err = passes.ExposeCodes(ctx, g); err != nil {
			return Proposal{}, errs.In("fusion", err)
		}
	}
	if s.enabled && s.disabled[matMul] == "" {
		if g, err = passes.MergeProducts(ctx, g); err != nil {
			return Proposal{}, errs.In("fusion", err)
		}
	}
	p := newPass(ctx, g, s.disabled)
	p.offers, p.hasty = dev.Offers, haste.On(ctx)
	if s.enabled {
		if p, err = p.choose(ctx); err != nil {
			return Proposal{}, errs.In("fusion", err)
		}
	}
	if g, err = p.rewrite(ctx); err == nil && dev.Refine != nil {
		g, err = dev.Refine(ctx, g)
	}
	return Proposal{g, p.skipped}, errs.In("fusion", err)
}

// Settle is the second half, which undoes the groups that the device objects to.
func (p *Proposal) Settle(ctx context.Context, opts Options, dev Device) (*ir.Graph, Report, error) {
	g := p.Graph
	s, err := opts.resolve()
	if err != nil {
		return nil, Report{}, errs.In("fusion", err)
	}
	// Undoing a fusion can bring back to life a node that only its members read, so this may take another round.
	for dev.Objections != nil && g.Fused() {
		reasons, err := dev.Objections(ctx, g)
		if err == nil && len(reasons) == 0 {
			break
		} else if err == nil {
			g, err = p.unfuse(ctx, g, reasons)
		}
		if err != nil {
			return nil, Report{}, err
		}
	}
	report := newReport(g, s.enabled, p.skipped)
	if s.verbose {
		report.log()
	}
	if s.dumpAfter {
		slog.Info("graph after fusion:\n" + g.String())
	}
	return g, report, nil
}

// unfuse replaces the fused nodes that have a reason, and those that need one of them.
func (p *Proposal) unfuse(ctx context.Context, g *ir.Graph, reasons map[*ir.Node]string) (*ir.Graph, error) {
	r := ir.NewRewriter(g)
	r.Walk(ctx, func(n *ir.Node) {
		if i := slices.IndexFunc(n.Args, func(v ir.Value) bool { return reasons[v.Node] != "" && v.OnlyFused() }); i >= 0 {
			reasons[n] = fmt.Sprintf("it needs %v to be fused too", n.Args[i].Node)
		}
		if reason, ok := reasons[n]; ok {
			r.Unfuse(n)
			p.skipped = append(p.skipped, Skip{newGroup(n.Fusion.Pattern, n.Fusion.Members()), reason})
		} else {
			r.Copy(n)
		}
	})
	g, err := r.Finish()
	if err != nil {
		return nil, err
	}
	return passes.SplitSums(ctx, g)
}
