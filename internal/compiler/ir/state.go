package ir

import (
	"maps"
	"slices"

	"github.com/streamexec/streamexec/dnn"
	"github.com/streamexec/streamexec/executor"
	"github.com/streamexec/streamexec/internal/base/errs"
)

// State says what a run does to variables once all nodes have run.
//
// To a pass, a variable is an input, and whatever an update needs is an output. State refers to both by name, so it
// stays true however the nodes are rewritten.
type State struct {
	Assignments []Assignment
	Optimizers  []Optimizer
	// Donations each name an input that is no variable, and an output that a run may leave in its memory.
	Donations []Assignment
	// Outputs names those that exist only for the updates.
	Outputs []string
	// Draws counts the random nodes that have been added.
	Draws int
}

// Assignment copies an output to a variable.
type Assignment struct{ Variable, Output string }

// Optimizer is one launch of a dnn.Optimizer. A name that is not needed is empty.
type Optimizer struct {
	// One of these is set, without its Parameters.
	SGD   *dnn.SGDConfig
	AdamW *dnn.AdamWConfig
	// LearningRate, GradientScale and Skip name outputs, and Steps a variable.
	LearningRate, GradientScale, Skip, Steps string
	Parameters                               []Parameter
}

// Parameter names the tensors of a dnn.Parameter. Gradient is an output, and the others are variables.
type Parameter struct {
	Value, Gradient, Moment, SecondMoment, Half string
	NoDecay                                     bool
}

// These follow a parameter's name in those of the variables that an optimiser declares.
const (
	MomentSuffix       = "/moment"
	SecondMomentSuffix = "/second_moment"
	StepsSuffix        = "/steps"
)

// Resolve returns a copy of a caller's variables in which each count of steps has the name that this graph gives it.
// A count belongs to all the parameters of its launch, so the caller may hold it under the name of any of them.
func (s *State) Resolve(given map[string]*executor.Tensor) map[string]*executor.Tensor {
	resolved := map[string]*executor.Tensor{}
	maps.Copy(resolved, given)
	for _, o := range s.Optimizers {
		for _, p := range o.Parameters {
			if o.Steps != "" && resolved[o.Steps] == nil {
				resolved[o.Steps] = given[p.Value+StepsSuffix]
			}
		}
	}
	return resolved
}

// State returns the graph's updates, which only its builder may change.
func (g *Graph) State() *State { return &g.state }

func (s State) clone() State {
	return State{slices.Clone(s.Assignments), slices.Clone(s.Optimizers), slices.Clone(s.Donations), slices.Clone(s.Outputs), s.Draws}
}

// Stage makes a value an output for the updates alone, and returns its name.
func (g *Graph) Stage(role, variable string, v Value) string {
	name := role + " of " + variable
	g.Claim("output", name)
	g.AddOutput(name, v)
	g.state.Outputs = append(g.state.Outputs, name)
	return name
}

// ClaimUpdate returns the name of the variable that v is, and fails if it is none or already has an update.
func (g *Graph) ClaimUpdate(v Value) string {
	if err := g.check(v); err != nil {
		g.Fail(nil, errs.Invalid("the variable to update %v", err))
		return ""
	}
	input, _ := v.Node.Op.(Input)
	switch key := [2]string{"update", input.Name}; {
	case !input.Variable:
		g.Fail(v.Node, errs.Invalid("it is not a variable, so it cannot be updated"))
	case g.ports[key]:
		g.Fail(nil, errs.Invalid("variable %q is updated twice", input.Name))
	default:
		g.Claim(key[0], key[1])
	}
	return input.Name
}
