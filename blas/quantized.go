package blas

import (
	"cmp"
	"context"
	"slices"

	"github.com/streamexec/streamexec/blas/blasdriver"
	"github.com/streamexec/streamexec/executor"
	"github.com/streamexec/streamexec/internal/base/errs"
	"github.com/streamexec/streamexec/internal/kernel/gpu"
	"github.com/streamexec/streamexec/internal/tune/ops"
	"github.com/streamexec/streamexec/internal/tune/plan"
	"github.com/streamexec/streamexec/tuning"
)

const quantizedName = "blas: quantized gemm"

// QuantizedGEMMConfig describes a product whose second factor stays in memory as codes of eight, four or two bits.
// All operands are contiguous. If A is a float, sums are in float32, and a candidate may round B's scaled values to A's type:
//
//	C[m,n] = Bias[n] + Σ A[m,k] * (B[n,k] - Zero[n,k/Group]) * Scale[n,k/Group]
//
// If both factors are eight-bit floats, matrix units may sum each 128 terms in 13 bits before they are added to the rest.
//
// If A is I8 or U8, B holds integers in one group, and sums are exact in int32, or wrap:
//
//	sum[m,n] = Σ (A[m,k] - ZeroA) * (B[n,k] - Zero[n])
//
// With no Scale, C is that sum, as I32. Otherwise C is sum[m,n] * Scale[n], computed in float32. If C is I8 or U8, that is
// rounded with ties to even, ZeroC is added, and it saturates.
type QuantizedGEMMConfig struct {
	// A is [..., M, K], of F16, BF16, F32, an eight-bit float, I8 or U8.
	A executor.Shape
	// B is [N, bytes], or has A's batch before those. Each row holds K codes. Its type says what they are: I8 for signed
	// integers, U8 for unsigned ones, or an eight-bit float.
	B executor.Shape
	// Bits is 8, 4 or 2, and 0 means 8. Narrower integers are packed from each byte's lowest bits up, and each row starts at a byte.
	Bits int
	// Group is the number of successive codes that share a scale and a zero point. 0 means a whole row.
	// A row's last group may be short.
	Group int
	// Scale and Zero have B's dimensions, but that the last counts groups. Each is the zero Shape if it is absent.
	// Scale is F32, or if A is a float may be F16 or BF16, and is then required. Zero has B's type if that is an integer,
	// and is not packed; or else, if A is a float, it has any type that Scale may.
	Scale, Zero executor.Shape
	// Result is the type of C. It is that of A if that is F16, BF16 or F32. Otherwise, with a Scale, it may be any of those
	// three, or for integer sums I8 or U8, and 0 means F32.
	Result executor.DType
	// Bias is 0, or the type of a vector to add to each row, which has B's batch. If A is a float, it is that of C.
	// Otherwise it is I32, to be added to the sums, or F32, to be added after Scale.
	Bias executor.DType
	// ZeroA and ZeroC say whether those scalars are given. Each has the type of its matrix, which must be I8 or U8.
	ZeroA, ZeroC bool
	// Relu takes what is negative to 0, before it is rounded. It needs integer sums and a Scale.
	Relu bool
	// Levels looks each code of a U8 B up in a vector of 2^Bits F32 values, as NF4 and FP4 need. A must be a float.
	Levels bool
	// FastSums lets matrix units keep the whole of a sum of eight-bit floats in 13 bits, which is faster.
	FastSums bool
	// FrozenB is as in [GEMMConfig], and covers Zero and Levels too.
	FrozenB bool
	Tuning  tuning.Options
}

// QuantizedGEMMArgs holds a quantised product's operands. Those that were not configured are nil.
type QuantizedGEMMArgs struct {
	A, B, C                                 *executor.Tensor
	Bias, Scale, Zero, ZeroA, ZeroC, Levels *executor.Tensor
}

// QuantizedGEMM is a planned product with a quantised operand.
type QuantizedGEMM struct{ planned }

// Output checks the config and returns the shape of C.
func (c QuantizedGEMMConfig) Output() (executor.Shape, error) {
	_, operands, err := c.problem()
	if err != nil {
		return executor.Shape{}, errs.In(quantizedName, err)
	}
	return operands[slotC].Shape, nil
}

