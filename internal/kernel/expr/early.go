package expr

// start says how a launch overlaps its neighbours on the stream. It fills the template of that name.
type start struct {
	// Waits lets the launch begin while the previous kernel drains. Releases lets the next one begin at once, so that it
	// can fetch its constants meanwhile.
	Waits, Releases bool
}

// startOf releases only from a launch whose blocks are all resident at once, with room to spare for the next kernel's.
func startOf(blocks, threads int) start {
	const fewThreads = 1 << 16
	return start{Waits: true, Releases: blocks*threads <= fewThreads}
}

func (s start) launch(function string, blocks, threads int) Launch {
	l := launch(function, blocks, threads)
	l.Options.Programmatic = s.Waits
	return l
}
