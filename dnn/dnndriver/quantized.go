package dnndriver

import (
	"github.com/streamexec/streamexec/blas/blasdriver"
	"github.com/streamexec/streamexec/executor/driver"
)

// QuantizedConv is a convolution of eight-bit integers. It has the operands of Product, but that A and C are images, and
// that B's rows are filters as in [Conv]. Padding holds ZeroA, and so adds nothing.
type QuantizedConv struct {
	// Product has a product for each group, a row for each output pixel of all images, and a column for each of a group's filters.
	Product           blasdriver.QuantizedGEMM
	Layout            Layout
	Batch, InChannels int
	Window            Window
	// ConstantW says that all work that writes any operand but A and C has finished whenever the operation is enqueued.
	ConstantW bool
}

// QuantizedConvProvider offers convolutions of integers.
type QuantizedConvProvider interface {
	QuantizedConv(QuantizedConv) []driver.Candidate
}