func (c QuantizedGEMMConfig) problem() (p blasdriver.QuantizedGEMM, operands []plan.Operand, err error) {
	if err := cmp.Or(errs.In("A", c.A.Validate()), errs.In("B", c.B.Validate()), c.checkTypes()); err != nil {
		return p, nil, err
	}
	if c.A.Rank() < 2 || c.B.Rank() < 2 {
		return p, nil, errs.Invalid("A %v and B %v must each have at least two axes", c.A, c.B)
	}
	rows, columns := c.A.Dims[:c.A.Rank()-1], c.B.Dims[:c.B.Rank()-1]
	batch, k := columns[:len(columns)-1], c.A.Dims[len(rows)]
	if len(batch) > 0 && !slices.Equal(batch, rows[:len(rows)-1]) {
		return p, nil, errs.Invalid("A has a batch of %v, but B has one of %v", rows[:len(rows)-1], batch)
	}
	p = blasdriver.QuantizedGEMM{
		DType: c.A.DType, Result: c.result(), Codes: c.B.DType, Bits: cmp.Or(c.Bits, 8), Group: max(min(cmp.Or(c.Group, k), k), 1),
		Batch: executor.Shape{Dims: batch}.Len(), M: executor.Shape{Dims: rows[len(batch):]}.Len(), N: columns[len(batch)], K: k,
		Bias: c.Bias, Scale: c.Scale.DType, Zero: c.Zero.DType, ZeroA: c.ZeroA, ZeroC: c.ZeroC, Relu: c.Relu, Levels: c.Levels, FrozenB: c.FrozenB,
		FastSums: c.FastSums && c.A.DType.IsFloat8() && c.B.DType.IsFloat8(),
	}
	if err := ops.CheckRescaling(p); err != nil && p.Integers() {
		return p, nil, err
	}
	switch bytes := c.B.Dims[len(columns)]; {
	case bytes != p.RowBytes():
		return p, nil, errs.Invalid("B %v has rows of %d bytes, but %d codes of %d bits take %d", c.B, bytes, k, p.Bits, p.RowBytes())
	case c.Group < 0 || p.Groups() > 1 && p.Integers():
		return p, nil, errs.Invalid("Group is %d, which does not fit A, %v", c.Group, c.A)
	}
	scale, zero, groups := plan.In("Scale", c.Scale), plan.In("Zero", c.Zero), append(slices.Clone(columns), p.Groups())
	for _, o := range []plan.Operand{scale, zero} {
		if (o.Shape.DType != 0 || o.Shape.Dims != nil) && (o.Shape.DType == 0 || !slices.Equal(o.Shape.Dims, groups)) {
			return p, nil, errs.Invalid("%s is %v, but B %v in groups of %d needs %v", o.Name, o.Shape, c.B, p.Group, groups)
		}
	}
	out := p.Result.Shape(append(slices.Clone(rows), p.N)...)
	return p, []plan.Operand{
		plan.In("A", c.A), plan.In("B", c.B), plan.Out("C", out), plan.In("Bias", c.Bias.Shape(columns...)).If(c.Bias != 0), scale, zero,
		plan.In("ZeroA", p.DType.Shape()).If(c.ZeroA), plan.In("ZeroC", p.Result.Shape()).If(c.ZeroC),
		plan.In("Levels", executor.F32.Shape(1<<p.Bits)).If(c.Levels),
	}, errs.In("C", out.Validate())
}

// result is the type of C.
func (c QuantizedGEMMConfig) result() executor.DType {
	switch {
	case c.A.DType.IsFloat():
		return cmp.Or(c.Result, c.A.DType)
	case c.Scale.DType != 0:
		return cmp.Or(c.Result, executor.F32)
	}
	return cmp.Or(c.Result, executor.I32)
}

func (c QuantizedGEMMConfig) checkTypes() error {
	isFloat := func(t executor.DType) bool { return t.IsFloat() && t != executor.F64 }
	isByte := func(t executor.DType) bool { return t == executor.I8 || t == executor.U8 }
	a, b, zero, result := c.A.DType, c.B.DType, c.Zero.DType, c.result()
	switch bits := cmp.Or(c.Bits, 8); {
	case !isFloat(a) && !isByte(a) && !a.IsFloat8():
		return errs.Unsupported("A is %v: want f16, bf16, f32, an eight-bit float, i8 or u8", c.A)
	case !isByte(b) && (!b.IsFloat8() || isByte(a)):
		return errs.Unsupported("B is %v: want i8, u8 or, if A is a float, an eight-bit float", c.B)
	case bits != 8 && (bits != 4 && bits != 2 || !isByte(b)):
		return errs.Invalid("B, which is %v, cannot hold codes of %d bits", c.B, bits)
	case zero != 0 && (zero != b || !isByte(b)) && (!isFloat(zero) || isByte(a)):
		return errs.Invalid("Zero is %v, which does not suit A %v and B %v", c.Zero, c.A, c.B)
	case c.Levels && (b != executor.U8 || isByte(a)):
		return errs.Invalid("A is %v and B %v, but Levels needs a float and u8", c.A, c.B)
	case isByte(a):
		return nil
	case !isFloat(c.Scale.DType):
		return errs.Invalid("Scale is %v, but must be f16, bf16 or f32", c.Scale)
	case c.ZeroA || c.ZeroC || c.Relu:
		return errs.Invalid("A is %v, but ZeroA, ZeroC and Relu are for integer sums", c.A)
	case !isFloat(result) || isFloat(a) && result != a:
		return errs.Invalid("Result is %v, which does not suit A, %v", result, c.A)
	case c.Bias != 0 && c.Bias != result:
		return errs.Invalid("Bias is %v, but must be %v", c.Bias, result)
	}
	return nil
}

// NewQuantizedGEMM plans a product with a quantised operand.
func NewQuantizedGEMM(ctx context.Context, dev *executor.Device, c QuantizedGEMMConfig) (*QuantizedGEMM, error) {
	p, operands, err := c.problem()
	if err != nil {
		return nil, errs.In(quantizedName, err)
	}
	own := plan.Offers(dev, p, blasdriver.QuantizedGEMMProvider.QuantizedGEMM, gpu.QuantizedGEMM)
	made, err := plan.New(ctx, dev, plan.Problem{Name: quantizedName, Key: p, Operands: operands, Candidates: withDecoded(dev, p, own)}, c.Tuning)
	return as[QuantizedGEMM](planned{made, quantizedName, p.DType}, err)
}

// Run enqueues the product.
func (g *QuantizedGEMM) Run(s *executor.Stream, a QuantizedGEMMArgs) error {
	return plan.OrZero(g).plan.Run(s, []*executor.Tensor{a.A, a.B, a.C, a.Bias, a.Scale, a.Zero, a.ZeroA, a.ZeroC, a.Levels})
}

// Close releases the plan, once the work that uses it has finished.
func (g *QuantizedGEMM) Close() error { return plan.OrZero(g).plan.Close() }
