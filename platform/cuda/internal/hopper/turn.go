package hopper

import (
	_ "embed"
	"slices"

	"github.com/streamexec/streamexec/executor/driver"
	"github.com/streamexec/streamexec/internal/kernel/launcher"
)

//go:embed turn.cu
var turnBody string

// turnSide is the side of a block's square in turn.cu.
const turnSide = 64

// turned is a factor that turn.cu transposes into the workspace, or the zero value.
type turned struct{ rows, leading int }

// turnFactors has the product read copies of those factors whose terms are not adjacent, and reports whether it can.
func (p *product) turnFactors() bool {
	if p.transposedA {
		p.turnedA, p.leadingA, p.transposedA = turned{p.M, p.leadingA}, p.K, false
	}
	if p.transposedB {
		p.turnedB, p.leadingB, p.transposedB, p.constant = turned{p.N, p.leadingB}, p.K, false, false
	}
	return (p.turnedA.rows|p.turnedA.leading|p.turnedB.rows|p.turnedB.leading)%4 == 0
}

func (p product) turns() bool { return p.turnedA.rows+p.turnedB.rows > 0 }

// turnedBytes is the workspace that a factor takes. A's comes first.
func (p product) turnedBytes(f turned) int { return f.rows * p.K * p.DType.Size() }

func (p product) turning() launcher.Launch {
	squares := func(f turned) int { return ceilDiv(f.rows, turnSide) * ceilDiv(p.K, turnSide) }
	a, b := p.turnedA, p.turnedB
	return launcher.Launch{
		Function: "turn_factors", Options: launcher.Options{Programmatic: true},
		Dims:   driver.LaunchDims{Grid: driver.Dim3{X: squares(a) + squares(b)}, Block: driver.Dim3{X: turnSide * turnSide / 16}},
		Params: []launcher.Param{{At: placeA}, {At: placeB}, {Kind: launcher.Workspace}, {Kind: launcher.Workspace, At: p.turnedBytes(a)}},
		Args:   convert[uint64]([]int{a.rows, a.leading, b.rows, b.leading, p.K, squares(a)}),
	}
}

// operandsOf returns a call's operands, with the copies in place of the factors that are turned.
func (p product) operandsOf(call *driver.Call) []driver.Ptr {
	if !p.turns() {
		return call.Operands
	}
	operands := slices.Clone(call.Operands)
	if p.turnedA.rows > 0 {
		operands[placeA] = call.Workspace
	}
	if p.turnedB.rows > 0 {
		operands[placeB] = call.Workspace + driver.Ptr(p.turnedBytes(p.turnedA))
	}
	return operands
}
