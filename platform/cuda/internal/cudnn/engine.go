package cudnn

import (
	"cmp"
	"fmt"
	"iter"
	"slices"

	"github.com/streamexec/streamexec/dnn/dnndriver"
	"github.com/streamexec/streamexec/executor"
)

// engine is a choice of engine and knobs for an operation graph, with what cuDNN says of it.
type engine struct {
	index    int64
	knobs    []knob
	numerics []numericalNote
	// compiled is set if building it runs a compiler.
	compiled bool
}

type knob struct {
	typ   knobType
	value int64
}

// String gives all that is needed to configure the engine again, as in "eng5_k2=3".
func (e engine) String() string {
	name := fmt.Sprintf("eng%d", e.index)
	for _, k := range e.knobs {
		name += fmt.Sprintf("_k%d=%d", k.typ, k.value)
	}
	return name
}

// faithful reports whether the engine keeps to the problem's arithmetic.
func (e engine) faithful(p dnndriver.Conv) bool {
	if p.Activation == dnndriver.Tanh && (!e.compiled || p.DType == executor.F32) {
		return false // The precompiled engines take infinity to NaN, and the others' tanh lacks float32's accuracy.
	}
	const fewChannels = 32
	if e.index == fewChannels && (p.Bias || p.Residual) && p.Activation == dnndriver.Identity {
		return false // It turns -∞ into 0.
	}
	return !slices.ContainsFunc(e.numerics, func(note numericalNote) bool {
		switch note {
		case noteDownConverts, noteReducedPrecision:
			return true
		case noteFFT, noteWinograd:
			return true // A transform spreads NaN to outputs that never saw it, and turns infinity into NaN.
		case noteTensorCore:
			return p.DType == executor.F32 && !p.AllowTF32
		}
		return false
	})
}

// suggestions yields the engines that a heuristic proposes for a graph, likeliest first.
func (a *arena) suggestions(graph descriptor, mode heuristicsMode) iter.Seq[engine] {
	return func(yield func(engine) bool) {
		heuristics := a.make(kindHeuristics, refs(attrHeuristicsGraph, graph), with(attrHeuristicsMode, typeHeuristicsMode, mode))
		count := a.get(heuristics, refs(attrHeuristicsResults))
		if count == 0 {
			return
		}
		for _, config := range read(a, heuristics, attrHeuristicsResults, typeDescriptor, a.blanks(kindConfig, count)) {
			if e := a.describe(config); a.err != nil || !yield(e) {
				return
			}
		}
	}
}

func (a *arena) describe(config descriptor) engine {
	// These are how many kinds of each cuDNN has. No engine uses nearly all of them.
	const numericalNotes, behaviorNotes, knobTypes = 10, 4, 43
	d := a.blanks(kindEngine, 1)
	read(a, config, attrConfigEngine, typeDescriptor, d)
	e := engine{
		index:    readOne[int64](a, d[0], attrEngineIndex, typeInt64),
		numerics: read(a, d[0], attrEngineNumerics, typeNumericalNote, make([]numericalNote, numericalNotes)),
		compiled: slices.Contains(
			read(a, d[0], attrEngineBehavior, typeBehaviorNote, make([]behaviorNote, behaviorNotes)), noteRuntimeCompilation),
	}
	for _, k := range read(a, config, attrConfigKnobs, typeDescriptor, a.blanks(kindKnob, knobTypes)) {
		e.knobs = append(e.knobs, knob{readOne[knobType](a, k, attrKnobType, typeKnobType), readOne[int64](a, k, attrKnobValue, typeInt64)})
	}
	slices.SortFunc(e.knobs, func(x, y knob) int { return cmp.Compare(x.typ, y.typ) })
	return e
}

// configure is the reverse of describe.
func (a *arena) configure(graph descriptor, e engine) descriptor {
	d := a.make(kindEngine, refs(attrEngineGraph, graph), ints(attrEngineIndex, e.index))
	var knobs []descriptor
	for _, k := range e.knobs {
		knobs = append(knobs, a.make(kindKnob, with(attrKnobType, typeKnobType, k.typ), ints(attrKnobValue, k.value)))
	}
	return a.make(kindConfig, refs(attrConfigEngine, d), refs(attrConfigKnobs, knobs...))
}
