// Package blasdriver declares what a platform implements for package blas. Most programs do not need it.
//
// Each operation has a problem, which package blas has checked, and a provider interface that a [driver.Device] may
// implement to offer candidates for it. A device that compiles kernels gets portable ones as well.
//
// Matrices are row-major, and a leading dimension is the distance in elements between rows as they are stored. It is
// never less than the length of a row. The elements between an output's rows must be left alone.
//
// Half types accumulate in float32. A problem's scalars are complex, and each comes as its real part and then its
// imaginary part, which is 0 for a real type. What a scalar of 0 multiplies does not reach the result, even if it is NaN.
package blasdriver

import (
	"fmt"

	"github.com/streamexec/streamexec/executor"
	"github.com/streamexec/streamexec/executor/driver"
)

// GEMM is C = Activation(alpha * A * B + beta * C + Bias + Residual) for each matrix of a batch, where A is M×K and
// B is K×N after any transposing. M and N are at least 1, but K may be 0.
//
// Its operands are A, B, C, Bias and Residual, of DType, which is a floating-point or a complex type. Its scalars are
// alpha and beta. Matrix-vector products and rank-one updates arrive as problems whose N or K is 1.
type GEMM struct {
	DType   executor.DType
	M, N, K int
	// Batch is empty for a single product. Its outermost axis is first.
	Batch                  []Axis
	TransposeA, TransposeB bool
	// ConjugateA and ConjugateB are set only for a complex type, with or without transposing.
	ConjugateA, ConjugateB       bool
	LeadingA, LeadingB, LeadingC int
	Epilogue
	// AllowTF32 lets F32 products be rounded to TensorFloat-32.
	AllowTF32 bool
	// Unscaled says that alpha is always 1, and beta 0.
	Unscaled bool
	// ConstantB says that B and Bias may be read before the work ahead on the stream has finished.
	ConstantB bool
	// FrozenB says that the values at each address given as B never change while the operation lives.
	FrozenB bool
}

// GEMMProvider offers matrix products.
//
// It must offer nothing for a problem that it cannot solve in full, such as one with an epilogue or with several batch
// axes. On a device that compiles kernels, package blas also asks for the problem without those, and adds them itself.
type GEMMProvider interface {
	GEMM(GEMM) []driver.Candidate
}

// Axis is one axis of a batch, of at least two products.
type Axis struct {
	Count int
	// A, B and C are the distances in elements between each operand's matrices. At 0, one matrix serves the whole axis.
	A, B, C int
}

// Products returns the number of products in the batch.
func (p GEMM) Products() int {
	n := 1
	for _, axis := range p.Batch {
		n *= axis.Count
	}
	return n
}

// Offsets returns where the matrices of the batch's i'th product start, in elements.
func (p GEMM) Offsets(i int) (a, b, c int) {
	for j := len(p.Batch) - 1; j >= 0; j-- {
		axis := p.Batch[j]
		at := i % axis.Count
		a, b, c, i = a+at*axis.A, b+at*axis.B, c+at*axis.C, i/axis.Count
	}
	return a, b, c
}

// Spans returns the number of elements from the first of each operand to its last.
func (p GEMM) Spans() (a, b, c int) {
	a, b, c = p.Offsets(p.Products() - 1)
	c += span(p.M, p.N, p.LeadingC, false)
	if p.K == 0 {
		return 0, 0, c
	}
	return a + span(p.M, p.K, p.LeadingA, p.TransposeA), b + span(p.K, p.N, p.LeadingB, p.TransposeB), c
}

func span(rows, columns, leading int, transposed bool) int {
	if transposed {
		rows, columns = columns, rows
	}
	return (rows-1)*leading + columns
}

// Epilogue is what follows a product's sums. The zero value is nothing.
type Epilogue struct {
	// Bias says that N adjacent elements are added to each row.
	Bias bool
	// Residual says that matrices laid out as C's are added. Beta is then 0.
	Residual bool
	// Activation is Identity for a complex type.
	Activation Activation
}

// Activation is a function of one element. Each takes NaN to NaN.
type Activation uint8

// The activations.
const (
	Identity Activation = iota
	Relu
	Relu6
	Sigmoid
	Tanh
	Gelu     // x times the normal distribution function of x
	GeluTanh // Gelu's approximation by tanh
	Silu     // x times the sigmoid of x
)

var activationNames = []string{"Identity", "Relu", "Relu6", "Sigmoid", "Tanh", "Gelu", "GeluTanh", "Silu"}

// Valid reports whether a is one of the constants.
func (a Activation) Valid() bool { return int(a) < len(activationNames) }

func (a Activation) String() string {
	if !a.Valid() {
		return fmt.Sprintf("Activation(%d)", uint8(a))
	}
	return activationNames[a]
}
