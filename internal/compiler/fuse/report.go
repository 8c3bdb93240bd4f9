package fuse

import (
	"log/slog"

	"github.com/streamexec/streamexec/internal/compiler/ir"
)

// Report, Group and Skip are those of package fusion.
type (
	Report struct {
		Enabled bool           `json:"enabled"`
		Fusions map[string]int `json:"fusions"`
		Groups  []Group        `json:"groups"`
		Skipped []Skip         `json:"skipped"`
	}
	Group struct {
		Pattern string   `json:"pattern"`
		Nodes   []string `json:"nodes"`
	}
	Skip struct {
		Group
		Reason string `json:"reason"`
	}
)

func newGroup(pattern string, members []*ir.Node) Group {
	group := Group{Pattern: pattern, Nodes: make([]string, 0, len(members))}
	for _, n := range members {
		group.Nodes = append(group.Nodes, n.Name)
	}
	return group
}

// newReport leaves nothing nil, so that JSON has no nulls.
func newReport(g *ir.Graph, enabled bool, skipped []Skip) Report {
	r := Report{Enabled: enabled, Fusions: map[string]int{}, Groups: []Group{}, Skipped: append([]Skip{}, skipped...)}
	for _, n := range g.Nodes() {
		if f := n.Fusion; f != nil {
			r.Fusions[f.Pattern]++
			r.Groups = append(r.Groups, newGroup(f.Pattern, f.Members()))
		}
	}
	return r
}

func (r Report) log() {
	for _, group := range r.Groups {
		slog.Info("fused", "pattern", group.Pattern, "nodes", group.Nodes)
	}
	for _, skip := range r.Skipped {
		slog.Info("not fused", "pattern", skip.Pattern, "nodes", skip.Nodes, "reason", skip.Reason)
	}
}
