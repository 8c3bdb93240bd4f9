package expr

import (
	"slices"
	"sync"
	"unsafe"

	"github.com/streamexec/streamexec/executor"
	"github.com/streamexec/streamexec/internal/base/hostmem"
	"github.com/streamexec/streamexec/internal/base/parallel"
	"github.com/streamexec/streamexec/internal/base/vector"
)

// sweep computes one pass of a simplified program, a tile at a time.
type sweep struct {
	tiling   tiling
	accesses []access
	steps    []step
	stores   []store
	// terms are the pass's reductions, with steps for their Args.
	terms []Node
	// registers counts the tiles of scratch memory that the steps use, and width is that of the widest lane.
	registers, width int
	workers          sync.Pool
}

// store is an output: the steps of its Value and its At, and the operand that it goes to.
type store struct {
	value, at, operand int
	narrow             loop
}

// step is how one node is computed.
type step struct {
	Node
	codec
	loop     loop
	register int
	// rounds is set if the loop can leave the range or the precision of the node's type.
	rounds bool
	// keeps is set for a Load whose tile may serve the next one too, and copies for one that must not point into
	// its operand, since one output may overwrite that before another stores it.
	keeps, copies bool
}

func (p *Program) evaluator() func([][]byte) {
	if p = p.Simplify(); p.Reduced != nil {
		return newReducer(p).run
	}
	e := p.newSweep(pass{outputs: count(len(p.Outputs))}, p.Dims, p.views(), nil)
	return e.run
}

// newSweep prepares a pass over dims. totals gives the place in views of each reduction that the pass reads.
func (p *Program) newSweep(s pass, dims []int, views []View, totals map[Ref]int) *sweep {
	e := &sweep{tiling: newTiling(dims)}
	for _, v := range views {
		e.accesses = append(e.accesses, e.tiling.access(v))
	}
	stepOf := make([]Ref, len(p.Nodes))
	renamed := func(n Node) Node {
		n.Args = slices.Clone(n.Args)
		for a, arg := range n.Args {
			n.Args[a] = stepOf[arg]
		}
		return n
	}
	for _, i := range p.needs(s) {
		n := p.Nodes[i]
		from := laneOf(p.argumentType(n))
		if n.Input = p.viewOf(n); n.Op.reduces() {
			n = Node{Op: Load, Type: views[totals[i]].Shape.DType, Input: totals[i]}
		}
		stepOf[i] = Ref(len(e.steps))
		e.steps = append(e.steps, e.newStep(renamed(n), from))
		e.width = max(e.width, laneTypes[laneOf(n.Type)].Size())
	}
	for _, i := range s.outputs {
		o := p.Outputs[i]
		e.stores = append(e.stores, store{int(stepOf[o.Value]), int(stepOf[o.At]), len(p.Inputs) + i, codecs()[o.Shape.DType].narrow})
	}
	for _, r := range s.reductions {
		e.terms = append(e.terms, renamed(p.Nodes[r]))
	}
	e.assignRegisters()
	e.workers.New = func() any { return e.newWorker() }
	return e
}

func (e *sweep) newStep(n Node, from lane) step {
	s := step{Node: n, codec: codecs()[n.Type]}
	switch n.Op {
	case Const, Iota, Fetch:
	case Load:
		s.keeps = e.accesses[n.Input].repeats(&e.tiling)
	case Cast:
		s.loop, s.rounds = castLoop(n.Type, from), s.narrow != nil && n.Type != executor.Bool
	default:
		s.loop, s.rounds = table()[n.Op].eval[from], s.narrow != nil && integers.has(n.Type)
	}
	return s
}

