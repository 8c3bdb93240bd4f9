package compiler

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/streamexec/streamexec/executor"
	"github.com/streamexec/streamexec/executor/driver"
	"github.com/streamexec/streamexec/internal/base/errs"
	"github.com/streamexec/streamexec/internal/compiler/ir"
)

// Range is program.Range.
type Range struct{ Low, High int }

func (r Range) String() string {
	if r.High == 0 {
		return fmt.Sprintf("%d or more", r.Low)
	}
	return fmt.Sprintf("%d..%d", r.Low, r.High)
}

// Holds reports whether a size is in the range.
func (r Range) Holds(size int) bool { return size >= r.Low && (r.High == 0 || size <= r.High) }

// Nearest returns the size in the range that is closest to another.
func (r Range) Nearest(size int) int {
	if size = max(size, r.Low); !r.Holds(size) {
		return r.High
	}
	return size
}

// Ranges holds the sizes that named dimensions may have.
type Ranges map[string]Range

// Validate also checks the sizes that some of the dimensions start with.
func (all Ranges) Validate(first map[string]int) error {
	for _, name := range slices.Sorted(maps.Keys(all)) {
		r := all[name]
		if r.Low < 0 || !r.Holds(r.Low) {
			return errs.Invalid("dimension %q has the range %d..%d, which holds no size", name, r.Low, r.High)
		}
		if size, ok := first[name]; ok {
			if err := all.Check(name, size, "Dims"); err != nil {
				return err
			}
		}
	}
	return nil
}

// Check fails if a size is outside its dimension's range.
func (all Ranges) Check(name string, size int, where string) error {
	if r := all[name]; !r.Holds(size) {
		return errs.Invalid("dimension %q is %d in %s, but its range is %v", name, size, where, r)
	}
	return nil
}

// Ranged is a graph that runs at any size of some of its named dimensions.
type Ranged struct {
	*Family
	graph  *ir.Graph
	ranges Ranges
	// first has the sizes of the first program, and of the dimensions that never change.
	first map[string]int
	// inputs are the caller's, with the name of each axis that changes.
	inputs []rangedPort
	// Inputs, Outputs and Report are those of the first program.
	Inputs, Outputs []Port
	Report          Report
}

type rangedPort struct {
	name string
	axes []string
}

// CompileRanged compiles the graph at its first sizes. It keeps a copy of g, which shares the constants' data.
func CompileRanged(ctx context.Context, dev *executor.Device, g *ir.Graph, opts Options) (r *Ranged, err error) {
	r = &Ranged{ranges: maps.Clone(opts.Ranges), first: map[string]int{}}
	maps.Copy(r.first, opts.Dims)
	if r.graph, err = g.Clone(ctx); err != nil {
		return nil, err
	}
	if err := r.adopt(); err != nil {
		return nil, err
	}
	if r.Family, err = NewFamily(dev, opts); err != nil {
		return nil, err
	}
	err = r.at(ctx, r.first, func(p *Program) error {
		r.Inputs, r.Outputs, r.Report = p.Inputs, p.Outputs, p.Report
		return nil
	})
	if err == nil {
		r.CutStencils(ctx, slices.Collect(maps.Keys(r.ranges)), r.bind)
	}
	if err == nil && Compiles(dev) {
		err = r.compileForms(ctx)
	}
	if err != nil {
		return nil, errors.Join(err, r.Close())
	}
	return r, nil
}

// bind leaves the dimensions that it is not given at their first sizes.
func (r *Ranged) bind(ctx context.Context, changed map[string]int) (*ir.Graph, error) {
	sizes := maps.Clone(r.first)
	maps.Copy(sizes, changed)
	return r.graph.Bind(ctx, sizes)
}

