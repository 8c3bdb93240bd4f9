package gpu

import (
	"fmt"

	"github.com/streamexec/streamexec/executor/driver"
	"github.com/streamexec/streamexec/internal/kernel/launcher"
)

// windows offers src/attention_mma_window.cu where one step holds all the keys.
func (a tiledAttention) windows() (all []driver.Candidate) {
	const mostKeys, widest = 96, 64
	s := walk{side, ceilDiv(a.Keys, side) * side}
	if a.Backward || a.Lengths != 0 || !a.roomy || a.Keys > mostKeys || a.width() > widest || a.rows() <= 2*side {
		return nil
	}
	for _, resident := range []int{5, 6, 8} {
		prog := a.program(fmt.Sprint("mma-window", resident), a.constantsFor(s, attentionWarps, a.shared(s)))
		prog.files = append(prog.files, "attention_mma_softmax.h", "attention_mma_window.cu")
		prog.constants["KEYS"], prog.constants["RESIDENT"] = a.Keys, resident
		only := prog.sized(launch{"mma_window", a.blocks(s, a.rows()), attentionWarps * a.lanes}, a.shared(s), a.sizes(1)...)
		only.Options.Programmatic = true
		all = append(all, prog.candidateOf([]launcher.Launch{only}))
	}
	return all
}
