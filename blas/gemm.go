package blas

import (
	"cmp"
	"context"
	"slices"

	"github.com/streamexec/streamexec/blas/blasdriver"
	"github.com/streamexec/streamexec/executor"
	"github.com/streamexec/streamexec/internal/base/errs"
	"github.com/streamexec/streamexec/internal/tune/plan"
	"github.com/streamexec/streamexec/tuning"
)

const gemmName = "blas: gemm"

// Activation is a function of each element of a product. Each takes NaN to NaN.
type Activation = blasdriver.Activation

// The activations.
const (
	Identity = blasdriver.Identity
	Relu     = blasdriver.Relu
	Relu6    = blasdriver.Relu6
	Sigmoid  = blasdriver.Sigmoid
	Tanh     = blasdriver.Tanh
	Gelu     = blasdriver.Gelu     // x times the normal distribution function of x
	GeluTanh = blasdriver.GeluTanh // Gelu's approximation by tanh
	Silu     = blasdriver.Silu     // x times the sigmoid of x
)

// GEMMConfig describes the matrix product C = Activation(Alpha * A * B + Beta * C + Bias + Residual), in F16, BF16,
// F32, F64, C64 or C128. A candidate may round to C's type before it adds the bias or applies the activation.
type GEMMConfig struct {
	// The last two axes of A and B are the matrices. Any before them are batches, which broadcast as in NumPy.
	A, B executor.Shape
	// The strides of views. A batch may have any strides, so the heads of attention need no copy.
	StridesA, StridesB, StridesC []int
	// TransposeA and TransposeB swap that operand's last two axes before multiplying.
	TransposeA, TransposeB bool
	// ConjugateA and ConjugateB conjugate that operand's elements, which does nothing to real ones.
	ConjugateA, ConjugateB bool
	// Bias adds a contiguous vector to each row.
	Bias bool
	// Residual adds a tensor with C's shape and strides. It takes the place of Beta * C, so Beta must be 0.
	Residual bool
	// Activation needs real operands.
	Activation Activation
	// AllowTF32 lets F32 products be rounded to 10 bits of mantissa, which tensor cores run several times faster.
	AllowTF32 bool
	// Unscaled rules out a Scale, which more kernels can then do without.
	Unscaled bool
	// ConstantB promises that, whenever Run is called, all work that writes B and Bias has finished. A kernel can then
	// fetch them while the one before it still runs.
	ConstantB bool
	// FrozenB promises that, until the plan is closed, the memory of each B given to Run keeps its values and is not
	// freed. The host then packs each only once, and keeps that copy with the plan.
	FrozenB bool
	Tuning  tuning.Options
}

// GEMMArgs holds a product's operands, all of one type.
type GEMMArgs struct {
	A, B, C *executor.Tensor
	// Bias and Residual are nil unless they were configured.
	Bias, Residual *executor.Tensor
	Scale          *Scale
}

// GEMM is a planned matrix product.
type GEMM struct {
	planned
	unscaled bool
}

// Output checks the config and returns the shape of C.
func (c GEMMConfig) Output() (executor.Shape, error) {
	if out, ok := c.usualOutput(); ok {
		return out, nil
	}
	_, operands, err := c.problem()
	if err != nil {
		return executor.Shape{}, errs.In(gemmName, err)
	}
	return operands[slotC].Shape, nil
}

// usualOutput is quick for a valid product of contiguous real matrices with one B, of which a model has hundreds.
func (c GEMMConfig) usualOutput() (out executor.Shape, ok bool) {
	if c.A.Rank() < 2 || c.B.Rank() != 2 || c.TransposeA || len(c.StridesA)+len(c.StridesB)+len(c.StridesC) > 0 {
		return out, false
	}
	k, n, last := c.B.Dims[0], c.B.Dims[1], c.A.Rank()-1
	if c.TransposeB {
		k, n = n, k
	}
	out = c.A.DType.Shape(c.A.Dims...)
	out.Dims[last] = n
	return out, k == c.A.Dims[last] && c.A.DType == c.B.DType && c.A.DType.IsFloat() && c.Activation.Valid() &&
		cmp.Or(c.A.Validate(), c.B.Validate(), out.Validate()) == nil
}