// assignRegisters reuses the scratch of values that nothing reads any more, so that a long program stays in cache.
func (e *sweep) assignRegisters() {
	lastUse := make([]int, len(e.steps))
	for i, s := range e.steps {
		for _, arg := range s.Args {
			lastUse[arg] = i
		}
	}
	for _, o := range e.stores {
		lastUse[o.value] = len(e.steps)
		e.steps[o.value].copies = len(e.stores) > 1
		if e.accesses[o.operand].indexed() {
			lastUse[o.at] = len(e.steps)
		}
	}
	for _, term := range e.terms {
		for _, arg := range term.Args {
			lastUse[arg] = len(e.steps)
		}
	}
	var free []int
	for i := range e.steps {
		s := &e.steps[i]
		if s.lasts() || len(free) == 0 {
			s.register = e.registers
			e.registers++
		} else {
			s.register, free = free[len(free)-1], free[:len(free)-1]
		}
		for _, arg := range s.Args {
			if lastUse[arg] == i && !e.steps[arg].lasts() {
				free, lastUse[arg] = append(free, e.steps[arg].register), -1
			}
		}
	}
}

// lasts reports whether a step's register holds its value from one tile to the next.
func (s *step) lasts() bool { return s.Op == Const || s.keeps }

// grain returns the number of tiles that are worth a thread.
func (e *sweep) grain() int {
	const worthAThread = 1 << 16 // node evaluations
	return ceilDiv(worthAThread, e.tiling.size*max(len(e.steps), 1))
}

// run computes a pass that has no terms.
func (e *sweep) run(memory [][]byte) {
	parallel.For(e.tiling.many, e.grain(), func(first, end int) { e.runTiles(memory, first, end, nil) })
}

// runTiles computes some tiles. It calls fold, unless that is nil, while a worker holds the n points of each.
func (e *sweep) runTiles(memory [][]byte, first, end int, fold func(w *worker, n int)) {
	w := e.workers.Get().(*worker)
	defer e.workers.Put(w)
	w.memory = memory
	clear(w.keptTiles)
	compute := w.compute
	if len(w.steps) == 1 && w.steps[0].Op == Load && len(w.stores) == 1 && fold == nil && !w.accesses[w.stores[0].operand].indexed() &&
		w.accesses[w.stores[0].operand].Shape.DType == w.steps[0].Type {
		compute = w.copy
	}
	for tile := first; tile < end; tile++ {
		n := w.tiling.locate(tile, w.corner)
		if compute(n); fold != nil {
			fold(w, n)
		}
	}
	w.memory = nil
}

// worker holds what one goroutine needs to compute tiles.
type worker struct {
	*sweep
	memory    [][]byte
	corner    []int
	scratch   []unsafe.Pointer
	staging   unsafe.Pointer // holds a tile in its stored type
	values    []unsafe.Pointer
	keptTiles []keptTile
}

// keptTile says which part of its operand a Load's register holds.
type keptTile struct{ start, n int }

func (e *sweep) newWorker() *worker {
	w := &worker{
		sweep: e, corner: make([]int, e.tiling.axis+1),
		values: make([]unsafe.Pointer, len(e.steps)), keptTiles: make([]keptTile, len(e.steps)),
	}
	// Each register starts a cache line.
	words := roundUp(ceilDiv(e.tiling.size*e.width, 8), 8)
	block := make([]uint64, (e.registers+1)*words)
	for r := range e.registers {
		w.scratch = append(w.scratch, unsafe.Pointer(&block[r*words]))
	}
	w.staging = unsafe.Pointer(&block[e.registers*words])
	for i, s := range e.steps {
		if s.Op != Const {
			continue
		}
		held, width := constant(s.Node), laneTypes[laneOf(s.Type)].Size()
		w.values[i] = w.scratch[s.register]
		for tile := span[byte](w.values[i], e.tiling.size*width); len(tile) > 0; tile = tile[width:] {
			copy(tile, hostmem.Bytes(held[:])[:width])
		}
	}
	return w
}

func (w *worker) address(operand int) unsafe.Pointer {
	return unsafe.Pointer(&w.memory[operand][w.accesses[operand].start(w.corner)])
}

// read returns the current tile of an operand, packed but not converted: in the operand if possible, or else in spare.
func (w *worker) read(n, operand int, spare unsafe.Pointer) unsafe.Pointer {
	a := &w.accesses[operand]
	if a.offsets == nil {
		return w.address(operand)
	}
	a.move(n, spare, w.address(operand), false)
	return spare
}

