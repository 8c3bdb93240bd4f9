package main

import "math"

func defineElements(f *file) {
	binary := func(name string, combine combiner) {
		f.define("binary"+name, "binary["+name+"]", func(k *kernel) {
			mapElements(k, []string{"x", "y"}, nil, func(v ...*variable) *variable {
				combine(k, v[0], v[0], v[1])
				return v[0]
			})
		})
	}
	binary("Add", by(add))
	binary("Sub", by(sub))
	binary("Mul", by(mul))
	binary("Div", by(div))
	binary("Min", minimum)
	binary("Max", maximum)
	binary("ReluGrad", func(k *kernel, dst, dy, y *variable) { k.emit(andNot, dst, dy, k.vector(notLess, k.vector(zero), y)) })
	binary("Leaky", func(k *kernel, dst, x, slope *variable) {
		positive := k.vector(greater, x, k.vector(zero))
		k.emit(or, dst, k.vector(and, x, positive), k.vector(andNot, k.vector(mul, x, slope), positive))
	})
	f.define("mulAdd", "mulAdd", func(k *kernel) {
		mapElements(k, []string{"x", "y", "z"}, nil, func(v ...*variable) *variable {
			k.emit(addProduct, v[2], v[0], v[1])
			return v[2]
		})
	})
	f.define("fill", "fill", func(k *kernel) {
		dst, value := k.declare("dst", "[]float32"), k.float("value")
		base := k.base(dst)
		k.eachElement(k.length(dst), 1, func(i *variable, _ int) { k.store(address{base, i, 0}, value) })
	})
	f.define("rescale", "rescale", func(k *kernel) {
		mapElements(k, []string{"x"}, []string{"centre", "scale"}, func(v ...*variable) *variable {
			return k.vector(mul, k.vector(sub, v[0], v[1]), v[2])
		})
	})

	f.define("largest", "largest", func(k *kernel) {
		reduce(k, []string{"x"}, nil, math.Inf(-1), maximum, func(total *variable, v ...*variable) { maximum(k, total, total, v[0]) })
	})
	f.define("least", "least", func(k *kernel) {
		reduce(k, []string{"x"}, nil, math.Inf(1), minimum, func(total *variable, v ...*variable) { minimum(k, total, total, v[0]) })
	})
	f.define("accumulate", "accumulate", func(k *kernel) {
		totals, x := k.declare("totals", "[]float64"), k.base(k.declare("x", "[]float32"))
		to, i := k.base(totals), k.integer(literal.with(0))
		k.stride(i, k.length(totals), k.lanes()/2, func() {
			wide := k.vector(widenF32, k.read(loadHalves, address{x, i, 0}, 4))
			k.write(storeAll, address{to, i, 0}, 8, k.vector(addDoubles, k.read(loadAll, address{to, i, 0}, 8), wide))
		})
	})
	f.define("sum", "sum", func(k *kernel) {
		reduce(k, []string{"x"}, []string{"centre"}, 0, by(add), func(total *variable, v ...*variable) {
			k.emit(add, total, total, k.vector(sub, v[0], v[1]))
		})
	})
	f.define("squares", "squares", func(k *kernel) {
		reduce(k, []string{"x"}, []string{"centre"}, 0, by(add), func(total *variable, v ...*variable) {
			distance := k.vector(sub, v[0], v[1])
			k.emit(addProduct, total, distance, distance)
		})
	})
	f.define("dot", "dot", func(k *kernel) {
		reduce(k, []string{"x", "y"}, nil, 0, by(add), func(total *variable, v ...*variable) { k.emit(addProduct, total, v[0], v[1]) })
	})
	f.define("fourDots", "fourDots", func(k *kernel) { fourDots(k, "[]float32", 4, k.load) })
	f.define("fourDotsF16", "fourDotsF16", func(k *kernel) { fourDots(k, "[]uint16", 2, k.widening(widenF16)) })
	f.define("fourDotsBF16", "fourDotsBF16", func(k *kernel) { fourDots(k, "[]uint16", 2, k.widening(widenBF16)) })
	f.define("exponentiate", "exponentiate", exponentiate)
}

// inputs declares slices of one length, and then floats. It returns that length, and a reader of them all.
func inputs(k *kernel, slices, floats []string) (n *variable, read func(i *variable, offset int) []*variable) {
	bases := several(len(slices), func(j int) *variable {
		p := k.declare(slices[j], "[]float32")
		if j == 0 {
			n = k.length(p)
		}
		return k.base(p)
	})
	scalars := several(len(floats), func(j int) *variable { return k.float(floats[j]) })
	return n, func(i *variable, offset int) []*variable {
		return append(several(len(bases), func(j int) *variable { return k.load(address{bases[j], i, offset}) }), scalars...)
	}
}

