package expr

import (
	"embed"
	"math"
	"math/bits"
	"sync"
	"text/template"

	"github.com/streamexec/streamexec/executor"
	"github.com/streamexec/streamexec/executor/driver"
	"github.com/streamexec/streamexec/internal/base/errs"
	"github.com/streamexec/streamexec/internal/kernel/launcher"
)

// Primitive is a *[Program], a [Bundle], a [Scan], a [TopK], a [Scatter] or a [Suppress]. Its operands are its inputs
// and then its outputs. Each gives the same bits whenever it runs in the same way.
type Primitive interface {
	Validate() error
	// Shapes returns those of the operands.
	Shapes() (inputs, outputs []executor.Shape)
	// InPlace reports whether an output may be the very memory of an input. Otherwise it must overlap nothing.
	InPlace(output, input int) bool
	// Idle reports whether there is nothing to write.
	Idle() bool

	// These are for a primitive that is valid and not idle.
	evaluator() func(operands [][]byte)
	render() ([]Kernel, error)
}

// Shapes implements [Primitive].
func (p *Program) Shapes() (inputs, outputs []executor.Shape) {
	for _, v := range p.Inputs {
		inputs = append(inputs, v.Shape)
	}
	for _, o := range p.Outputs {
		outputs = append(outputs, o.Shape)
	}
	return inputs, outputs
}

// InPlace implements [Primitive]. A reduction may read its inputs more than once, so it allows nothing.
func (p *Program) InPlace(output, input int) bool {
	return p.Reduced == nil && p.Inputs[input].Coincides(p.Outputs[output].View)
}

// Idle implements [Primitive].
func (p *Program) Idle() bool { return p.Points() == 0 }

// Evaluator runs a primitive on the host's processors. It is safe for concurrent use.
type Evaluator struct {
	shapes []executor.Shape
	run    func(operands [][]byte)
}

// NewEvaluator validates and prepares a primitive, which the caller may change afterwards.
func NewEvaluator(p Primitive) (*Evaluator, error) {
	if err := p.Validate(); err != nil {
		return nil, err
	}
	e := &Evaluator{run: func([][]byte) {}}
	inputs, outputs := p.Shapes()
	for _, shape := range append(inputs, outputs...) {
		e.shapes = append(e.shapes, shape.DType.Shape(shape.Dims...))
	}
	if !p.Idle() {
		e.run = p.evaluator()
	}
	return e, nil
}

// Run computes the outputs. Each operand is the bytes of its whole shape.
func (e *Evaluator) Run(operands ...[]byte) error {
	if len(operands) != len(e.shapes) {
		return errs.Invalid("expression has %d operands, but %d were given", len(e.shapes), len(operands))
	}
	for i, shape := range e.shapes {
		if len(operands[i]) != shape.Size() {
			return errs.Invalid("operand %d has %d bytes, but %v needs %d", i, len(operands[i]), shape, shape.Size())
		}
	}
	e.run(operands)
	return nil
}

// Kernel is one way to run a primitive on a GPU of either vendor.
type Kernel = launcher.Kernel

// Launch is one call of a function of a kernel's source. The function takes a pointer to each operand, aligned to 16
// bytes, then one to the workspace if there is any, and then Args.
type Launch = launcher.Launch

func launch(function string, blocks, threads int, args ...uint64) Launch {
	return Launch{Function: function, Dims: driver.LaunchDims{Grid: driver.Dim3{X: blocks}, Block: driver.Dim3{X: threads}}, Args: args}
}

// Render returns the kernels for a primitive, likeliest first: none if it is idle, and more than one, fall-backs aside,
// only where the work is large enough to repay timing them.
func Render(p Primitive) ([]Kernel, error) {
	if err := p.Validate(); err != nil || p.Idle() {
		return nil, err
	}
	kernels, err := p.render()
	for _, k := range kernels {
		params := paramsOf(p, k)
		for i, l := range k.Launches {
			if k.Workspace > 0 || len(l.Args) > 0 {
				k.Launches[i].Params = params
			}
			if l.Dims.Grid.X > math.MaxInt32 {
				return nil, errs.Unsupported("the work needs %d blocks, which is more than a grid has", l.Dims.Grid.X)
			}
		}
	}
	return kernels, err
}

func paramsOf(p Primitive, k Kernel) []launcher.Param {
	inputs, outputs := p.Shapes()
	params := launcher.First(len(inputs)+len(outputs), launcher.Operand)
	if k.Workspace > 0 {
		params = append(params, launcher.Param{Kind: launcher.Workspace})
	}
	return params
}

var (
	//go:embed source
	sources embed.FS

	parsed  *template.Template
	parsing sync.Once
)

// templates parses them on first use, so that a program which renders none does not link their package.
func templates() *template.Template {
	parsing.Do(func() { parsed = template.Must(template.ParseFS(sources, "source/*.tmpl")) })
	return parsed
}

// sourcesRead spares each kernel its own copies of the embedded files.
var sourcesRead sync.Map

// sourceOf returns an embedded file. One that is missing fails the compilation.
func sourceOf(file string) string {
	if text, ok := sourcesRead.Load(file); ok {
		return text.(string)
	}
	text, err := sources.ReadFile("source/" + file)
	if err != nil {
		return "#error " + err.Error()
	}
	kept, _ := sourcesRead.LoadOrStore(file, string(text))
	return kept.(string)
}

// sourcesOf returns functions.h, which every kernel has, and then the named files.
func sourcesOf(files ...string) []string {
	texts := []string{sourceOf("functions.h")}
	for _, file := range files {
		texts = append(texts, sourceOf(file))
	}
	return texts
}

// count returns 0 to n-1.
func count(n int) []int {
	list := make([]int, n)
	for i := range list {
		list[i] = i
	}
	return list
}

// ceilPow2 rounds a positive number up to a power of two.
func ceilPow2(n int) int { return 1 << bits.Len(uint(n-1)) }

func roundUp(n, unit int) int { return ceilDiv(n, unit) * unit }