// adopt finds the axes that give each dimension its size.
func (r *Ranged) adopt() error {
	given := map[string]bool{}
	for _, n := range r.graph.Inputs() {
		if input := n.Op.(ir.Input); !input.Variable {
			r.inputs = append(r.inputs, rangedPort{input.Name, r.graph.AxisNames(n)})
			for _, name := range r.graph.AxisNames(n) {
				given[name] = true
			}
		}
	}
	for _, name := range slices.Sorted(maps.Keys(r.ranges)) {
		declared, ok := r.graph.DeclaredSize(name)
		if !ok {
			return errs.Invalid("the graph has no dimension named %q", name)
		}
		if !given[name] {
			return errs.Invalid("dimension %q has a range, but is the size of no input's axis, so no run could give it one", name)
		}
		if err := r.graph.CheckResizable(name); err != nil {
			return err
		}
		if _, ok := r.first[name]; !ok {
			r.first[name] = r.ranges[name].Nearest(declared)
		}
	}
	return r.ranges.Validate(r.first)
}

// For calls use with the program that suits some inputs, or else with the first, which says what is wrong with them.
func (r *Ranged) For(ctx context.Context, inputs []*executor.Tensor, use func(*Program) error) error {
	sizes, sources := maps.Clone(r.first), map[string]string{}
	for i, t := range inputs[:min(len(inputs), len(r.inputs))] {
		port := r.inputs[i]
		if t == nil || t.Shape().Rank() != len(port.axes) {
			continue
		}
		for axis, name := range port.axes {
			size := t.Shape().Dims[axis]
			if _, ranged := r.ranges[name]; !ranged {
				continue
			}
			if source, bound := sources[name]; bound && sizes[name] != size {
				return errs.Invalid("dimension %q is %d in input %q, but %d in input %q", name, size, port.name, sizes[name], source)
			}
			if err := r.ranges.Check(name, size, fmt.Sprintf("input %q", port.name)); err != nil {
				return err
			}
			sizes[name], sources[name] = size, port.name
		}
	}
	return r.at(ctx, sizes, use)
}

func (r *Ranged) at(ctx context.Context, sizes map[string]int, use func(*Program) error) error {
	var each []string
	for _, name := range slices.Sorted(maps.Keys(r.ranges)) {
		each = append(each, fmt.Sprintf("%q = %d", name, sizes[name]))
	}
	key := strings.Join(each, ", ")
	bind := func(ctx context.Context) (*ir.Graph, error) { return r.bind(ctx, sizes) }
	return errs.In("with "+key, r.With(ctx, key, bind, use))
}

// Forms returns sizes at which a graph's kernels take each of their usual forms. An axis of size 1 needs no
// broadcast, transpose or reduction, so it gives other kernels than all larger ones do. The sizes are near to given ones.
func Forms(sizes map[string]int, ranges Ranges) (forms []map[string]int) {
	const mostNames = 3
	names := slices.Sorted(maps.Keys(sizes))
	for ones := range 1 << min(len(names), mostNames) {
		form := map[string]int{}
		for i, name := range names {
			if form[name] = max(sizes[name], 2); ones>>min(i, mostNames-1)&1 == 1 {
				form[name] = 1
			}
			form[name] = ranges[name].Nearest(form[name])
		}
		forms = append(forms, form)
	}
	return forms
}

// Compiles reports whether a device's kernels come from a compiler.
func Compiles(dev *executor.Device) bool {
	_, ok := dev.Driver().(driver.Compiler)
	return ok
}

// compileForms spares later runs the compiler. A graph need not be valid at all those sizes.
func (r *Ranged) compileForms(ctx context.Context) error {
	changing := maps.Clone(r.first)
	maps.DeleteFunc(changing, func(name string, _ int) bool { _, ok := r.ranges[name]; return !ok })
	for _, form := range Forms(changing, r.ranges) {
		// With a key of its own, the first program's form too is compiled as its stencil has it. A run will say what is wrong.
		_ = r.With(ctx, fmt.Sprint("the form ", form), func(ctx context.Context) (*ir.Graph, error) { return r.bind(ctx, form) }, nil)
	}
	return ctx.Err()
}
