package gpuhost

import (
	"sync"

	"github.com/streamexec/streamexec/internal/base/logs"
)

// Peers holds a platform's open devices. Only they are made peers, since touching any other GPU would take its memory.
type Peers[Device comparable] struct {
	// Reach lets one device's copies go straight to another, if the hardware can. Otherwise the runtime takes them
	// through the host.
	Reach func(from, to Device) error

	mu       sync.Mutex
	ordinals map[Device]int
}

// Join adds a device that was just opened.
func (p *Peers[Device]) Join(d Device, ordinal int) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.ordinals == nil {
		p.ordinals = map[Device]int{}
	}
	p.ordinals[d] = ordinal
	for other, theirs := range p.ordinals {
		if theirs != ordinal {
			p.reach(d, other)
			p.reach(other, d)
		}
	}
}

// Leave removes a device that is closing.
func (p *Peers[Device]) Leave(d Device) {
	p.mu.Lock()
	defer p.mu.Unlock()
	delete(p.ordinals, d)
}

func (p *Peers[Device]) reach(from, to Device) {
	if err := p.Reach(from, to); err != nil {
		logs.Log(logs.Warning, "copies between two GPUs will go through the host",
			"from", p.ordinals[from], "to", p.ordinals[to], "reason", err)
	}
}