// mapElements stores a function of the inputs' elements in dst.
func mapElements(k *kernel, slices, floats []string, f func(...*variable) *variable) {
	dst := k.base(k.declare("dst", "[]float32"))
	n, read := inputs(k, slices, floats)
	k.eachElement(n, k.vectors/8, func(i *variable, vectors int) {
		k.together(vectors, func(j int) { k.store(address{dst, i, j * k.bytes}, f(read(i, j*k.bytes)...)) })
	})
}

// reduce folds the inputs' elements into several totals, which need not wait for each other, and merges those.
func reduce(k *kernel, slices, floats []string, initial float64, merge combiner, fold func(*variable, ...*variable)) {
	n, read := inputs(k, slices, floats)
	totals := several(4, func(int) *variable { return k.constant(initial) })
	i, total := k.integer(literal.with(0)), totals[0]
	k.stride(i, n, len(totals)*k.lanes(), func() {
		for j, total := range totals {
			fold(total, read(i, j*k.bytes)...)
		}
	})
	for _, other := range totals[1:] {
		merge(k, total, total, other)
	}
	k.stride(i, n, k.lanes(), func() { fold(total, read(i, 0)...) })
	mergeLanes(k, merge, total)
	k.singly(i, n, func() { fold(total, read(i, 0)...) })
	k.give(total)
}

func mergeLanes(k *kernel, merge combiner, total *variable) {
	for _, swap := range swaps[:shiftOf(k.lanes())] {
		merge(k, total, total, k.vector(swap, total))
	}
}

// fourDots reads four rows at once, which keeps more of them on their way from memory. It fetches what lies some
// elements ahead.
func fourDots(k *kernel, goType string, size int, load func(address) *variable) {
	dst, x, y, starts := k.base(k.declare("dst", "[]float32")), k.declare("x", "[]float32"), k.declare("y", goType), k.declare("starts", "[]int")
	ahead := k.declare("ahead", "int")
	rows := several(4, func(j int) *variable { return k.integer(plusTimes(size), k.base(y), k.entry(k.base(starts), j)) })
	totals := several(4, func(int) *variable { return k.vector(zero) })
	i, n, base := k.integer(literal.with(0)), k.length(x), k.base(x)
	fold := func() {
		factor := k.load(address{base, i, 0})
		for j, total := range totals {
			k.emit(addProduct, total, factor, load(address{rows[j], i, 0}))
		}
	}
	k.stride(i, n, k.lanes(), func() {
		fold()
		later := k.integer(plusTimes(1), i, k.value(ahead))
		for _, row := range rows {
			k.fetch(fetchNear, address{base: k.integer(plusTimes(size), row, later)})
		}
	})
	k.together(len(totals), func(j int) { mergeLanes(k, by(add), totals[j]) })
	k.singly(i, n, fold)
	for j, total := range totals {
		at := address{dst, nil, j * k.size}
		k.write(storeOne, at, k.size, k.vector(add, total, k.read(loadOne, at, k.size)))
	}
}

// exponentiate finds the top of every row before it takes any power, so that one row need not wait for the last.
func exponentiate(k *kernel) {
	dst, x, stride, n := k.declare("dst", "[]float32"), k.declare("x", "[]float32"), k.declare("stride", "int"), k.declare("n", "int")
	tops, sums := k.declare("tops", "[]float32"), k.declare("sums", "[]float32")
	// eachRow gives each row's result, which is folded from its elements, to a slice.
	eachRow := func(results parameter, initial float64, merge combiner, prepare func(row, first *variable) func(i *variable, offset int) *variable) {
		row, first := k.integer(literal.with(0)), k.integer(literal.with(0))
		k.while(row, k.length(results), func() {
			term, total, i := prepare(row, first), k.constant(initial), k.integer(literal.with(0))
			fold := func(vectors int) {
				terms := make([]*variable, vectors)
				k.together(vectors, func(j int) { terms[j] = term(i, j*k.bytes) })
				for _, v := range terms {
					merge(k, total, total, v)
				}
			}
			for _, vectors := range []int{k.vectors / 8, 1} {
				k.stride(i, k.value(n), vectors*k.lanes(), func() { fold(vectors) })
			}
			mergeLanes(k, merge, total)
			k.singly(i, k.value(n), func() { fold(1) })
			k.write(storeOne, address{k.base(results), row, 0}, k.size, total)
			k.emit(increase.with(stride.at("", 0)), first)
			k.emit(plus.with(1), row, row)
		})
	}
	eachRow(tops, -math.MaxFloat32, by(atLeast), func(_, first *variable) func(*variable, int) *variable {
		from := k.element(k.base(x), first)
		return func(i *variable, offset int) *variable { return k.load(address{from, i, offset}) }
	})
	eachRow(sums, 0, by(add), func(row, first *variable) func(*variable, int) *variable {
		from, to := k.element(k.base(x), first), k.element(k.base(dst), first)
		top := k.read(broadcast, address{k.base(tops), row, 0}, k.size)
		return func(i *variable, offset int) *variable {
			power := exp(k, k.vector(sub, k.load(address{from, i, offset}), top))
			k.store(address{to, i, offset}, power)
			return power
		}
	})
}
