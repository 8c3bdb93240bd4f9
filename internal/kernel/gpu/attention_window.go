package gpu

import (
	"github.com/streamexec/streamexec/executor/driver"
	"github.com/streamexec/streamexec/internal/kernel/launcher"
)

// windows offers src/attention_mma_window.cu where one step holds all the keys.
func (a tiledAttention) windows() []driver.Candidate {
	const mostKeys, widest = 96, 64
	s := walk{side, ceilDiv(a.Keys, side) * side}
	if a.Backward || a.Lengths != 0 || !a.roomy || a.Keys > mostKeys || a.width() > widest || a.rows() <= 2*side {
		return nil
	}
	// Blocks hide one another's waits, so as many are kept resident as the sums leave registers for.
	resident, shared := 3, a.shared(s)
	if a.ValueSize+s.step <= 96 {
		resident = 7
	}
	staged := a.async && a.Heads == a.KeyHeads && a.MaskDims[2] > 1 && a.MaskDims[3] > 1
	if staged {
		shared += (ceilDiv(s.own()*a.Keys*a.Mask.Size(), packBytes) + 1) * packBytes
	}
	if shared > a.desc.SharedMemory {
		return nil
	}
	prog := a.program("mma-window", a.constantsFor(s, attentionWarps, shared))
	prog.files = append(prog.files, "attention_mma_softmax.h", "attention_mma_window.cu")
	prog.constants["KEYS"], prog.constants["STAGED"], prog.constants["RESIDENT"] = a.Keys, staged, resident
	only := prog.sized(launch{"mma_window", a.blocks(s, a.rows()), attentionWarps * a.lanes}, shared, a.sizes(1)...)
	only.Options.Programmatic = true
	return []driver.Candidate{prog.candidateOf([]launcher.Launch{only})}
}
