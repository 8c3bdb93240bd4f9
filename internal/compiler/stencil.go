package compiler

import (
	"context"
	"maps"
	"slices"
	"sync"

	"github.com/streamexec/streamexec/internal/base/errs"
	"github.com/streamexec/streamexec/internal/base/haste"
	"github.com/streamexec/streamexec/internal/base/logs"
	"github.com/streamexec/streamexec/internal/compiler/ir"
)

// SourceAt makes the graph for some sizes of its named dimensions.
type SourceAt func(ctx context.Context, sizes map[string]int) (*ir.Graph, error)

// CutStencils spares the family's hasty programs the passes and fusion, wherever an [ir.Stencil] can stand for those.
// There is one for each of the [Forms]. They depend on no size that has run, so a cache that is shipped has their kernels.
func (f *Family) CutStencils(ctx context.Context, names []string, source SourceAt) {
	// Whether a product is narrowed depends on its rows, and shows in the result.
	if f.opts.Products != "" {
		return
	}
	sizes := ir.SampleSizes(slices.Sorted(slices.Values(names)))
	first, second := Forms(sizes[0], nil), Forms(sizes[1], nil)
	stencils := make([]*ir.Stencil, len(first))
	var cutters sync.WaitGroup
	for i := range stencils {
		if maps.Equal(first[i], second[i]) {
			continue
		}
		cutters.Go(func() {
			var err error
			if stencils[i], err = f.cutStencil(haste.With(ctx, true), source, first[i], second[i]); err != nil {
				logs.Log(logs.Debug, "each new shape will run all passes", "like", first[i], "reason", err)
			}
		})
	}
	cutters.Wait()
	f.stencils.Store(new(slices.DeleteFunc(stencils, func(s *ir.Stencil) bool { return s == nil })))
}

func (f *Family) cutStencil(ctx context.Context, source SourceAt, first, second map[string]int) (_ *ir.Stencil, err error) {
	var samples [2]*ir.Graph
	for i, sizes := range []map[string]int{first, second} {
		if samples[i], err = source(ctx, sizes); err != nil {
			return nil, err
		}
		if slices.ContainsFunc(samples[i].Nodes(), func(n *ir.Node) bool { return ir.Is[ir.Control](n) || n.Device != "" }) {
			return nil, errs.Unsupported("it has a branch, a loop or a node on another device")
		}
	}
	return ir.NewStencil(ctx, samples, func(ctx context.Context, g *ir.Graph) (*ir.Graph, error) {
		fused, err := newPlanner(f.dev, f.opts, nil).rewrite(ctx, g, f.opts)
		return fused.Graph, err
	})
}

// redraw returns g as it is once rewritten, if a stencil fits it.
func (f *Family) redraw(g *ir.Graph) (_ *ir.Graph, redrawn bool) {
	stencils := f.stencils.Load()
	for i := 0; stencils != nil && i < len(*stencils); i++ {
		if drawn := (*stencils)[i].Redraw(g); drawn != nil {
			return drawn, true
		}
	}
	return g, false
}
