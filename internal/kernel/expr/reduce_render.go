package expr

import (
	"fmt"
	"slices"
)

// These types fill reduction.tmpl.
type (
	reductionText struct {
		programText
		Totals []totalText
		// Functions of the source, each for the pass of that number, or for all.
		Stages    []int
		Workspace bool
		// Kept has the inputs that a thread holds from pass to pass.
		Kept []int
	}
	termText struct {
		ID          Ref
		Total, Args string
	}
	totalText struct {
		termText
		// Place is that of the slices' results in the workspace.
		Place int
	}
)

func (p *Program) termText(x Ref) termText {
	n := p.Nodes[x]
	term := termText{x, fmt.Sprintf("%v<%s>", n.Op, heldType(n.Type)), fmt.Sprintf("n%d", n.Args[0])}
	if n.Op.locates() {
		term.Total = fmt.Sprintf("%v<%s, %s>", n.Op, heldType(p.Type(n.Args[0])), heldType(n.Type))
		term.Args += fmt.Sprintf(", n%d", n.Args[1])
	}
	return term
}

// way is how many rows' threads lie side by side when they read across rows, and the most blocks that slicing may make.
type way struct{ stride, blocks int }

// unsliced needs one launch, and no workspace.
var unsliced = way{8, 1}

func (p *Program) renderReduction() (kernels []Kernel, err error) {
	// A narrow stride leaves few slices to merge, and a wide one suits the memory.
	ways := []way{{8, enoughBlocks}}
	if p.worthTiming() {
		ways = append(ways, way{8, enoughBlocks / 2}, way{32, enoughBlocks}, way{16, 4 * enoughBlocks})
	}
	for _, w := range append(ways, unsliced) {
		grouped, l, t := p.reductionLayout(w)
		if slices.ContainsFunc(kernels, func(k Kernel) bool { return k.Name == l.name }) {
			continue
		}
		k, err := grouped.reductionKernel(l, t)
		if err != nil {
			return nil, err
		}
		k.Fallback = w == unsliced
		kernels = append(kernels, k)
	}
	return kernels, nil
}

// reductionLayout also returns the program with its axes in the order that the layout walks.
func (p *Program) reductionLayout(w way) (*Program, layout, teams) {
	// Threads read along the last axis. If that is not reduced, each takes a pack of rows.
	across := !p.reduces(len(p.Dims) - 1)
	p = p.grouped(across)
	pack := p.reductionPack(across)
	jobs, steps := p.rowCount(), p.RowLength()/pack
	if across {
		jobs, steps = p.rowCount()/pack, p.RowLength()
	}
	const bytesInFlight, mostRepeats = 64, 16
	repeats := min(ceilDiv(bytesInFlight, pack*max(pointBytes(p.Inputs), 1)), mostRepeats)
	if len(p.Nodes) > 32 || pointBytes(p.Inputs) == 0 {
		repeats = min(repeats, 2)
	}
	passes, _ := p.passes()
	const fewPacks, fewBytes = 4, 128
	kept := min(fewBytes/(pack*max(pointBytes(p.Inputs), 1)), fewPacks)
	oneTurn := len(passes) > 1 && !across && p.RowLength()%pack == 0 && steps <= kept*teamThreads && len(p.Nodes) <= 48
	if oneTurn {
		repeats = kept
	}
	t := newTeams(jobs, steps, repeats, pick(across, w.stride, 1), w.blocks)
	l := layout{
		name: fmt.Sprintf("%s/%v", pick(across, "columns", "rows"), t), walk: "reduction.h",
		threads: teamThreads, blocks: t.blocks * t.slices, pack: pack, constants: t.constants(),
	}
	l.constants["ROWS"], l.constants["LENGTH"], l.constants["ACROSS"] = p.rowCount(), p.RowLength(), across
	l.constants["REPEATS"] = min(repeats, ceilDiv(steps, t.lanes))
	l.constants["ONE_TURN"] = oneTurn
	return p, l, t
}

// grouped returns the program with its reduced axes first, or else last.
func (p *Program) grouped(first bool) *Program {
	order := count(len(p.Dims))
	slices.SortStableFunc(order, func(a, b int) int {
		return int(bit(p.reduces(a) != first)) - int(bit(p.reduces(b) != first))
	})
	q := &Program{Dims: permuted(p.Dims, order), Reduced: permuted(p.Reduced, order), Nodes: p.Nodes}
	views := p.views()
	for i := range views {
		views[i].Strides = permuted(views[i].Strides, order)
	}
	q.Inputs, q.Counters = views[:len(p.Inputs)], views[len(views)-len(p.Counters):]
	for i, o := range p.Outputs {
		q.StoreAt(views[len(p.Inputs)+i], o.Value)
	}
	return q
}

func permuted[T any](values []T, order []int) (result []T) {
	for _, d := range order {
		result = append(result, values[d])
	}
	return result
}

// reductionPack returns the points that a thread takes at once. Only a lone row may end in part of a pack.
func (p *Program) reductionPack(across bool) int {
	n, last := p.widestPack(), p.Dims[len(p.Dims)-1]
	leader := slices.IndexFunc(p.Operands(), View.streams)
	if leader < 0 {
		return 1
	}
	for n > 1 && (!p.whole(p.Operands()[leader], n) || last < n || last%n != 0 && (across || len(p.Dims) > 1)) {
		n /= 2
	}
	return n
}

func (p *Program) reductionKernel(l layout, t teams) (Kernel, error) {
	text, k := p.describeReduction(l, t)
	text.Start = startOf(l.blocks, l.threads)
	for i := range k.Launches {
		k.Launches[i].Options.Programmatic = text.Start.Waits
	}
	var err error
	k.Source, err = p.source("reduce", "reduction.tmpl", l, text, "access.h", "totals.h", "team.h")
	return k, err
}

// describeReduction returns a kernel that lacks only its source, and adds to the layout's constants.
func (p *Program) describeReduction(l layout, t teams) (text reductionText, k Kernel) {
	passes, rows := p.passes()
	text = reductionText{programText: p.describe(l, append(passes, rows)...)}
	for i, v := range p.Inputs {
		if l.constants["ONE_TURN"] == true && v.streams() && !v.indexed() {
			text.Kept = append(text.Kept, i)
		}
	}
	reducing := 0
	for _, s := range passes {
		reducing += min(len(s.reductions), 1)
		for _, x := range s.reductions {
			text.Totals = append(text.Totals, totalText{p.termText(x), k.Workspace})
			if t.slices > 1 {
				k.Workspace += roundUp(t.slices*p.rowCount()*pick(p.Nodes[x].Op.locates(), 16, 8), accessBytes)
			}
		}
	}
	l.constants["PASSES"], l.constants["REDUCING"] = len(passes), reducing
	// Four blocks leave a thread 64 registers, which a longer program, or the positions of a pack of rows, would exceed.
	l.constants["RESIDENT"] = pick(len(p.Nodes) <= 8 && len(text.Totals) == 1 && len(p.Counters) == 0, 4, 2)
	// Slices meet only between launches, so each pass that reduces ends one.
	for stage := pick(t.slices > 1, 0, reducing); stage <= reducing; stage++ {
		text.Stages = append(text.Stages, stage)
		k.Launches = append(k.Launches, launch(fmt.Sprint("reduce", stage), t.blocks*pick(stage < len(passes), t.slices, 1), teamThreads))
	}
	k.Name, text.Workspace = l.name, k.Workspace > 0
	return text, k
}
