package blasdriver

import (
	"github.com/streamexec/streamexec/executor"
	"github.com/streamexec/streamexec/executor/driver"
)

// QuantizedGEMM is a batch of products whose second factor is stored as narrow codes, with a row for each column of C.
// Its operands are A, B, C, Bias, Scale, Zero, ZeroA, ZeroC and Levels. All are contiguous, and each but the last three
// has a part for each product of the batch. Batch, M and N are at least 1, but K may be 0. It has no scalars.
//
// If A is a float of any width, sums are in float32, there is a Scale, and C and Bias are F16, BF16 or F32:
//
//	C[m,n] = Bias[n] + Σ A[m,k] * (value(B[n,k]) - Zero[n,k/Group]) * Scale[n,k/Group]
//
// If both factors are eight-bit floats, each 128 terms may first be summed in 13 bits.
//
// If A is I8 or U8, the codes are integers in one group, each zero point has its operand's type, and this is exact, or wraps:
//
//	sum[m,n] = Σ (A[m,k] - ZeroA) * (B[n,k] - Zero[n])
//
// A Bias of I32 is added to it. With no Scale, that is C, of I32. A Scale, of F32, multiplies it in float32; then a Bias of
// F32 is added, and Relu applies. If C is I8 or U8, that is rounded with ties to even, ZeroC is added, and it saturates.
type QuantizedGEMM struct {
	// DType is that of A, and Result that of C. They are the same if A is F16, BF16 or F32.
	DType, Result  executor.DType
	Batch, M, N, K int
	// Codes is the type of B: I8 for signed codes, U8 for unsigned ones, or an eight-bit float.
	Codes executor.DType
	// Bits is 8, or for integers 4 or 2. Each row starts at a byte, and a byte's lowest bits hold its first code.
	Bits int
	// Group is at least 1, and at most K unless that is 0. A row's last group may be short.
	Group int
	// Each of these is 0 if the operand is absent. Scale is F16, BF16 or F32, and Zero is one of those, I8 or U8.
	Bias, Scale, Zero executor.DType
	// These come only with integer sums.
	ZeroA, ZeroC, Relu bool
	// Levels says that the codes are unsigned, and that the value of each is in a table of F32.
	Levels bool
	// FastSums lets the whole of a sum of eight-bit floats be kept in 13 bits.
	FastSums bool
	// FrozenB says that the values at each address given as B, Zero and Levels never change while the operation lives.
	FrozenB bool
}

// QuantizedGEMMProvider offers products with a quantised operand.
type QuantizedGEMMProvider interface {
	QuantizedGEMM(QuantizedGEMM) []driver.Candidate
}

// RowBytes returns the length of a row of B.
func (p QuantizedGEMM) RowBytes() int { return (p.K*p.Bits + 7) / 8 }

// Groups returns the length of a row of Scale or Zero, which is at least 1.
func (p QuantizedGEMM) Groups() int { return (max(p.K, 1)-1)/p.Group + 1 }

// Integers reports whether the sums are integers.
func (p QuantizedGEMM) Integers() bool { return p.DType == executor.I8 || p.DType == executor.U8 }
