package fusion

import "github.com/streamexec/streamexec/internal/compiler/ir"

// Report says what was fused, what was not, and why. A pattern goes by its lower-case name, such as "cba".
type Report struct {
	Enabled bool `json:"enabled"`
	// Fusions counts the groups of each pattern that has any.
	Fusions map[string]int `json:"fusions"`
	// Groups has an entry for each fused node, in the graph's order.
	Groups  []Group `json:"groups"`
	Skipped []Skip  `json:"skipped"`
}

// Group is a set of nodes that form a pattern.
type Group struct {
	Pattern string `json:"pattern"`
	// Nodes holds their names, in the graph's order.
	Nodes []string `json:"nodes"`
}

// Skip is a group that was left unfused.
type Skip struct {
	Group
	Reason string `json:"reason"`
}

func newGroup(pattern string, members []*ir.Node) Group {
	group := Group{Pattern: pattern}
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
