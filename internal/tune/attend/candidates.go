package attend

import (
	"slices"

	"github.com/streamexec/streamexec/dnn/dnndriver"
	"github.com/streamexec/streamexec/executor"
	"github.com/streamexec/streamexec/executor/driver"
	"github.com/streamexec/streamexec/internal/kernel/gpu"
	"github.com/streamexec/streamexec/internal/kernel/joined"
)

// candidates lists the device's own kernels, its library's, and the portable ones.
func candidates(dev *executor.Device, p joined.Attention, hasty bool) []driver.Candidate {
	var own, portable []driver.Candidate
	if provider, ok := dev.Driver().(joined.AttentionProvider); ok && !p.Backward {
		asked := p
		asked.Hasty = hasty
		own = provider.JoinedAttention(asked)
	}
	if _, compiles := dev.Driver().(driver.Compiler); compiles {
		portable = gpu.Attention(dev.Description(), p)
		// A trial, whose lengths are 0, could not tell two kernels apart.
		if p.Lengths != 0 && len(own) > 0 {
			own = own[:1]
			for i := range portable {
				portable[i].Fallback = true
			}
		}
		// The vendors compile their attention for each shape, and take milliseconds even to offer it.
		if hasty && p.Lengths == 0 || skipsMuch(p) && (len(own) > 0 || gpu.MatrixInstruction(dev.Description()) != "") {
			return slices.Concat(own, portable)
		}
	}
	return slices.Concat(own, library(dev.Driver(), p), portable)
}

// skipsMuch reports whether spans may spare so much that a kernel which ignores them should not be tried. A trial could
// not tell, since its spans hide nothing.
func skipsMuch(p joined.Attention) bool {
	const fewestKeys = 256
	return p.Spans && !p.Backward && p.MaskDims[2] > 1 && p.Keys >= fewestKeys
}

func library(dev driver.Device, p joined.Attention) []driver.Candidate {
	if _, takesAny := dev.(joined.AttentionLibrary); !takesAny {
		p.Spans = false // The mask says as much.
	}
	switch plain := keyOf(p).(type) {
	case dnndriver.Attention:
		return offer(dev, plain, dnndriver.AttentionProvider.Attention)
	case dnndriver.RaggedAttention:
		return offer(dev, plain, dnndriver.RaggedAttentionProvider.RaggedAttention)
	}
	return offer(dev, p, joined.AttentionLibrary.AnyAttention)
}

func offer[Provider, Problem any](dev driver.Device, p Problem, ask func(Provider, Problem) []driver.Candidate) []driver.Candidate {
	if provider, ok := dev.(Provider); ok {
		return ask(provider, p)
	}
	return nil
}
