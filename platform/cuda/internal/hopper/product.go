package hopper

import (
	"math"
	"slices"

	"github.com/streamexec/streamexec/blas/blasdriver"
	"github.com/streamexec/streamexec/dnn/dnndriver"
	"github.com/streamexec/streamexec/executor"
	"github.com/streamexec/streamexec/executor/driver"
	"github.com/streamexec/streamexec/internal/kernel/expr"
	"github.com/streamexec/streamexec/internal/kernel/joined"
)

const (
	// leastRows leaves fewer to the kernels that stream their weights.
	leastRows = 17
	// shortSum is the most steps at which tiled.cu, which keeps its weights in shared memory, is as fast as product.cu.
	shortSum = 3
	// productsOffered bounds the configurations of product.cu, each of which costs a compilation.
	productsOffered = 4
)

// product is a problem that product.cu may suit. A plain one is described as if it were quantised, with no scale.
type product struct {
	blasdriver.QuantizedGEMM
	units, shared                int
	leadingA, leadingB, leadingC int
	// A factor is transposed if its terms are not adjacent.
	transposedA, transposedB bool
	turnedA, turnedB         turned
	residual, constant       bool
	epilogue                 expr.Epilogue
	at                       productPlaces
}

// productPlaces has the places of those of a call's operands that differ among problems.
type productPlaces struct{ c, bias, residual, epilogue int }

// QuantizedGEMM offers kernels for a product whose factors both have eight bits, or whose A is a few rows of halves.
func QuantizedGEMM(desc driver.Description, q blasdriver.QuantizedGEMM) []driver.Candidate {
	l := quantizedLayer(q)
	return withStreamed(desc, l, products(desc, l, productsOffered))
}

func quantizedLayer(q blasdriver.QuantizedGEMM) joined.Layer {
	l := joined.Layer{Quantized: &q, Epilogue: expr.Plain()}
	if q.Relu {
		q.Relu, l.Epilogue = false, joined.Activated(blasdriver.Relu, executor.F32)
	}
	return l
}

// products offers the likeliest configurations of product.cu. The layer's own activation is left to its epilogue.
func products(desc driver.Description, l joined.Layer, most int) []driver.Candidate {
	p, ok := newProduct(desc, l)
	if !ok {
		return nil
	}
	return offer(p.likeliestTiles(most))
}

func newProduct(desc driver.Description, l joined.Layer) (p product, ok bool) {
	p = product{
		units: desc.ComputeUnits, shared: desc.SharedMemory, constant: l.Constant, epilogue: l.Epilogue,
		at: productPlaces{c: 2, bias: 3, residual: 4, epilogue: l.FirstOfEpilogue()},
	}
	switch {
	case l.GEMM != nil:
		ok = p.takeGEMM(*l.GEMM)
	case l.Quantized != nil:
		ok = p.takeQuantized(*l.Quantized)
	case l.Conv != nil:
		ok = p.takeConv(desc, *l.Conv)
	}
	if !ok || desc.Architecture != "sm_90" || l.Norm != nil || l.Epilogue.Nodes == nil {
		return p, false
	}
	if l.Epilogue.Gated {
		p.leadingC = p.columns()
	}
	// The copy engine wants rows that start and end at multiples of 16 bytes, and numbers them in 32 bits.
	aligned := ((p.leadingA|p.leadingB)*p.DType.Size()|(p.leadingC|p.columns())*p.Result.Size())%16 == 0
	return p, aligned && ptxTypes[p.DType] != "" && ptxTypes[p.Codes] != "" && p.M >= leastRows && p.K > 0 && max(p.M, p.N, p.K) <= math.MaxInt32/2
}

func (p *product) takeGEMM(g blasdriver.GEMM) bool {
	p.QuantizedGEMM = blasdriver.QuantizedGEMM{DType: g.DType, Codes: g.DType, Result: g.DType, M: g.M, N: g.N, K: g.K}
	p.leadingA, p.leadingB, p.leadingC = g.LeadingA, g.LeadingB, g.LeadingC
	p.transposedA, p.transposedB, p.residual = g.TransposeA, !g.TransposeB, g.Residual
	if g.Bias {
		p.Bias = g.DType
	}
	return len(g.Batch) == 0 && g.Unscaled && (g.DType.Size() == 2 || g.AllowTF32 && p.turnFactors())
}

func (p *product) takeQuantized(q blasdriver.QuantizedGEMM) bool {
	p.QuantizedGEMM, p.leadingA, p.leadingB, p.leadingC = q, q.K, q.K, q.N
	floats := q.DType.IsFloat8() && q.Codes.IsFloat8() && q.Zero == 0
	return (floats || q.Integers()) && q.Batch == 1 && q.Bits == 8 && q.Groups() == 1 && !q.Relu
}

// takeConv takes a pointwise convolution with many channels.
func (p *product) takeConv(desc driver.Description, problem dnndriver.Conv) bool {
	c, ok := newConv(desc, problem)
	p.at.bias, p.at.residual, p.at.c = 2, 3, 4
	return ok && c.pointwise() && c.steps() > shortSum && p.takeGEMM(blasdriver.GEMM{
		DType: c.DType, M: c.pixels(), N: c.OutChannels, K: c.InChannels, TransposeB: true, Unscaled: true,
		LeadingA: c.InChannels, LeadingB: c.InChannels, LeadingC: c.OutChannels, Epilogue: blasdriver.Epilogue{Bias: c.Bias, Residual: c.Residual},
	})
}

// columns counts the result's.
func (p product) columns() int {
	if p.epilogue.Gated {
		return p.N / 2
	}
	return p.N
}

func (p product) promotes() bool { return p.DType.IsFloat8() && !p.FastSums }

// staged returns the place of a matrix like the result for the copy engine to fetch, or 0 if there is none.
func (p product) staged() int {
	i := slices.Index(p.epilogue.Operands, expr.EpilogueOperand{Type: p.Result, Columns: p.columns(), Repeat: 1})
	switch {
	case p.residual:
		return p.at.residual
	case i >= 0 && p.Result.Size() > 1:
		return p.at.epilogue + i
	}
	return 0
}
