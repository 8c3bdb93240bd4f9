package main

import (
	"fmt"
	"math"
)

// The vector package says what each kernel computes.
func defineProducts(f *file) {
	for _, size := range []int{4, 8} {
		for _, rows := range []int{1, 2, 4, 6} {
			for halves := 1; halves <= 2; halves++ {
				name := fmt.Sprintf("tileF%dRows%dHalves%d", 8*size, rows, halves)
				field := fmt.Sprintf("tiles%d[%d][%d]", 8*size, rows, halves-1)
				f.define(name, field, func(k *kernel) { tile(k, size, rows, f.panel*halves/2) })
			}
		}
	}
	f.define("finish", "finish", finish)
	f.define("slideWeighted", "slides[Weighted]", func(k *kernel) {
		slide(k, 0, true, func(total, x *variable, w address) { k.emit(addProduct, total, x, k.load(w)) })
	})
	f.define("slideScaled", "slides[Scaled]", func(k *kernel) {
		slide(k, 0, false, func(total, x *variable, w address) {
			k.emit(addScaled, total, x, k.read(loadFactor, address{w.base, w.index, 0}, k.size))
		})
	})
	f.define("slideSummed", "slides[Summed]", func(k *kernel) {
		slide(k, 0, false, func(total, x *variable, _ address) { k.emit(add, total, total, x) })
	})
	f.define("slideGreatest", "slides[Greatest]", func(k *kernel) {
		slide(k, math.Inf(-1), false, func(total, x *variable, _ address) { maximum(k, total, total, x) })
	})
}

// tile keeps height × width vectors of sums in registers while it goes down each panel of b.
func tile(k *kernel, size, height, width int) {
	k.size = size
	floats := fmt.Sprint("[]float", 8*size)
	c, cStride := k.declare("c", floats), k.declare("cStride", "int")
	a, rows, inner := k.declare("a", floats), k.declare("rows", "[]int"), k.declare("inner", "[]int")
	b, bStride, panelStep := k.declare("b", floats), k.declare("bStride", "int"), k.declare("panelStep", "int")
	columns, adds := k.declare("columns", "int"), k.declare("adds", "int")

	aRows := several(height, func(i int) *variable { return k.element(k.base(a), k.entry(k.base(rows), i)) })
	panel, column := k.base(b), k.integer(literal.with(0))
	k.stride(column, k.value(columns), width*k.lanes(), func() {
		sums := several(height*width, func(int) *variable { return k.vector(zero) })
		bRow, step := k.integer(plus.with(0), panel), k.value(bStride)
		k.eachEntry(inner, 1, func(entry *variable) {
			offset := k.entry(entry, 0)
			bs := several(width, func(j int) *variable { return k.load(address{bRow, nil, j * k.bytes}) })
			for i, aRow := range aRows {
				factor := k.read(loadFactor, address{aRow, offset, 0}, size)
				for j := range width {
					k.emit(addScaled, sums[i*width+j], bs[j], factor)
				}
			}
			k.advance(bRow, step)
		})
		eachSum := func(visit func(sum *variable, at address)) {
			cRow, step := k.element(k.base(c), column), k.value(cStride)
			for i := range height {
				for j := range width {
					visit(sums[i*width+j], address{cRow, nil, j * k.bytes})
				}
				k.advance(cRow, step)
			}
		}
		k.unlessZero(k.value(adds), func() {
			eachSum(func(sum *variable, at address) { k.emit(add, sum, sum, k.load(at)) })
		})
		eachSum(func(sum *variable, at address) { k.store(at, sum) })
		k.advance(panel, k.value(panelStep))
	})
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

func slide(k *kernel, initial float64, weightsByChannel bool, fold func(total, x *variable, w address)) {
	dst, x, w := k.base(k.declare("dst", "[]float32")), k.base(k.declare("x", "[]float32")), k.declare("w", "[]float32")
	taps, channels := k.declare("taps", "[]Tap"), k.value(k.declare("channels", "int"))
	pixels, step := k.declare("pixels", "int"), k.declare("step", "int")
	k.repeat(pixels, func() {
		k.eachElement(channels, 4, func(i *variable, vectors int) {
			totals := several(vectors, func(int) *variable { return k.constant(initial) })
			xs, ws := k.element(x, i), k.base(w)
			if weightsByChannel {
				k.advance(ws, i)
			}
			k.eachEntry(taps, 2, func(tap *variable) {
				xAt, wAt := k.entry(tap, 0), k.entry(tap, 1)
				for j, total := range totals {
					fold(total, k.load(address{xs, xAt, j * k.bytes}), address{ws, wAt, j * k.bytes})
				}
			})
			for j, total := range totals {
				k.store(address{dst, i, j * k.bytes}, total)
			}
		})
		k.advance(dst, channels)
		k.advance(x, k.value(step))
	})
}