func (c GEMMConfig) problem() (p blasdriver.GEMM, operands []plan.Operand, err error) {
	a, errA := newMatrix(plan.In("A", c.A), c.StridesA, c.TransposeA, true)
	b, errB := newMatrix(plan.In("B", c.B), c.StridesB, c.TransposeB, true)
	dtype := c.A.DType
	switch err := cmp.Or(errA, errB, sameType(a.view, b.view)); {
	case err != nil:
		return p, nil, err
	case a.columns != b.rows:
		return p, nil, errs.Invalid("A %v gives %d columns, but B %v gives %d rows", c.A.Dims, a.columns, c.B.Dims, b.rows)
	case !c.Activation.Valid() || c.Activation != Identity && dtype.IsComplex():
		return p, nil, errs.Invalid("%v is not an activation of %v", c.Activation, dtype)
	}
	batch, err := broadcast(&a, &b)
	if err != nil {
		return p, nil, err
	}
	out, err := newMatrix(plan.Out("C", dtype.Shape(append(batch, a.rows, b.columns)...)), c.StridesC, false, true)
	if err != nil {
		return p, nil, err
	}
	p = blasdriver.GEMM{
		DType: dtype, M: a.rows, N: b.columns, K: a.columns, Batch: batchAxes(a, b, out),
		TransposeA: a.transposed, ConjugateA: c.ConjugateA && dtype.IsComplex(), LeadingA: a.leading,
		TransposeB: b.transposed, ConjugateB: c.ConjugateB && dtype.IsComplex(), LeadingB: b.leading, LeadingC: out.leading,
		Epilogue:  blasdriver.Epilogue{Bias: c.Bias, Residual: c.Residual, Activation: c.Activation},
		AllowTF32: c.AllowTF32 && dtype == executor.F32, Unscaled: c.Unscaled, ConstantB: c.ConstantB, FrozenB: c.FrozenB,
	}
	return stackRows(p), []plan.Operand{
		a.Operand, b.Operand, out.Operand,
		plan.In("Bias", dtype.Shape(p.N)).If(c.Bias), plan.In("Residual", out.Shape).Strided(c.StridesC).If(c.Residual),
	}, nil
}

// broadcast gives two operands the same batch, and returns its dimensions.
func broadcast(a, b *matrix) (dims []int, err error) {
	rank := max(len(a.batch), len(b.batch))
	given := [2][]int{a.Shape.Dims[:len(a.batch)], b.Shape.Dims[:len(b.batch)]}
	for _, m := range []*matrix{a, b} {
		m.batch = append(slices.Repeat([]axis{{count: 1}}, rank-len(m.batch)), m.batch...)
	}
	for i := range rank {
		switch x, y := &a.batch[i], &b.batch[i]; {
		case x.count == 1:
			*x = axis{count: y.count}
		case y.count == 1:
			*y = axis{count: x.count}
		case x.count != y.count:
			return nil, errs.Invalid("A has a batch of %v, but B has one of %v", given[0], given[1])
		}
		dims = append(dims, a.batch[i].count)
	}
	return dims, nil
}

// batchAxes walks a batch with as few axes as it can.
func batchAxes(a, b, c matrix) (merged []blasdriver.Axis) {
	var axes []blasdriver.Axis
	for i, x := range c.batch {
		if x.count > 1 {
			axes = append(axes, blasdriver.Axis{Count: x.count, A: a.batch[i].stride, B: b.batch[i].stride, C: x.stride})
		}
	}
	slices.SortFunc(axes, func(x, y blasdriver.Axis) int { return cmp.Compare(y.C, x.C) })
	for _, x := range axes {
		if last := len(merged) - 1; last >= 0 {
			if outer := merged[last]; outer.A == x.A*x.Count && outer.B == x.B*x.Count && outer.C == x.C*x.Count {
				x.Count, merged = x.Count*outer.Count, merged[:last]
			}
		}
		merged = append(merged, x)
	}
	return merged
}

// stackRows turns matrices that follow one another and share their B into one taller matrix.
func stackRows(p blasdriver.GEMM) blasdriver.GEMM {
	i := slices.IndexFunc(p.Batch, func(x blasdriver.Axis) bool { return x.B == 0 && x.A == p.M*p.LeadingA && x.C == p.M*p.LeadingC })
	if i >= 0 && !p.TransposeA {
		p.M *= p.Batch[i].Count
		p.Batch = slices.Delete(p.Batch, i, i+1)
	}
	return p
}

// NewGEMM plans a matrix product.
func NewGEMM(ctx context.Context, dev *executor.Device, c GEMMConfig) (*GEMM, error) {
	problem, operands, err := c.problem()
	if err != nil {
		return nil, errs.In(gemmName, err)
	}
	p, err := newPlanned(ctx, dev, product(dev, gemmName, problem, operands...), c.Tuning)
	if err != nil {
		return nil, err
	}
	return &GEMM{p, c.Unscaled}, nil
}

// Run enqueues the product.
func (g *GEMM) Run(s *executor.Stream, a GEMMArgs) error {
	g = plan.OrZero(g)
	alpha, beta := a.Scale.factors()
	switch {
	case g.unscaled && a.Scale != nil:
		return errs.Invalid("%s: a Scale was given, but the plan was configured as Unscaled", gemmName)
	case a.Residual != nil && beta != 0:
		return errs.Invalid("%s: Beta is %v, but must be 0 when there is a Residual", gemmName, beta)
	}
	return g.run(s, alpha, beta, a.A, a.B, a.C, a.Bias, a.Residual)
}

// Close releases the plan, once the work that uses it has finished.
func (g *GEMM) Close() error { return plan.OrZero(g).plan.Close() }
