package graph

import (
	"slices"

	"github.com/streamexec/streamexec/dnn"
	"github.com/streamexec/streamexec/executor"
	"github.com/streamexec/streamexec/internal/base/errs"
	"github.com/streamexec/streamexec/internal/compiler/ir"
)

// Variable declares a tensor that lasts from run to run. The caller owns it, and gives it to program.Compile under its
// name, which is unique among the variables and inputs.
//
// Every read of a variable in a run sees its value from before the run. A graph may update each variable once.
func (g *Graph) Variable(name string, shape executor.Shape) Value {
	g.ir().Claim("input", name)
	return g.add(ir.Input{Name: name, Shape: clone(shape), Variable: true}).Named(name)
}

// Assign makes each run end by storing a value in a variable of the same shape.
//
// If the value is the result of scatters into that same variable, a run writes only the parts that they name. That
// needs the older values to be no outputs, and no node to read one together with what follows from a newer.
func (g *Graph) Assign(variable, value Value) {
	name := g.ir().ClaimUpdate(variable.v)
	output := g.ir().Stage("the new value", name, value.v)
	g.require(value.shape().Equal(variable.shape()), "variable %q is %v, but is assigned %v", name, variable.shape(), value.shape())
	state := g.ir().State()
	state.Assignments = append(state.Assignments, ir.Assignment{Variable: name, Output: output})
}

// Parameter is a variable that an optimiser updates.
type Parameter struct {
	// Variable is F32. Gradient has its dimensions, and is F16, BF16 or F32.
	Variable, Gradient Value
	// Half, if it is set, is an F16 or BF16 variable that receives the new value too, for the next run to compute with.
	Half Value
	// NoDecay exempts the parameter from weight decay, as is usual for a bias or a norm's scale.
	NoDecay bool
}

// SGDOptions are the settings of [dnn.SGDConfig], which has the formula.
type SGDOptions struct {
	Momentum, WeightDecay float64
	Nesterov              bool
	// GradientScale, if it is set, is an F32 scalar that multiplies every gradient first, to undo a loss scale or to clip.
	GradientScale Value
	// Skip, if it is set, is a Bool scalar. A run in which it is true leaves the parameters and their moments as they were.
	Skip Value
}

// SGD makes each run end with a step of stochastic gradient descent, at a rate that is an F32 scalar.
// With Momentum, it declares the variable NAME/moment for each parameter, which should start as zeros.
func (g *Graph) SGD(rate Value, parameters []Parameter, opts SGDOptions) {
	config := &dnn.SGDConfig{Momentum: opts.Momentum, WeightDecay: opts.WeightDecay, Nesterov: opts.Nesterov}
	g.optimize(ir.Optimizer{SGD: config}, rate, opts.GradientScale, opts.Skip, parameters)
}

// AdamWOptions are the settings of [dnn.AdamWConfig], which has the formula.
type AdamWOptions struct {
	// Where they are 0, these are 0.9, 0.999 and 1e-8.
	Beta1, Beta2, Epsilon float64
	WeightDecay           float64
	// GradientScale and Skip are as in [SGDOptions]. A step that is skipped is not counted.
	GradientScale, Skip Value
}

// AdamW is [Graph.SGD] for Adam with decoupled weight decay. It declares NAME/moment and NAME/second_moment for each
// parameter, and the I64 count NAME/steps for the first with each pair of types for Gradient and Half.
// All should start as zeros. A count that the caller holds under the name of another of those parameters serves as
// well, so their order does not matter.
func (g *Graph) AdamW(rate Value, parameters []Parameter, opts AdamWOptions) {
	config := &dnn.AdamWConfig{Beta1: opts.Beta1, Beta2: opts.Beta2, Epsilon: opts.Epsilon, WeightDecay: opts.WeightDecay}
	g.optimize(ir.Optimizer{AdamW: config}, rate, opts.GradientScale, opts.Skip, parameters)
}

// optimize adds a launch for each pair of types, since one launch takes one type of gradient and one of half copy.
func (g *Graph) optimize(common ir.Optimizer, rate, scale, skip Value, parameters []Parameter) {
	g.require(len(parameters) > 0, "an optimiser needs parameters")
	var launches []ir.Optimizer
	var types [][2]executor.DType
	for _, p := range parameters {
		named := g.parameter(common, p)
		pair := [2]executor.DType{p.Gradient.shape().DType, p.Half.shape().DType}
		if len(launches) == 0 {
			common.LearningRate = g.stageScalar("the learning rate", named.Value, executor.F32, rate)
			if scale != (Value{}) {
				common.GradientScale = g.stageScalar("the gradient scale", named.Value, executor.F32, scale)
			}
			if skip != (Value{}) {
				common.Skip = g.stageScalar("the flag Skip", named.Value, executor.Bool, skip)
			}
		}
		if !slices.Contains(types, pair) {
			if common.AdamW != nil {
				common.Steps = g.slot(named.Value+ir.StepsSuffix, executor.I64.Shape())
			}
			types, launches = append(types, pair), append(launches, common)
		}
		launch := &launches[slices.Index(types, pair)]
		launch.Parameters = append(launch.Parameters, named)
	}
	state := g.ir().State()
	state.Optimizers = append(state.Optimizers, launches...)
}

// parameter checks a parameter and declares its moments.
func (g *Graph) parameter(o ir.Optimizer, p Parameter) ir.Parameter {
	name, shape, gradient := g.ir().ClaimUpdate(p.Variable.v), p.Variable.shape(), p.Gradient.shape()
	named := ir.Parameter{Value: name, Gradient: g.ir().Stage("the gradient", name, p.Gradient.v), NoDecay: p.NoDecay}
	fits := func(s executor.Shape) bool {
		return (s.DType == executor.F16 || s.DType == executor.BF16) && slices.Equal(s.Dims, shape.Dims)
	}
	g.require(shape.DType == executor.F32, "parameter %q is %v, but must be f32: give a half type as its Half", name, shape)
	g.require(gradient.Equal(shape) || fits(gradient), "the gradient of %q is %v, but must be %v, or that in f16 or bf16", name, gradient, shape)
	if p.Half != (Value{}) {
		named.Half = g.ir().ClaimUpdate(p.Half.v)
		g.require(fits(p.Half.shape()), "the half copy of %q is %v, but must be f16 or bf16, and %v", name, p.Half.shape(), shape.Dims)
	}
	if g.Err() != nil {
		return named
	}
	declared := p.Variable.v.Node.Op.(ir.Input).Shape // with any named dimensions
	if o.AdamW != nil || o.SGD.Momentum != 0 {
		named.Moment = g.slot(name+ir.MomentSuffix, declared)
	}
	if o.AdamW != nil {
		named.SecondMoment = g.slot(name+ir.SecondMomentSuffix, declared)
	}
	return named
}

// slot declares a variable that belongs to an optimiser.
func (g *Graph) slot(name string, shape executor.Shape) string {
	return g.ir().ClaimUpdate(g.Variable(name, shape).v)
}

func (g *Graph) stageScalar(role, parameter string, t executor.DType, v Value) string {
	name, shape := g.ir().Stage(role, parameter, v.v), v.shape()
	g.require(shape.DType == t && shape.Len() == 1, "%s is %v, but must be one %v", role, shape, t)
	return name
}

func (g *Graph) require(ok bool, format string, args ...any) {
	if !ok {
		g.ir().Fail(nil, errs.Invalid(format, args...))
	}
}
