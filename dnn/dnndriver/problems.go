package dnndriver

import (
	"github.com/streamexec/streamexec/executor"
	"github.com/streamexec/streamexec/executor/driver"
)

// Conv is Y = Activation(X ⋆ W + Bias + Residual), a cross-correlation with zero padding.
// Its operands are X, W, Bias, Residual and Y, all of DType, which is F16, BF16 or F32.
//
// Under NHWC, W is [OutChannels, window..., InChannels/Groups];
// under NCHW, it is [OutChannels, InChannels/Groups, window...].
type Conv struct {
	DType                                  executor.DType
	Layout                                 Layout
	Batch, InChannels, OutChannels, Groups int
	Window                                 Window
	Bias, Residual                         bool
	Activation                             Activation
	// AllowTF32 lets F32 products be rounded to TensorFloat-32.
	AllowTF32 bool
	// ConstantW says that W and Bias may be read before the work ahead on the stream has finished.
	ConstantW bool
	// FrozenW says that the values at each address given as W never change while the operation lives.
	FrozenW bool
}

// ConvProvider offers convolutions.
type ConvProvider interface {
	Conv(Conv) []driver.Candidate
}

// Channels views a tensor as [Outer, Count, Inner] around one axis. Under NHWC, Inner is 1.
type Channels struct {
	Outer, Count, Inner int
}

// BatchNormMode says which of batch normalisation's passes is wanted.
type BatchNormMode uint8

// The modes, each with its operands. X, Y, Residual and their gradients are of the problem's DType, and Mask is
// described at [BatchNorm.MaskBits]. The rest are F32 vectors.
const (
	// BatchNormInference takes X, Scale, Offset, Mean, Variance, Y, which may be X, and Residual:
	// Y = Activation((X - Mean) * (Scale / sqrt(Variance + Epsilon)) + Offset + Residual).
	BatchNormInference BatchNormMode = iota
	// BatchNormForward takes the same, and then RunningMean, RunningVariance and Mask. It writes the
	// batch's mean and biased variance, and normalises with them. The running pair is present with Running, and each
	// becomes Momentum * running + (1 - Momentum) * batch, where Momentum is the call's only scalar.
	BatchNormForward
	// BatchNormBackward takes DY, X, Scale, Offset, Mean, Variance, Y, DX, DScale and DOffset. With an Activation,
	// DY is first multiplied by its gradient at Y. Either Y is present (SavedOutput), or Offset is and Y is computed
	// again, rounded to DType. With no Activation, or with Mask, neither is present.
	//
	// DY2, Mask and DResidual follow. DY2 is added to DY first of all. DResidual receives the gradient before the
	// activation, from whose rounded values the other results are computed.
	BatchNormBackward
)

func (m BatchNormMode) String() string {
	return name("BatchNormMode", uint8(m), "inference", "forward", "backward")
}

// BatchNorm normalises each channel. DType is F16, BF16 or F32, and X is not empty.
type BatchNorm struct {
	Mode       BatchNormMode
	DType      executor.DType
	Channels   Channels
	Epsilon    float64
	Activation Activation
	// Running applies to BatchNormForward, and SavedOutput to BatchNormBackward.
	Running, SavedOutput bool
	// Residual adds that operand, or DResidual, and rules out computing Y again. Only with it come Mask, which needs
	// Relu and applies to training, and DY2, which applies to BatchNormBackward.
	Residual, Mask, DY2 bool
}

// MaskBits returns how many consecutive elements of Y share a byte of Mask, from its lowest bit up. A bit is clear
// where Y is zero, and so are the bits left over.
//
// The elements are those of one aligned access of up to 16 bytes, so that no two threads write to the same byte.
func (p BatchNorm) MaskBits() int {
	run := p.Channels.Inner
	if run == 1 {
		run = p.Channels.Count
	}
	run |= 16 / p.DType.Size()
	return run & -run
}

// BatchNormProvider offers batch normalisation.
type BatchNormProvider interface {
	BatchNorm(BatchNorm) []driver.Candidate
}

// PoolMode says how a window is reduced.
type PoolMode uint8

// The modes.
const (
	// MaxPool takes the largest tap inside the input, or -Inf if there is none.
	MaxPool PoolMode = iota
	// AveragePool divides by the number of taps inside the input, and gives 0 if there is none.
	AveragePool
	// PaddedAveragePool divides by the number of taps inside the input or its padding.
	PaddedAveragePool
)

func (m PoolMode) String() string {
	return name("PoolMode", uint8(m), "MaxPool", "AveragePool", "PaddedAveragePool")
}

// Pool reduces a window of each channel. Its operands are X and Y, of DType, which is F16, BF16 or F32.
// The last window along an axis may reach past PadAfter.
type Pool struct {
	Mode            PoolMode
	DType           executor.DType
	Layout          Layout
	Batch, Channels int
	Window          Window
}

// PoolProvider offers pooling.
type PoolProvider interface {
	Pool(Pool) []driver.Candidate
}

// Softmax normalises exp(X), or with Log takes the logarithm of that, along the middle axis of Channels.
// Its operands are X and Y, which may be X, of DType, which is F16, BF16 or F32.
type Softmax struct {
	DType    executor.DType
	Channels Channels
	Log      bool
}

// SoftmaxProvider offers softmax.
type SoftmaxProvider interface {
	Softmax(Softmax) []driver.Candidate
}
