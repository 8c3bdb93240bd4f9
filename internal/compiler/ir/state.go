package ir

import (
	"slices"

	"github.com/streamexec/streamexec/dnn"
	"github.com/streamexec/streamexec/internal/base/errs"
)

// State says what a run does to variables once all nodes have run.
//
// To a pass, a variable is an input, and whatever an update needs is an output. State refers to both by name, so it
// stays true however the nodes are rewritten.
type State struct {
	Assignments []Assignment
	Optimizers  []Optimizer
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
	// LearningRate and GradientScale name outputs, and Steps a variable.
	LearningRate, GradientScale, Steps string
	Parameters                         []Parameter
}

// Parameter names the tensors of a dnn.Parameter. Gradient is an output, and the others are variables.
type Parameter struct {
	Value, Gradient, Moment, SecondMoment, Half string
	NoDecay                                     bool
}

// State returns the graph's updates, which only its builder may change.
func (g *Graph) State() *State { return &g.state }

func (s State) clone() State {
	return State{slices.Clone(s.Assignments), slices.Clone(s.Optimizers), slices.Clone(s.Outputs), s.Draws}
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
