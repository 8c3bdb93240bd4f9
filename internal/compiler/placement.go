package compiler

import (
	"cmp"
	"context"
	"maps"
	"slices"

	"github.com/streamexec/streamexec/executor"
	"github.com/streamexec/streamexec/internal/base/errs"
	"github.com/streamexec/streamexec/internal/compiler/ir"
)

// site says where and when a node runs. Nodes with the same site need nothing from another device in between.
type site struct {
	// crossings is the most times that a path to the node changes device.
	crossings int
	// device is nil for the program's own.
	device *executor.Device
}

// place replaces each run of nodes on another device with one node, a [part]. No node of the result is placed, since
// that would keep it from fusing. It may change g.
func place(ctx context.Context, g *ir.Graph, own *executor.Device, opts Options) (*ir.Graph, error) {
	sites, err := sitesOf(g, own, opts.Devices)
	if err != nil {
		return nil, err
	}
	if !slices.ContainsFunc(sites, func(s site) bool { return s.device != nil }) {
		return g, nil
	}
	live, members, exported := g.Live(true), map[site][]*ir.Node{}, map[ir.Value]bool{}
	nodes := slices.DeleteFunc(slices.Clone(g.Nodes()), func(n *ir.Node) bool { return !live[n.ID] && !ir.Is[ir.Input](n) })
	for _, n := range nodes {
		members[sites[n.ID]] = append(members[sites[n.ID]], n)
		for _, v := range n.Reads() {
			exported[v] = exported[v] || sites[v.Node.ID] != sites[n.ID]
		}
	}
	for _, out := range g.Outputs() {
		exported[out.Value] = true
	}

	r := ir.NewRewriter(g)
	slices.SortStableFunc(nodes, func(a, b *ir.Node) int { return cmp.Compare(sites[a.ID].crossings, sites[b.ID].crossings) })
	for _, n := range nodes {
		if s := sites[n.ID]; r.Stopped(ctx) {
			break
		} else if s.device == nil {
			r.Copy(n)
		} else if n == members[s][0] {
			if err := addPart(r, g, &part{dev: s.device, opts: opts}, members[s], exported); err != nil {
				return nil, err
			}
		}
	}
	return r.Finish()
}

// sitesOf returns each node's site, and clears its Device.
func sitesOf(g *ir.Graph, own *executor.Device, devices map[string]*executor.Device) ([]site, error) {
	named := map[string]*executor.Device{own.String(): own}
	for _, name := range slices.Sorted(maps.Keys(devices)) {
		if devices[name] == nil || ir.DeviceName(name) == "" {
			return nil, errs.Invalid("Devices[%q] needs both a name and a device", name)
		}
		named[ir.DeviceName(name)] = devices[name]
	}
	live, sites := g.Live(true), make([]site, len(g.Nodes()))
	for _, n := range g.Nodes() {
		s, name := &sites[n.ID], n.Device
		// The caller gives inputs on the program's device, and a literal is made wherever it is read.
		if n.Device = ""; name != "" && live[n.ID] && !ir.Is[ir.Input](n) && !n.Literal() {
			dev, ok := named[name]
			if !ok {
				return nil, errs.Invalid("%v is placed on %q, which is not the program's device, %v: open it and add it to Options.Devices", n, name, own)
			}
			if dev != own {
				s.device = dev
			}
		}
		for _, v := range n.Reads() {
			from := sites[v.Node.ID]
			if from.device != s.device && !v.Node.Literal() {
				from.crossings++
			}
			s.crossings = max(s.crossings, from.crossings)
		}
	}
	return sites, nil
}

func addPart(r *ir.Rewriter, g *ir.Graph, op *part, members []*ir.Node, exported map[ir.Value]bool) error {
	var results []ir.Value
	for _, n := range members {
		for i := range n.Shapes {
			if exported[n.Result(i)] {
				results = append(results, n.Result(i))
			}
		}
	}
	body, args, err := g.Subgraph(members, results)
	if err == nil {
		op.body = body
		r.Add(ir.Node{Name: members[len(members)-1].Name, Op: op, Args: r.Moved(args...)}, results...)
	}
	return err
}
