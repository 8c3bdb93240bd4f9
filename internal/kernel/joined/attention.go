package joined

import (
	"github.com/streamexec/streamexec/dnn/dnndriver"
	"github.com/streamexec/streamexec/executor/driver"
)

// Attention is a forward pass with all that our own kernels can do. Its operands are Q, K, V, Mask, Y, LogSumExp,
// Lengths and Spans. Lengths is absent if its type is 0, and Diagonal is then that of a plain [dnndriver.Attention].
type Attention struct {
	dnndriver.RaggedAttention
	// Q, K, V and Y say where those lie, whatever the Layout. Several may lie in one operand. All of their numbers are
	// whole multiples of 16 bytes.
	Q, K, V, Y dnndriver.HeadView
	// Cap, unless it is 0, turns each scaled score s into Cap * tanh(s / Cap), before the mask is added.
	Cap float64
	// Spans says that there is a summary of the mask, of I32, with the mask's first three dimensions and then four
	// numbers for each row: how many keys it hides at its start, how many at its end, whether it adds anything but one
	// finite constant to the keys between, and that constant's bits as an F32. A row that hides all keys has Keys for
	// its first number. So a summary of zeros hides nothing and adds nothing.
	Spans bool
}

// AttentionProvider is implemented by a device that has kernels of its own for attention.
type AttentionProvider interface {
	JoinedAttention(Attention) []driver.Candidate
}
