package main

import "fmt"

func defineCodes(f *file) {
	for _, bits := range []int{2, 4, 8} {
		for signed, kind := range []string{"Unsigned", "Signed"} {
			define := func(name string, describe func(*decoder)) {
				f.define(fmt.Sprint(name, kind, bits), fmt.Sprintf("%s[%d][%d]", name, bits, signed), func(k *kernel) {
					describe(newDecoder(k, bits, signed == 1))
				})
			}
			define("decode", (*decoder).decode)
			define("codeDots", (*decoder).dots)
		}
	}
	f.define("addMultiple", "addMultiple", func(k *kernel) {
		dst, x, factor := k.declare("dst", "[]int32"), k.base(k.declare("x", "[]int32")), k.declare("factor", "int32")
		to, by := k.base(dst), k.vector(broadcast.with(factor.at("", 0)))
		k.eachElement(k.length(dst), 1, func(i *variable, _ int) {
			product := k.vector(mulIntegers, k.load(address{x, i, 0}), by)
			k.store(address{to, i, 0}, k.vector(addIntegers, k.load(address{to, i, 0}), product))
		})
	})
	f.define("scaleSums", "scaleSums", func(k *kernel) {
		dst, sums := k.base(k.declare("dst", "[]float32")), k.base(k.declare("sums", "[]int32"))
		n, read := inputs(k, []string{"scale", "bias"}, []string{"low", "high"})
		k.eachElement(n, 1, func(i *variable, _ int) {
			v := read(i, 0)
			result := k.vector(add, k.vector(mul, k.vector(toFloat, k.load(address{sums, i, 0})), v[0]), v[1])
			k.store(address{dst, i, 0}, k.vector(atMost, k.vector(atLeast, result, v[2]), v[3]))
		})
	})
	f.define("toBytes", "toBytes", func(k *kernel) {
		dst := k.base(k.declare("dst", "[]byte"))
		n, read := inputs(k, []string{"x"}, nil)
		zero, rounder, low := k.vector(broadcast.with(k.declare("zero", "int32").at("", 0))), k.constant(3<<22), k.pattern(0xff)
		k.eachElement(n, 1, func(i *variable, _ int) {
			word := k.vector(and, k.vector(addIntegers, k.vector(add, read(i, 0)[0], rounder), zero), low)
			k.write(k.either(storeBytes, storeByte), address{dst, i, 0}, 1, k.vector(packBytes, k.vector(packHalves, word)))
		})
	})
}

// decoder reads integer codes of some width, a vector of them at a time.
type decoder struct {
	*kernel
	bits   int
	signed bool
	// codes is where the next lies. A lane takes the word that words names, and shifts its code to the top of that.
	codes, words, shifts *variable
}

func newDecoder(k *kernel, bits int, signed bool) *decoder {
	codes, places := k.base(k.declare("codes", "[]byte")), k.base(k.declare("places", "[]uint32"))
	return &decoder{k, bits, signed, codes, k.load(address{base: places}), k.load(address{places, nil, cacheLine})}
}

// next returns (code - zero) * scale.
func (d *decoder) next(zero, scale *variable) *variable {
	size := d.lanes() * d.bits / 8
	v := d.read(loadRepeated[size], address{base: d.codes}, 1)
	if d.emit(plus.with(size), d.codes, d.codes); size > 4 {
		d.emit(pickWords, v, v, d.words)
	}
	down := shiftRight.with(32 - d.bits)
	if d.signed {
		down = shiftRightSigned(32 - d.bits)
	}
	v = d.vector(toFloat, d.vector(down, d.vector(shiftEach, v, d.shifts)))
	return d.vector(mul, d.vector(sub, v, zero), scale)
}

func (d *decoder) decode() {
	dst, zero, scale := d.declare("dst", "[]float32"), d.float("zero"), d.float("scale")
	to, i := d.base(dst), d.integer(literal.with(0))
	d.stride(i, d.length(dst), d.lanes(), func() { d.store(address{to, i, 0}, d.next(zero, scale)) })
}

func (d *decoder) dots() {
	const distance = 2048
	dst, x := d.declare("dst", "[]float32"), d.declare("x", "[]float32")
	zeros, scales, group := d.base(d.declare("zeros", "[]float32")), d.base(d.declare("scales", "[]float32")), d.declare("group", "int")
	row, from := d.integer(literal.with(0)), d.base(x)
	d.stride(row, d.length(dst), 1, func() {
		totals, i := several(2, func(int) *variable { return d.vector(zero) }), d.integer(literal.with(0))
		d.while(i, d.length(x), func() {
			zero, scale := d.read(broadcast, address{base: zeros}, d.size), d.read(broadcast, address{base: scales}, d.size)
			d.emit(plus.with(d.size), zeros, zeros)
			d.emit(plus.with(d.size), scales, scales)
			end := d.integer(plusTimes(1), i, d.value(group))
			d.loop(func(top string) {
				d.fetch(fetchNear, address{d.codes, nil, distance})
				for j, total := range totals {
					d.emit(addProduct, total, d.next(zero, scale), d.load(address{from, i, j * d.bytes}))
				}
				d.emit(plus.with(len(totals)*d.lanes()), i, i)
				d.emit(jumpIfLess.with(top), i, end)
			})
		})
		total := d.vector(add, totals[0], totals[1])
		mergeLanes(d.kernel, by(add), total)
		d.write(storeOne, address{d.base(dst), row, 0}, d.size, total)
	})
}
