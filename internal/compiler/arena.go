package compiler

import "slices"

// alignment is what vendors' own allocators give, and so what their kernels may prefer.
const alignment = 256

// span is a range of an arena.
type span struct{ offset, size int }

func (s span) end() int { return s.offset + s.size }

// arena hands out offsets as an allocator would, for a schedule to replay.
type arena struct {
	size int
	// gaps are in order, and no two touch.
	gaps []span
}

// take returns the tightest gap that fits, or grows the arena.
func (a *arena) take(size int) span {
	size = (size + alignment - 1) / alignment * alignment
	if size == 0 {
		return span{}
	}
	best := -1
	for i, gap := range a.gaps {
		if gap.size >= size && (best < 0 || gap.size < a.gaps[best].size) {
			best = i
		}
	}
	if best < 0 {
		if last := len(a.gaps) - 1; last < 0 || a.gaps[last].end() < a.size {
			a.gaps = append(a.gaps, span{offset: a.size})
		}
		best = len(a.gaps) - 1
		a.gaps[best].size = size
		a.size = a.gaps[best].end()
	}
	gap := a.gaps[best]
	if a.gaps[best] = (span{gap.offset + size, gap.size - size}); gap.size == size {
		a.gaps = slices.Delete(a.gaps, best, best+1)
	}
	return span{gap.offset, size}
}

func (a *arena) release(s span) {
	if s.size == 0 {
		return
	}
	from, _ := slices.BinarySearchFunc(a.gaps, s.offset, func(gap span, offset int) int { return gap.offset - offset })
	to := from
	if to < len(a.gaps) && a.gaps[to].offset == s.end() {
		s.size += a.gaps[to].size
		to++
	}
	if from > 0 && a.gaps[from-1].end() == s.offset {
		from--
		s = span{a.gaps[from].offset, a.gaps[from].size + s.size}
	}
	a.gaps = slices.Replace(a.gaps, from, to, s)
}
