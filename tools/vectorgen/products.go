package main

import (
	"fmt"
	"math"
)

const cacheLine, tileRows = 64, 6

// The vector package says what each kernel computes.
func defineProducts(f *file) {
	define := func(size, height, width int) {
		name := fmt.Sprintf("tileF%dRows%dVectors%d", 8*size, height, width)
		field := fmt.Sprintf("tiles%d[%d][%d]", 8*size, height, width)
		f.define(name, field, func(k *kernel) { newTile(k, size, height, width).describe() })
	}
	for width := 1; width <= f.panel; width *= 2 {
		for height := 1; height <= tileRows; height++ {
			define(4, height, width)
		}
		define(8, 1, width)
		define(8, tileRows, width)
		for _, height := range []int{1, 2, tileRows} {
			f.define(fmt.Sprintf("tileBytesRows%dVectors%d", height, width), fmt.Sprintf("byteTiles[%d][%d]", height, width), func(k *kernel) {
				t := newTile(k, 4, height, width)
				t.ofBytes = true
				t.describe()
			})
		}
	}
	// One row waits for memory, which gives several panels faster than one.
	define(4, 1, 4*f.panel)
	f.define("finish", "finish", finish)
}

// tile keeps height × width vectors of sums in registers while it goes down a panel of b, or several.
type tile struct {
	*kernel
	height, width int
	// ofBytes says that an element of a or b is four bytes, and that sums are integers.
	ofBytes bool
	sums    []*variable
	// The parameters are those of the vector package's tileKernel.
	c, cStride, a, rows, inner, fours, b, bStride, panelStep, first, columns, addends, bounds, further parameter
	ahead, aheadSteps                                                                                  [2]parameter
}

func newTile(k *kernel, size, height, width int) *tile {
	k.size = size
	floats := fmt.Sprint("[]float", 8*size)
	t := &tile{
		kernel: k, height: height, width: width,
		c: k.declare("c", floats), cStride: k.declare("cStride", "int"),
		a: k.declare("a", floats), rows: k.declare("rows", "[]Row"), inner: k.declare("inner", "[]int"), fours: k.declare("fours", "int"),
		b: k.declare("b", floats), bStride: k.declare("bStride", "int"), panelStep: k.declare("panelStep", "int"),
		first: k.declare("first", "int"), columns: k.declare("columns", "int"),
		addends: k.declare("addends", fmt.Sprintf("[]Matrix[float%d]", 8*size)),
		bounds:  k.declare("bounds", floats), further: k.declare("further", "int"),
	}
	for i := range t.ahead {
		t.ahead[i], t.aheadSteps[i] = k.declare(fmt.Sprint("ahead", i), "uintptr"), k.declare(fmt.Sprint("step", i), "int")
	}
	return t
}

func (t *tile) describe() {
	ahead := t.value(t.ahead[0])
	t.loop(func(nextRows string) {
		aRows := several(t.height, func(i int) *variable { return t.element(t.base(t.a), t.entry(t.base(t.rows), 2*i)) })
		panel, column := t.base(t.b), t.value(t.first)
		t.loop(func(nextPanel string) {
			t.sums = several(t.height*t.width, func(int) *variable { return t.vector(zero) })
			t.multiply(aRows, panel, ahead)
			t.end(column)
			for range t.panels() {
				t.advance(panel, t.value(t.panelStep))
			}
			t.emit(plus.with(t.width*t.lanes()), column, column)
			t.emit(jumpIfLess.with(nextPanel), column, t.value(t.columns))
		})
		// No register is left for the place in rows, so the parameter itself shrinks.
		left := t.integer(plus.with(-t.height), t.length(t.rows))
		t.emit(storeInteger.with(t.rows.at("_base", 0)), t.integer(plus.with(16*t.height), t.base(t.rows)))
		t.emit(storeInteger.with(t.rows.at("_len", 8)), left)
		t.emit(jumpIfAny.with(nextRows), left)
	})
}

func (t *tile) panels() int { return max(t.width/t.panel, 1) }

// multiply takes the first of inner four at a time, where that pays for its code, and the rest singly.
func (t *tile) multiply(aRows []*variable, panel, ahead *variable) {
	bRows, entry, rowBytes := []*variable{t.integer(plus.with(0), panel)}, t.base(t.inner), t.panel*t.bytes
	for len(bRows) < t.panels() {
		bRows = append(bRows, t.element(bRows[len(bRows)-1], t.value(t.panelStep)))
	}
	locate := func() (as []address) {
		offset := t.entry(entry, 0)
		for _, row := range aRows {
			as = append(as, t.indexed(row, offset))
		}
		return as
	}
	if t.size == 4 {
		end := t.value(t.fours)
		t.emit(plusTimes(8), end, entry, end)
		t.while(entry, end, func() {
			as := locate()
			for l := range 4 {
				t.step(as, l*t.size, bRows, l*rowBytes)
				t.prefetch(bRows, l, ahead)
			}
			t.fetchNextRows(aRows, entry)
			t.emit(increase.with(t.aheadSteps[0].at("", 0)), ahead)
			t.fetchSecond()
			for _, bRow := range bRows {
				t.emit(plus.with(4*rowBytes), bRow, bRow)
			}
			t.emit(plus.with(4*8), entry, entry)
		})
	}
	end := t.length(t.inner)
	t.emit(plusTimes(8), end, t.base(t.inner), end)
	t.while(entry, end, func() {
		t.step(locate(), 0, bRows, 0)
		for _, bRow := range bRows {
			t.advance(bRow, t.value(t.bStride))
		}
		t.emit(plus.with(8), entry, entry)
	})
}

