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
	f.define("rescale", "rescale", func(k *kernel) {
		mapElements(k, []string{"x"}, []string{"centre", "scale"}, func(v ...*variable) *variable {
			return k.vector(mul, k.vector(sub, v[0], v[1]), v[2])
		})
	})

	f.define("largest", "largest", func(k *kernel) {
		reduce(k, []string{"x"}, nil, math.Inf(-1), maximum, func(total *variable, v ...*variable) { maximum(k, total, total, v[0]) })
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
	k.eachElement(n, 1, func(i *variable, _ int) { k.store(address{dst, i, 0}, f(read(i, 0)...)) })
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
	for _, swap := range swaps[:shiftOf(k.lanes())] {
		merge(k, total, total, k.vector(swap, total))
	}
	k.singly(i, n, func() { fold(total, read(i, 0)...) })
	k.give(total)
}