// target returns where to pack the current tile of an output, before write.
func (w *worker) target(operand int) unsafe.Pointer {
	if a := &w.accesses[operand]; a.offsets == nil && !a.large && !a.indexed() {
		return w.address(operand)
	}
	return w.staging
}

func (w *worker) write(n, operand int, packed unsafe.Pointer) {
	switch a, dst := &w.accesses[operand], w.address(operand); {
	case a.offsets != nil:
		a.move(n, packed, dst, true)
	case a.large:
		vector.Stream(span[byte](dst, n*a.width), span[byte](packed, n*a.width))
	case dst != packed:
		copy(span[byte](dst, n*a.width), span[byte](packed, n*a.width))
	}
}

// copy serves a program that only rearranges, with no conversion to a lane and back.
func (w *worker) copy(n int) {
	out := w.stores[0].operand
	w.write(n, out, w.read(n, w.steps[0].Input, w.target(out)))
}

func (w *worker) compute(n int) {
	for i := range w.steps {
		switch s := &w.steps[i]; {
		case s.Op == Const:
		case s.Op == Load:
			w.load(n, i)
		case s.Op == Iota:
			w.count(n, i)
		case s.Op == Fetch:
			w.fetch(n, i)
		case i == len(w.steps)-1 && len(w.stores) == 1 && len(w.terms) == 0 && w.stores[0].value == i && s.narrow == nil:
			w.apply(n, i, w.target(w.stores[0].operand))
		default:
			w.apply(n, i, w.scratch[s.register])
		}
	}
	for _, o := range w.stores {
		packed := w.values[o.value]
		if o.narrow != nil {
			packed = w.target(o.operand)
			o.narrow(n, packed, w.values[o.value], nil, nil)
		}
		if a := &w.accesses[o.operand]; a.indexed() {
			a.put(packed, w.memory[o.operand], a.start(w.corner)/a.width, span[uint64](w.values[o.at], n))
		} else {
			w.write(n, o.operand, packed)
		}
	}
}

func (w *worker) count(n, i int) {
	a := &w.accesses[w.steps[i].Input]
	w.values[i] = w.scratch[w.steps[i].register]
	first := a.start(w.corner) / a.width
	for k, tile := 0, span[int64](w.values[i], n); k < n; k++ {
		tile[k] = int64(first + a.offset(k))
	}
}

func (w *worker) fetch(n, i int) {
	s, a := &w.steps[i], &w.accesses[w.steps[i].Input]
	w.values[i] = w.scratch[s.register]
	packed := pick(s.widen == nil, w.values[i], w.staging)
	fetchers[a.width](a, packed, w.memory[s.Input], a.start(w.corner)/a.width, span[uint64](w.values[s.Args[0]], n))
	if s.widen != nil {
		s.widen(n, w.values[i], packed, nil, nil)
	}
}

func (w *worker) load(n, i int) {
	s, a := &w.steps[i], &w.accesses[w.steps[i].Input]
	if s.keeps {
		start := a.start(w.corner)
		if kept := w.keptTiles[i]; kept.start == start && kept.n >= n {
			return
		}
		w.keptTiles[i] = keptTile{start, n}
	}
	register := w.scratch[s.register]
	w.values[i] = register
	if s.widen != nil {
		s.widen(n, register, w.read(n, s.Input, w.staging), nil, nil)
	} else if tile := w.read(n, s.Input, register); s.copies {
		copy(span[byte](register, n*a.width), span[byte](tile, n*a.width))
	} else {
		w.values[i] = tile
	}
}

func (w *worker) apply(n, i int, dst unsafe.Pointer) {
	s := &w.steps[i]
	var args [3]unsafe.Pointer
	for a, arg := range s.Args {
		args[a] = w.values[arg]
	}
	s.loop(n, dst, args[0], args[1], args[2])
	if s.rounds {
		s.narrow(n, w.staging, dst, nil, nil)
		s.widen(n, dst, w.staging, nil, nil)
	}
	w.values[i] = dst
}
