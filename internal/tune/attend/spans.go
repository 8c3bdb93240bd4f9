package attend

import (
	"context"
	"math"
	"slices"

	"github.com/streamexec/streamexec/executor"
	"github.com/streamexec/streamexec/executor/driver"
	"github.com/streamexec/streamexec/internal/kernel/gpu"
	"github.com/streamexec/streamexec/internal/kernel/joined"
	"github.com/streamexec/streamexec/internal/tune/plan"
	"github.com/streamexec/streamexec/tuning"
)

const spansName = "mask spans"

// SpansConfig describes the summary of a mask, as [joined.Spans] does.
type SpansConfig struct {
	Mask     executor.Shape
	Prefixes bool
	Tuning   tuning.Options
}

// SpansOf returns the shape of a mask's summary.
func SpansOf(mask executor.Shape) executor.Shape {
	dims := slices.Concat([]int{1, 1, 1, 1}, mask.Dims)
	return executor.I32.Shape(append(dims[len(dims)-4:len(dims)-1], joined.SpanLength)...)
}

// Summarises reports whether a device can make spans, and use them.
func Summarises(dev *executor.Device) bool {
	_, compiles := dev.Driver().(driver.Compiler)
	_, provides := dev.Driver().(joined.SpansProvider)
	return compiles || provides
}

// GainsBySpans reports whether a sound config is likely to run faster with them.
// In haste the sizes do not decide, since the kernels for the other answer would have to be compiled.
func (c Config) GainsBySpans(hasty bool) bool {
	fewestKeys, fewestQueries := 128, 16
	if hasty {
		fewestKeys, fewestQueries = 2, 2
	}
	p, _ := c.plain(false)
	switch {
	case p.MaskDims[3] < fewestKeys || p.Keys > math.MaxInt32/4 || p.MaskLen() == 0:
		return false
	case c.Lengths != 0 && p.Queries < fewestQueries: // The lengths already spare most of what is hidden.
		return false
	}
	// One that varies by head is a bias, which must be read. A trial with spans would time the kernels without that.
	return p.MaskDims[1] == 1
}

// NewSpans plans the summary. Its operands are the mask, which has at least one axis, and the spans.
func NewSpans(ctx context.Context, dev *executor.Device, c SpansConfig) (*plan.Plan, error) {
	spans := SpansOf(c.Mask)
	p := joined.Spans{DType: c.Mask.DType, Rows: spans.Len() / joined.SpanLength, Keys: c.Mask.Dims[c.Mask.Rank()-1], Prefixes: c.Prefixes}
	offers := plan.Offers(dev, p, joined.SpansProvider.Spans, gpu.Spans)
	operands := []plan.Operand{plan.In("Mask", c.Mask), plan.Out("Spans", spans)}
	return plan.New(ctx, dev, plan.Problem{Name: spansName, Key: p, Operands: operands, Candidates: offers}, c.Tuning)
}
