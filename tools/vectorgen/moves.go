package main

func defineMoves(f *file) {
	f.define("gather", "gather", func(k *kernel) { gather(k, "[]float32", 4, k.load) })
	f.define("gatherF16", "gatherF16", func(k *kernel) { gather(k, "[]uint16", 2, k.widening(widenF16)) })
	f.define("gatherBF16", "gatherBF16", func(k *kernel) { gather(k, "[]uint16", 2, k.widening(widenBF16)) })
	f.define("transpose", "transpose", transpose)
	f.define("stream", "stream", stream)
	f.define("toF16", "toF16", func(k *kernel) { narrow(k, func(x *variable) *variable { return k.vector(narrowF16, x) }) })
	f.define("toBF16", "toBF16", func(k *kernel) { narrow(k, func(x *variable) *variable { return toBF16(k, x) }) })
}

func gather(k *kernel, goType string, size int, load func(address) *variable) {
	dst, stride := k.base(k.declare("dst", "[]float32")), k.value(k.declare("stride", "int"))
	src, rows, n := k.base(k.declare("src", goType)), k.declare("rows", "[]int"), k.value(k.declare("n", "int"))
	k.eachEntry(rows, 1, func(entry *variable) {
		row := k.integer(plusTimes(size), src, k.entry(entry, 0))
		k.eachElement(n, 1, func(i *variable, _ int) { k.store(address{dst, i, 0}, load(address{row, i, 0})) })
		k.advance(dst, stride)
	})
}

// widening returns a loader of 16-bit floats.
func (k *kernel) widening(widen instruction) func(address) *variable {
	return func(at address) *variable { return k.vector(widen, k.read(k.either(loadHalves, loadHalf), at, 2)) }
}

// transpose turns four by four elements at a time.
func transpose(k *kernel) {
	dst, stride := k.base(k.declare("dst", "[]float32")), k.value(k.declare("stride", "int"))
	src, columns, n := k.base(k.declare("src", "[]float32")), k.base(k.declare("columns", "[]int")), k.value(k.declare("n", "int"))
	sources := several(4, func(j int) *variable { return k.element(src, k.entry(columns, j)) })
	i := k.integer(literal.with(0))
	k.stride(i, n, 4, func() {
		v := several(4, func(j int) *variable { return k.read(loadFour, address{sources[j], i, 0}, k.size) })
		for range 2 {
			v = []*variable{k.vector(zipLow, v[0], v[2]), k.vector(zipHigh, v[0], v[2]), k.vector(zipLow, v[1], v[3]), k.vector(zipHigh, v[1], v[3])}
		}
		for _, row := range v {
			k.write(storeFour, address{base: dst}, k.size, row)
			k.advance(dst, stride)
		}
	})
}

// stream takes whole cache lines.
func stream(k *kernel) {
	dst, src := k.declare("dst", "[]byte"), k.base(k.declare("src", "[]byte"))
	to, i := k.base(dst), k.integer(literal.with(0))
	k.stride(i, k.length(dst), cacheLine, func() {
		for at := 0; at < cacheLine; at += k.bytes {
			k.write(storePastCache, address{to, i, at}, 1, k.read(loadAll, address{src, i, at}, 1))
		}
	})
}

func narrow(k *kernel, convert func(*variable) *variable) {
	dst := k.base(k.declare("dst", "[]uint16"))
	n, read := inputs(k, []string{"x"}, nil)
	k.eachElement(n, 1, func(i *variable, _ int) {
		k.write(k.either(storeHalves, storeHalf), address{dst, i, 0}, 2, convert(read(i, 0)[0]))
	})
}

// toBF16 rounds to nearest even, except NaN, whose payload that could carry into infinity.
func toBF16(k *kernel, x *variable) *variable {
	const quietBit = 1 << 22
	odd := k.vector(and, k.vector(shiftRight.with(16), x), k.pattern(1))
	rounded := k.vector(addIntegers, x, k.vector(addIntegers, odd, k.pattern(0x7fff)))
	word := k.choose(k.vector(notLess, x, x), rounded, k.vector(or, x, k.pattern(quietBit)))
	return k.vector(packHalves, k.vector(shiftRight.with(16), word))
}