// step adds the products of one element of each row of a with one row of b. Each lies some bytes past its address.
func (t *tile) step(as []address, aBytes int, bRows []*variable, bBytes int) {
	load := func(j int) *variable { return t.load(address{bRows[j/t.panel], nil, bBytes + j%t.panel*t.bytes}) }
	bs, multiply := make([]*variable, t.width), addScaled
	if t.ofBytes {
		multiply = addByteProducts
	}
	for i, a := range as {
		factor := t.read(loadFactor, a.after(aBytes), t.size)
		for j := range bs {
			if i == 0 {
				bs[j] = load(j)
			}
			t.emit(multiply, t.sums[i*t.width+j], bs[j], factor)
		}
	}
}

// prefetch follows the l'th of four steps.
func (t *tile) prefetch(bRows []*variable, l int, ahead *variable) {
	const distance = 1024
	rowBytes := t.panel * t.bytes
	// One panel is taken slowly enough for the processor to fetch it unasked.
	for at := 0; at < rowBytes && len(bRows) > 1; at += cacheLine {
		for _, bRow := range bRows {
			t.fetch(fetchNear, address{bRow, nil, distance + l*rowBytes + at})
		}
	}
	if l*cacheLine < rowBytes && len(bRows) == 1 {
		t.fetch(fetchFar, address{ahead, nil, l * cacheLine})
	}
}

// fetchNextRows asks for the elements of a that the next rows will need at this entry of inner.
func (t *tile) fetchNextRows(aRows []*variable, entry *variable) {
	if t.height < tileRows {
		return
	}
	offset := t.value(t.further)
	t.unlessZero(offset, func() {
		t.emit(increase.with("({1})"), offset, entry)
		for _, row := range aRows {
			t.fetch(fetchFar, address{row, offset, 0})
		}
	})
}

// fetchSecond keeps its place in the parameter, for want of a register.
func (t *tile) fetchSecond() {
	if t.height < tileRows {
		return
	}
	ahead := t.value(t.ahead[1])
	for at := 0; at < t.panel*t.bytes/2; at += cacheLine {
		t.fetch(fetchFar, address{ahead, nil, at})
	}
	t.emit(increase.with(t.aheadSteps[1].at("", 0)), ahead)
	t.emit(storeInteger.with(t.ahead[1].at("", 0)), ahead)
}

// end adds the addends to the sums, clamps them and stores them.
func (t *tile) end(column *variable) {
	addFrom := t.addFrom
	if t.ofBytes {
		addFrom = func(sum *variable, at address) { t.emit(addIntegers, sum, sum, t.load(at)) }
	}
	t.eachEntry(t.addends, 4, func(addend *variable) { t.eachSum(t.entry(addend, 0), t.entry(addend, 3), column, addFrom) })
	if !t.ofBytes {
		t.clamp(t.bounds, t.sums)
	}
	t.eachSum(t.base(t.c), t.value(t.cStride), column, func(sum *variable, at address) { t.store(at, sum) })
}

// eachSum visits each sum with its place in a matrix. It spoils first.
func (t *tile) eachSum(first, stride, column *variable, visit func(*variable, address)) {
	t.advance(first, column)
	for i := range t.height {
		row := t.base(t.rows)
		t.emit(loadInteger.with(fmt.Sprintf("%d({0})", 16*i+8)), row)
		t.emit(times, row, stride)
		t.emit(plusTimes(t.size), row, first, row)
		for j := range t.width {
			visit(t.sums[i*t.width+j], address{row, nil, j * t.bytes})
		}
	}
}

func finish(k *kernel) {
	dst, dstStride := k.base(k.declare("dst", "[]float32")), k.declare("dstStride", "int")
	src, srcStride := k.base(k.declare("src", "[]float32")), k.declare("srcStride", "int")
	rows, columns := k.declare("rows", "int"), k.value(k.declare("columns", "int"))
	optional := func(name string) (base, length *variable) {
		p := k.declare(name, "[]float32")
		return k.base(p), k.length(p)
	}
	rowBias, hasRowBias := optional("rowBias")
	columnBias, hasColumnBias := optional("columnBias")
	residual, hasResidual := optional("residual")
	scale, low, high := k.float("scale"), k.float("low"), k.float("high")
	// Adding -0 changes nothing, not even -0.
	shift := k.constant(math.Copysign(0, -1))
	k.repeat(rows, func() {
		k.unlessZero(hasRowBias, func() { k.emit(broadcast.with("({1})"), shift, rowBias) })
		k.eachElement(columns, 1, func(i *variable, _ int) {
			v := k.vector(add, k.vector(mul, k.load(address{src, i, 0}), scale), shift)
			k.unlessZero(hasColumnBias, func() { k.emit(add, v, v, k.load(address{columnBias, i, 0})) })
			k.unlessZero(hasResidual, func() { k.emit(add, v, v, k.load(address{residual, i, 0})) })
			k.store(address{dst, i, 0}, k.vector(atMost, k.vector(atLeast, v, low), high))
		})
		k.emit(plus.with(k.size), rowBias, rowBias)
		k.advance(src, k.value(srcStride))
		k.advance(dst, k.value(dstStride))
		k.advance(residual, k.value(dstStride))
	})
}
