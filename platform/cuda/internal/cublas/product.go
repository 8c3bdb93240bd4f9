package cublas

import (
	"math"
	"math/bits"
	"unsafe"

	"github.com/streamexec/streamexec/blas/blasdriver"
	"github.com/streamexec/streamexec/executor"
	"github.com/streamexec/streamexec/executor/driver"
	"github.com/streamexec/streamexec/internal/base/errs"
)

// precision is how an element type is stored, scaled and summed.
type precision struct {
	data, scale dataType
	compute     computeType
}

var precisions = map[executor.DType]precision{
	executor.F16:  {dataF16, dataF32, computeF32},
	executor.BF16: {dataBF16, dataF32, computeF32},
	executor.F32:  {dataF32, dataF32, computeF32},
	executor.F64:  {dataF64, dataF64, computeF64},
	executor.C64:  {dataC64, dataC64, computeF32},
	executor.C128: {dataC128, dataC128, computeF64},
}

// product is a GEMM in cuBLAS's terms. Its matrices are column-major, so a row-major matrix reads as its own transpose,
// and C = A * B is computed as Cᵀ = Bᵀ * Aᵀ: left is the problem's B, and right is its A.
type product struct {
	m, n, k, batch   int
	left, right, out matrix
	precision
	elementSize int
	epilogue    epilogue // 0 for none
	// thorough asks cuBLASLt for more algorithms, which take longer to time.
	thorough bool
	// weights says that left is constant.
	weights bool
}

// matrix is an operand as it is stored.
type matrix struct {
	op                             operation
	rows, columns, leading, stride int
}

// alignmentOf returns the bytes to which every matrix of an operand's batch is aligned.
func (p product) alignmentOf(m matrix) uint32 {
	if p.batch == 1 {
		return alignment
	}
	return 1 << bits.TrailingZeros(uint(m.stride*p.elementSize|alignment))
}

// stored describes the operand that is rows × columns after op.
func stored(op operation, rows, columns, leading, stride int) matrix {
	if op != asStored {
		rows, columns = columns, rows
	}
	return matrix{op, rows, columns, leading, stride}
}

// operationOf needs transpose if there is conjugate: cuBLAS does not conjugate alone.
func operationOf(transpose, conjugate bool) operation {
	switch {
	case conjugate:
		return adjoint
	case transpose:
		return transposed
	}
	return asStored
}

// expressible reports whether one call can do the whole of a product.
func expressible(g blasdriver.GEMM) bool {
	if len(g.Batch) > 1 || g.ConjugateA && !g.TransposeA || g.ConjugateB && !g.TransposeB {
		return false
	}
	half := g.DType == executor.F16 || g.DType == executor.BF16
	switch g.Activation {
	case blasdriver.Identity, blasdriver.Relu:
		return half || g.DType == executor.F32 || g.Epilogue == blasdriver.Epilogue{}
	case blasdriver.GeluTanh:
		return half // cuBLASLt does not promise float32's accuracy in its tanh.
	}
	return false
}

// fits32 declines sizes that the library's int cannot hold, and empty operands, which have no address.
func fits32(sizes ...int) error {
	for _, size := range sizes {
		if size < 1 || size > math.MaxInt32 {
			return errs.Unsupported("cuBLAS takes dimensions from 1 to %d", math.MaxInt32)
		}
	}
	return nil
}

// newProduct takes an expressible product.
func newProduct(g blasdriver.GEMM) (product, error) {
	batch := blasdriver.Axis{Count: 1}
	if len(g.Batch) > 0 {
		batch = g.Batch[0]
	}
	p := product{
		m: g.N, n: g.M, k: g.K, batch: batch.Count, precision: precisions[g.DType], elementSize: g.DType.Size(), weights: g.ConstantB,
		left:     stored(operationOf(g.TransposeB, g.ConjugateB), g.N, g.K, g.LeadingB, batch.B),
		right:    stored(operationOf(g.TransposeA, g.ConjugateA), g.K, g.M, g.LeadingA, batch.A),
		out:      stored(asStored, g.N, g.M, g.LeadingC, batch.C),
		epilogue: map[blasdriver.Activation]epilogue{blasdriver.Relu: epilogueRelu, blasdriver.GeluTanh: epilogueGELU}[g.Activation],
	}
	if g.Bias {
		p.epilogue |= epilogueBias
	}
	if g.DType == executor.F32 && g.AllowTF32 {
		p.compute = computeTF32
	}
	return p, fits32(g.M, g.N, g.K, batch.Count, g.LeadingA, g.LeadingB, g.LeadingC)
}

// factor returns the i'th of a call's complex scalars.
func factor(call *driver.Call, i int) complex128 {
	return complex(call.Scalars[2*i], call.Scalars[2*i+1])
}

// scalar holds alpha or beta where the library can read it, with room to align it as a cuDoubleComplex must be.
type scalar [3]float64

// set stores a complex number, which starts with its real part and so serves for a real one too.
func (s *scalar) set(typ dataType, v complex128) unsafe.Pointer {
	at := unsafe.Pointer(&s[uintptr(unsafe.Pointer(s))%16/8])
	if typ == dataF64 || typ == dataC128 {
		*(*complex128)(at) = v
	} else {
		*(*complex64)(at) = complex64(v)
	}
	return at
}
