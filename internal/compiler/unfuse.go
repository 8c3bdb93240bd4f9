package compiler

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/streamexec/streamexec/internal/compiler/fuse"
	"github.com/streamexec/streamexec/internal/compiler/ir"
	"github.com/streamexec/streamexec/internal/compiler/passes"
	"github.com/streamexec/streamexec/internal/compiler/vlog"
	"github.com/streamexec/streamexec/tuning"
)

// settle plans the graph and undoes each fusion that the device does better without. It amends the report to match.
func (p *planner) settle(ctx context.Context, g *ir.Graph, report *fuse.Report) (*ir.Graph, error) {
	log, err := vlog.New(p.opts.Fusion.Verbose)
	if err != nil {
		return nil, err
	}
	// Undoing a fusion can bring back to life a node that only its members read, so this may take another round.
	for len(report.Groups) > 0 {
		tasks, err := p.plan(ctx, liveNodes(g))
		if err != nil {
			return nil, err
		}
		reasons := map[*ir.Node]string{}
		for _, t := range tasks {
			reason, err := p.objection(ctx, t)
			if err != nil {
				return nil, err
			}
			if reason != "" {
				reasons[t.node] = reason
			}
		}
		if len(reasons) == 0 {
			break
		}
		if g, err = unfuse(g, reasons, report, log); err != nil {
			return nil, err
		}
	}
	return g, nil
}

// objection says why a task's node should not stay fused, or is empty.
func (p *planner) objection(ctx context.Context, t *task) (string, error) {
	switch {
	case t.node.Fusion == nil:
		return "", nil
	case errors.Is(t.err, tuning.ErrCacheMiss):
		return "", t.err // The device could build it, and running unfused would hide what was not shipped.
	case t.err != nil:
		return fmt.Sprintf("%v cannot build it: %v", p.dev, t.err), nil
	case !fellBack(t):
		return "", nil
	}
	parts, err := p.plan(ctx, t.node.Fusion.Members())
	if err != nil || slices.ContainsFunc(parts, func(part *task) bool { return part.err != nil || fellBack(part) }) {
		return "", err
	}
	report := t.kernel.Report()
	reason := fmt.Sprintf("%v can build it only with the fall-back %s, which its parts do not need", p.dev, report.Chosen)
	if i := slices.IndexFunc(report.Candidates, func(c tuning.Result) bool { return c.Err != nil }); i >= 0 {
		reason += fmt.Sprintf(" (%s: %v)", report.Candidates[i].Name, report.Candidates[i].Err)
	}
	return reason, nil
}

func fellBack(t *task) bool {
	report := t.kernel.Report()
	return slices.ContainsFunc(report.Candidates, func(c tuning.Result) bool { return c.Fallback && c.Name == report.Chosen })
}

// unfuse replaces the fused nodes that have a reason, and moves their groups to the report's Skipped.
func unfuse(g *ir.Graph, reasons map[*ir.Node]string, report *fuse.Report, log vlog.Logger) (*ir.Graph, error) {
	r, groups := ir.NewRewriter(g), report.Groups
	report.Groups, report.Fusions = []fuse.Group{}, map[string]int{}
	for _, n := range g.Nodes() {
		if n.Fusion == nil {
			r.Copy(n)
			continue
		}
		group := groups[0]
		groups = groups[1:]
		if i := slices.IndexFunc(n.Args, func(v ir.Value) bool { return reasons[v.Node] != "" && v.OnlyFused() }); i >= 0 {
			reasons[n] = fmt.Sprintf("it needs %v to be fused too", n.Args[i].Node)
		}
		if reason, ok := reasons[n]; ok {
			r.Unfuse(n)
			report.Skipped = append(report.Skipped, fuse.Skip{Group: group, Reason: reason})
			log.Skipped(group.Pattern, group.Nodes, reason)
		} else {
			r.Copy(n)
			report.Groups = append(report.Groups, group)
			report.Fusions[group.Pattern]++
		}
	}
	g, err := r.Finish()
	if err != nil {
		return nil, err
	}
	return passes.SplitSums(g)
}
