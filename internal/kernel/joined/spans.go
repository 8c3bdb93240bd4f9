package joined

import (
	"github.com/streamexec/streamexec/executor"
	"github.com/streamexec/streamexec/executor/driver"
)

// HiddenBelow is how far under the largest entry of its row an entry of a mask hides its key, as -∞ does. The key's
// weight would be 0 all the same, unless scores differed by nearly as much.
const HiddenBelow = 1 << 13

// Absorbing is the magnitude from which a row's constant makes it uneven. Adding it rounds the scores away, which leaves
// the weights alike, so a kernel must not leave it out.
const Absorbing = 1 << 17

// Spans makes a [Span] of each row of a mask. Those are its operands.
type Spans struct {
	DType      executor.DType
	Rows, Keys int
	// Prefixes says that a query may see only the start of its row, and so perhaps not the largest entry. Only -∞ then
	// hides a key at the start.
	Prefixes bool
}

// Span is a row of the summary that [Attention] describes. A row with NaN or +∞ hides nothing, and is uneven.
type Span struct {
	Before, After, Uneven int32
	Constant              float32
}

// SpanLength is how many numbers a Span has.
const SpanLength = 4

// SpansProvider is implemented by a device that summarises masks without the portable kernel.
type SpansProvider interface {
	Spans(Spans) []driver.Candidate
}
