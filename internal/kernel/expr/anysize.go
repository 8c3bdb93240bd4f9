package expr

import (
	"fmt"
	"math"
	"slices"
	"strings"

	"github.com/streamexec/streamexec/executor"
	"github.com/streamexec/streamexec/internal/kernel/csource"
	"github.com/streamexec/streamexec/internal/kernel/launcher"
)

// AnySize returns kernels that together compute a valid primitive, and whose sources are the same at other sizes. There
// are none for some. Each part of a bundle has its own, since other sizes may divide the work in other parts.
func AnySize(p Primitive) (kernels []Kernel, ok bool) {
	b, isBundle := p.(Bundle)
	if !isBundle {
		k, ok := anySize(p)
		return []Kernel{k}, ok
	}
	for _, part := range b.busyParts() {
		k, ok := anySize(&part.Program)
		if !ok {
			return nil, false
		}
		for i, operand := range part.Operands {
			k.Launches[0].Params[i].At = operand
		}
		kernels = append(kernels, k)
	}
	return kernels, len(kernels) > 0
}

func anySize(p Primitive) (Kernel, bool) {
	general, ok := p.(interface{ renderAnySize() (Kernel, bool) })
	if !ok || p.Idle() {
		return Kernel{}, false
	}
	k, ok := general.renderAnySize()
	return k, ok && !slices.ContainsFunc(k.Launches, func(l Launch) bool {
		return l.Dims.Grid.X > math.MaxInt32 || len(l.Params)+len(l.Args) > MaxOperands
	})
}

// draft is a kernel whose source is yet to be put together, for its own sizes or for any.
type draft struct {
	Kernel
	file      string
	constants csource.Constants
	bodies    []string
}

func (d draft) exact() Kernel {
	d.Source = csource.New(d.file, d.constants, d.bodies...)
	return d.Kernel
}

func (d draft) general(p Primitive, sizes ...string) Kernel {
	for i := range d.Launches {
		d.Launches[i].Params = paramsOf(p, d.Kernel)
	}
	k := launcher.AnySize(d.file, launcher.WithSizes(d.constants, sizes...), d.bodies, d.Launches)
	k.Workspace = d.Workspace
	return k
}

func (p *Program) renderAnySize() (Kernel, bool) {
	if p = p.Simplify(); p.Reduced != nil {
		return p.anySizeReduction()
	}
	const threads, repeats = 256, 2
	l := layout{walk: "anysize_flat.h", threads: threads, pack: accessBytes / 2}
	for _, o := range p.Outputs {
		l.pack = min(l.pack, accessBytes/o.Shape.DType.Size())
	}
	packed := p.Points()%l.pack == 0 && !slices.ContainsFunc(p.views(), func(v View) bool { return !p.linear(v, l.pack) })
	l.blocks = ceilDiv(p.Points()/pick(packed, l.pack, 1), threads*repeats)
	l.constants = csource.Constants{"POINTS": launcher.Size(p.Points()), "PACKED": launcher.Size(bit(packed)), "REPEATS": repeats}
	text := p.describe(l, pass{outputs: count(len(p.Outputs))})
	l.constants["SIZES"] = p.generalise(&text, l.pack)
	return p.anySizeKernel(Entry, "program.tmpl", l, text)
}

// anySizeReduction gives each row one team, which would be too slow for the longest.
func (p *Program) anySizeReduction() (Kernel, bool) {
	const longestRow, repeats = 1 << 22, 2
	across := !p.reduces(len(p.Dims) - 1)
	p = p.grouped(across)
	t := teams{lanes: pick(across, 32, 64), stride: pick(across, 8, 1), blocks: 1, slices: 1}
	l := layout{walk: "reduction.h", threads: teamThreads, pack: 1, blocks: ceilDiv(p.rowCount(), teamThreads/t.lanes)}
	l.constants = joined(t.constants(), csource.Constants{
		"ROWS": launcher.Size(p.rowCount()), "LENGTH": launcher.Size(p.RowLength()), "SPAN": launcher.Size(p.RowLength()),
		"ACROSS": across, "ONE_TURN": false, "REPEATS": repeats,
	})
	text, _ := p.describeReduction(l, t)
	l.constants["SIZES"] = p.generalise(&text.programText, l.pack)
	k, ok := p.anySizeKernel(fmt.Sprint("reduce", text.Stages[0]), "reduction.tmpl", l, text, "totals.h", "team.h")
	return k, ok && p.RowLength() <= longestRow
}

