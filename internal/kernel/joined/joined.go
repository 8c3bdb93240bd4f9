// Package joined declares kernels that run a convolution together with its neighbours, for a platform to offer.
package joined

import (
	"github.com/streamexec/streamexec/dnn/dnndriver"
	"github.com/streamexec/streamexec/executor/driver"
)

// The places of a problem's operands.
const (
	X = iota
	W
	Bias
	Residual
	ShortcutX
	ShortcutW
	ShortcutBias
	NextW
	NextBias
	Y
	// Z is the result of Next, of Pool or of interleaving.
	Z
	Operands
)

// Problem is a convolution with its neighbours, all NHWC over two spatial axes. Those that it lacks are nil.
type Problem struct {
	Main dnndriver.Conv
	// Shortcut computes Main's residual, which is then not an operand.
	Shortcut *dnndriver.Conv
	// Next reads Y, and has no residual.
	Next *dnndriver.Conv
	// Pool is max pooling of Y, which is then not an operand.
	Pool *dnndriver.Window
	// Interleaved says that Main has 2×2 windows, a padding of 1 and four phases of filters, and that Y is not an operand.
	// Row 2h+i and column 2w+j of Z, which has twice X's height and width, take phase 2i+j from row h+i and column w+j of Y.
	Interleaved bool
}

// Provider is implemented by a device that joins convolutions. It offers only what beats running them apart.
type Provider interface {
	Joined(Problem) []driver.Candidate
}
