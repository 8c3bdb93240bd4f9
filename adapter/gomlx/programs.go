package gomlx

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"sync"

	"github.com/gomlx/compute/shapes"

	"github.com/streamexec/streamexec/executor"
	"github.com/streamexec/streamexec/internal/base/errs"
	"github.com/streamexec/streamexec/internal/compiler"
	"github.com/streamexec/streamexec/internal/compiler/ir"
)

// programs is all that is compiled for one computation: for each step and device, a program for each set of sizes.
type programs struct {
	options compiler.Options
	// plans does not change after [builder.Compile].
	plans map[*function]*plan
	// fixed has the parameters that are constants, in a [fixing], and general the programs in which they are not.
	fixed   frame
	general *programs

	mu sync.Mutex
	// families is nil once it is closed.
	families map[placedStep]*family
}

// family cuts its stencils once it meets a second variant, which many that are declared dynamic never do.
type family struct {
	*compiler.Family
	firstKey string
	cut      sync.Once
}

type placedStep struct {
	*step
	on *device
}

// variant is what decides a step's graph.
type variant struct {
	*step
	// shapes has those of the dynamic inputs.
	shapes  map[*value]executor.Shape
	numbers map[*value]int
	// donated is the part of [step.patched] whose inputs may be overwritten.
	donated map[int]int
	// fixed has the inputs that the graph holds, and does not take.
	fixed frame
}

func newPrograms(b *backend) *programs {
	return &programs{options: compiler.OptionsOf(b.options), plans: map[*function]*plan{}, families: map[placedStep]*family{}}
}

// another returns an empty set for the same plans.
func (p *programs) another() *programs {
	return &programs{options: p.options, plans: p.plans, fixed: frame{}, general: p, families: map[placedStep]*family{}}
}

// prepare compiles a step if its shapes are static.
func (p *programs) prepare(first *step, on *device) error {
	if !first.static() {
		return nil
	}
	v := variant{step: first}
	return on.collecting(func() error { return p.with(context.Background(), v, on, func(*compiler.Program) error { return nil }) })
}

// static reports whether a step is a graph whose sizes never change.
func (s *step) static() bool {
	return s.steered == nil && len(s.numbers) == 0 && !slices.ContainsFunc(shapesOf(s.inputs), shapes.Shape.IsDynamic)
}

// with calls use with the program for a variant, which it compiles if it must.
func (p *programs) with(ctx context.Context, v variant, on *device, use func(*compiler.Program) error) error {
	v.fixed = p.fixed
	key := v.key()
	f, err := p.family(placedStep{v.step, on}, key)
	if err != nil {
		return err
	}
	if key != f.firstKey && len(v.shapes) > 0 && len(v.numbers) == 0 {
		f.cut.Do(func() { f.CutStencils(ctx, v.axisNames(), v.graphAt) })
	}
	return declined(f.With(ctx, key, v.graph, use))
}

func (p *programs) family(s placedStep, key string) (*family, error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.families == nil {
		return nil, errs.Of(executor.ErrClosed, "the executable is finalized")
	}
	if p.families[s] == nil {
		made, err := compiler.NewFamily(s.on.dev, p.options)
		if err != nil {
			return nil, err
		}
		made.Patient, p.families[s] = s.static(), &family{Family: made, firstKey: key}
	}
	return p.families[s], nil
}

func (p *programs) closed() bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.families == nil
}

func (p *programs) close() (err error) {
	p.mu.Lock()
	families := p.families
	p.families = nil
	p.mu.Unlock()
	for _, f := range families {
		err = errors.Join(err, f.Close())
	}
	return err
}

func (v variant) key() string {
	var key []byte
	for _, input := range v.inputs {
		if shape, ok := v.shapes[input]; ok {
			key = fmt.Append(key, shape.Dims)
		}
	}
	for _, number := range v.step.numbers {
		key = fmt.Append(key, v.numbers[number], ",")
	}
	for _, output := range slices.Sorted(maps.Keys(v.donated)) {
		key = strconv.AppendInt(append(key, '+'), int64(output), 10)
	}
	return string(key)
}

// axisNames lists those of the inputs' dynamic axes.
func (v variant) axisNames() (names []string) {
	for input := range v.shapes {
		for axis, size := range input.shape.Dimensions {
			if name := input.shape.AxisName(axis); size == shapes.DynamicDim && !slices.Contains(names, name) {
				names = append(names, name)
			}
		}
	}
	return names
}

// graphAt is graph with other sizes for the dynamic axes.
func (v variant) graphAt(ctx context.Context, sizes map[string]int) (*ir.Graph, error) {
	v.shapes = maps.Clone(v.shapes)
	for input, shape := range v.shapes {
		dims := slices.Clone(input.shape.Dimensions)
		for axis, size := range dims {
			if size == shapes.DynamicDim {
				dims[axis] = sizes[input.shape.AxisName(axis)]
			}
		}
		v.shapes[input] = shape.DType.Shape(dims...)
	}
	return v.graph(ctx)
}

// graph names inputs and outputs by their places.
func (v variant) graph(context.Context) (*ir.Graph, error) {
	tr := newTranslation()
	tr.numbers = v.numbers
	g := (*ir.Graph)(tr.g.Graph)
	err := attempt("translate", func() {
		for i, input := range v.inputs {
			if t := v.fixed[input]; t != nil {
				tr.nodes[input] = tr.g.apply(ir.Resident{Tensor: t})[0]
			} else if shape, ok := v.shapes[input]; ok {
				tr.nodes[input] = tr.g.Input(strconv.Itoa(i), shape)
			} else {
				tr.nodes[input] = tr.g.Input(strconv.Itoa(i), must(storedShape(input.shape)))
			}
		}
		tr.translate(v.operations)
		for i, output := range v.outputs {
			tr.g.Output(strconv.Itoa(i), tr.nodes[output])
		}
		for _, i := range slices.Sorted(maps.Keys(v.donated)) {
			g.State().Donations = append(g.State().Donations, ir.Assignment{Variable: strconv.Itoa(v.donated[i]), Output: strconv.Itoa(i)})
		}
		tr.g.sound()
	})
	return g, err
}
