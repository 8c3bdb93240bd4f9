// Package rnn composes recurrent layers, for every platform, from matrix products and elementwise programs.
//
// Both directions of a layer run together, as a batch of two. Everything between the operands is therefore kept in step
// order, in which a reversed direction has its last time first.
package rnn

import (
	"context"

	"github.com/streamexec/streamexec/blas/blasdriver"
	"github.com/streamexec/streamexec/executor"
	"github.com/streamexec/streamexec/executor/driver"
	"github.com/streamexec/streamexec/internal/kernel/gpu"
)

// Problem is a checked layer, whose sizes are all positive. Package dnn documents its fields and operands.
type Problem struct {
	Backward                     bool
	DType                        executor.DType
	Steps, Batch, Inputs, Hidden int
	GRU, ResetFirst, ONNXOrder   bool
	Reverse, Bidirectional       bool
	BatchFirst                   bool
	Bias, Peepholes              bool
	Initial, Final               bool
	Lengths, Training, AllowTF32 bool
}

// The operands of the forward pass, and then those that the backward pass adds.
const (
	opX = iota
	opW
	opR
	opBias
	opPeepholes
	opH0
	opC0
	opLengths
	opY
	opH
	opC
	opReserve

	opDY
	opDH
	opDC
	opDX
	opDW
	opDR
	opDBias
	opDPeepholes
	opDH0
	opDC0

	workspace = -1
)

// Directions is 1 or 2.
func (p Problem) Directions() int {
	if p.Bidirectional {
		return 2
	}
	return 1
}

// Gates is the number of blocks of rows in the weights.
func (p Problem) Gates() int {
	if p.GRU {
		return 3
	}
	return 4
}

// ReserveSize is the number of bytes that the forward pass leaves for the backward pass.
func (p Problem) ReserveSize() int { return newLayer(p).saved.size }

// Candidates offers the layer on the platform's own matrix products, and on the portable ones.
func Candidates(dev *executor.Device, p Problem) (candidates []driver.Candidate) {
	offer := func(name string, products func(blasdriver.GEMM) []driver.Candidate) {
		candidates = append(candidates, driver.Candidate{
			Name: "composed/" + name,
			Build: func(ctx context.Context, load driver.Loader) (driver.Operation, error) {
				l := newLayer(p)
				s := l.schedule()
				return s.build(builder{ctx, dev.Driver(), load, products}, l.temporary.size)
			},
		})
	}
	if provider, ok := dev.Driver().(blasdriver.GEMMProvider); ok {
		offer("library", provider.GEMM)
	}
	if _, ok := dev.Driver().(driver.Compiler); ok {
		offer("portable", func(g blasdriver.GEMM) []driver.Candidate { return gpu.GEMM(dev.Description(), g) })
	}
	return candidates
}
