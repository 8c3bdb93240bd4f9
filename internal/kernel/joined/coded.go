package joined

import (
	"github.com/streamexec/streamexec/dnn/dnndriver"
	"github.com/streamexec/streamexec/executor"
	"github.com/streamexec/streamexec/executor/driver"
)

// CodedSum ends a quantised residual block. A convolution's codes, which are not stored, and other codes of the same
// shape are dequantised, added and quantised again. Each tensor has one scale, of F32, and that of the sum is positive.
//
// Its operands are those of the convolution, with the sum's codes for its result. Then come the other codes, the scale
// of the convolution's, the other's scale and zero point, and the sum's scale and zero point. Conv's ConstantW covers
// those scales and zero points too. Last come Next's filters, bias and scale, the zero point of its result, and that result.
type CodedSum struct {
	Conv dnndriver.QuantizedConv
	// Other and Result are I8 or U8.
	Other, Result      executor.DType
	ZeroOther, ZeroSum bool
	// Relu applies to the sum.
	Relu bool
	// Next, unless it is nil, reads the sum's codes. Neither of its factors has a zero point.
	Next *dnndriver.QuantizedConv
}

// CodedPool is a convolution of NHWC images whose result is codes, of which only the largest in each window is stored.
// The windows have no gaps, and each holds some of the result. Its operands are those of the convolution.
type CodedPool struct {
	Conv dnndriver.QuantizedConv
	Pool dnndriver.Window
}

// CodedProvider offers only what beats running the parts apart.
type CodedProvider interface {
	CodedSum(CodedSum) []driver.Candidate
	CodedPool(CodedPool) []driver.Candidate
}
