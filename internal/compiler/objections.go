package compiler

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/streamexec/streamexec/internal/base/haste"
	"github.com/streamexec/streamexec/internal/base/ident"
	"github.com/streamexec/streamexec/internal/compiler/fuse"
	"github.com/streamexec/streamexec/internal/compiler/ir"
	"github.com/streamexec/streamexec/internal/compiler/passes"
	"github.com/streamexec/streamexec/internal/tune/attend"
	"github.com/streamexec/streamexec/tuning"
)

// device is the planner's side of fusion.
func (p *planner) device(ctx context.Context) fuse.Device {
	dev := fuse.Device{Objections: p.objections, Refine: p.refine}
	if p.dev.Description().Accelerator {
		// A model's layers ask alike, and listing their kernels is slow.
		answers := map[string]bool{}
		dev.Offers = func(n *ir.Node) bool {
			if posed, ok := n.Op.(ir.Posed); ok {
				// These have no kernels for any size, so a hasty program does better with their parts.
				problem, err := posed.Problem(n, p.target, p.dev)
				return err == nil && !haste.On(ctx) && len(problem.Candidates()) > 0
			}
			op := n.Op.(ir.Layer)
			c := op.Config(n, p.target)
			key := string(ident.Append(nil, []any{op, c.Product, c.Constant}))
			if _, asked := answers[key]; !asked {
				answers[key] = c.Offered(p.dev)
			}
			return answers[key]
		}
	}
	return dev
}

// refine spares attention the keys that a cache does not have yet, and those that a mask hides.
func (p *planner) refine(ctx context.Context, g *ir.Graph) (*ir.Graph, error) {
	g, err := passes.AttendInPlace(ctx, g)
	if err != nil || !attend.Summarises(p.dev) {
		return g, err
	}
	return passes.SummariseMasks(ctx, g)
}

// objections plans a fused graph, and says which groups the device does better without.
func (p *planner) objections(ctx context.Context, g *ir.Graph) (map[*ir.Node]string, error) {
	tasks, err := p.planLive(ctx, g)
	reasons := map[*ir.Node]string{}
	for i := 0; i < len(tasks) && err == nil; i++ {
		var reason string
		if reason, err = p.objection(ctx, tasks[i]); reason != "" {
			reasons[tasks[i].node] = reason
		}
	}
	return reasons, err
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
	case !fellBack(t) || haste.Borrows(ctx):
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