// generalise takes all numbers out of a text, and returns them as source/anysize.h reads them.
func (p *Program) generalise(text *programText, pack int) (sizes launcher.Sizes) {
	const usualAxes = 5
	for i, v := range p.views() {
		was, axes := text.Views[i], p.axesOf(v)
		text.Views[i] = viewText{
			Type: was.Type, Counts: was.Counts, Indexed: Axis{Stride: int(bit(v.indexed()))},
			Place: fmt.Sprint(len(sizes)), Offset: fmt.Sprintf("offset_at(%d, i)", len(sizes)),
		}
		sizes = append(sizes, uint64(bit(p.whole(v, pack))), uint64(v.Indexed.Size), uint64(v.Indexed.Stride), uint64(v.Offset))
		axes[len(axes)-1].Size = 0
		for _, a := range append(axes, make([]Axis, max(usualAxes-len(axes), 0))...) {
			sizes = append(sizes, uint64(a.Size), uint64(a.Stride))
		}
	}
	for _, s := range text.Passes {
		for i := range s.Results {
			if s.Results[i].Put != "" {
				s.Results[i].Put = "put_at"
			}
		}
		for i := range s.Nodes {
			node := &s.Nodes[i]
			switch n := p.Nodes[node.ID]; {
			case n.Op == Fetch:
				node.Raw = fmt.Sprintf("fetch_at(o.v%d, at.template read<N>(o.v%[1]d), n%d)", n.Input, n.Args[0])
			case n.Op == Const && !n.Type.IsComplex():
				form, bits := givenConstant(n)
				node.Value, sizes = fmt.Sprintf(form, len(sizes)), append(sizes, bits)
			}
		}
	}
	return sizes
}

// givenConstant returns a constant's bits, and a format that reads them from a place in SIZES.
func givenConstant(n Node) (form string, bits uint64) {
	switch {
	case n.Type == executor.F64:
		return "__longlong_as_double(i64(SIZES[%d]))", math.Float64bits(n.Value)
	case n.Type.IsFloat(), n.Type.IsFloat8():
		return "__uint_as_float(u32(SIZES[%d]))", uint64(math.Float32bits(float32(n.Value)))
	}
	return string(heldType(n.Type)) + "(SIZES[%d])", constant(n)[0]
}

func (p *Program) anySizeKernel(function, templateName string, l layout, text any, files ...string) (Kernel, bool) {
	bodies, err := p.bodies(templateName, l, text, append([]string{"access.h", "anysize.h"}, files...)...)
	only := launch(function, l.blocks, l.threads)
	only.Params = launcher.First(len(p.Inputs)+len(p.Outputs), launcher.Operand)
	return launcher.AnySize(strings.TrimSuffix(templateName, ".tmpl"), l.constants, bodies, []Launch{only}), err == nil
}

func (s Scan) renderAnySize() (Kernel, bool) {
	const longestLine, items = 1 << 22, 8
	t, jobs := teams{lanes: 32, stride: 1, blocks: 1, slices: 1}, s.Outer*s.Inner
	constants := joined(t.constants(), csource.Constants{
		"T": storedType(s.Type), "Index": csource.Index(jobs * s.Length), "ITEMS": items, "EXCLUSIVE": s.Exclusive, "REVERSE": s.Reverse,
		"JOBS": launcher.Size(jobs), "LENGTH": launcher.Size(s.Length), "SPAN": launcher.Size(s.Length), "INNER": launcher.Size(s.Inner),
	})
	only := launch("scan", ceilDiv(jobs, teamThreads/t.lanes), teamThreads)
	only.Params = launcher.First(2, launcher.Operand)
	bodies := slices.Insert(sourcesOf("totals.h", "team.h", "scan.cu"), 2, totalAlias(s.Op))
	return launcher.AnySize("scan", constants, bodies, []Launch{only}), s.Length <= longestLine
}
