package main

func defineNorms(f *file) {
	f.define("normalise", "normalise", func(k *kernel) {
		n := newNorm(k)
		dst, x, bounds, streams := n.tensor("dst"), n.tensor("x"), k.declare("bounds", "[]float32"), k.declare("streams", "int")
		k.storing(streams, func(store func(address, *variable)) {
			n.each(func() {
				y := n.normalised(n.distance(x))
				k.clamp(bounds, []*variable{y})
				store(n.element(dst), y)
			})
		})
	})
	f.define("moments", "moments", func(k *kernel) {
		n := newNorm(k)
		first, second, x := n.tensor("first"), n.tensor("second"), n.tensor("x")
		n.each(func() {
			d := n.distance(x)
			n.accumulate(first, second, d, d)
		})
	})
	f.define("gradientMoments", "gradientMoments", func(k *kernel) {
		n := newNorm(k)
		first, second, x, dy, gate := n.tensor("first"), n.tensor("second"), n.tensor("x"), n.tensor("dy"), k.float("gate")
		n.each(func() {
			d := n.distance(x)
			n.accumulate(first, second, n.gradient(dy, d, gate), d)
		})
	})
	f.define("inputGradient", "inputGradient", func(k *kernel) {
		n := newNorm(k)
		dst, x, dy, slope, shift := n.tensor("dst"), n.tensor("x"), n.tensor("dy"), n.tensor("slope"), n.tensor("shift")
		streams, gate := k.declare("streams", "int"), k.float("gate")
		k.storing(streams, func(store func(address, *variable)) {
			n.each(func() {
				d, line := n.distance(x), k.load(n.channel(shift))
				k.emit(addProduct, line, d, k.load(n.channel(slope)))
				store(n.element(dst), k.vector(mul, k.vector(sub, n.gradient(dy, d, gate), line), k.load(n.channel(n.factor))))
			})
		})
	})
}

// norm is a kernel that takes the fields of the vector package's Norm.
type norm struct {
	*kernel
	count, mask            parameter
	centre, factor, offset *variable
	// i numbers the current element, and c its channel.
	i, c *variable
}

func newNorm(k *kernel) *norm {
	n := &norm{kernel: k, count: k.declare("n", "int"), mask: k.declare("mask", "int")}
	n.centre, n.factor, n.offset = n.tensor("centre"), n.tensor("factor"), n.tensor("offset")
	return n
}

func (n *norm) tensor(name string) *variable { return n.base(n.declare(name, "[]float32")) }

func (n *norm) each(body func()) {
	n.eachElement(n.value(n.count), 1, func(i *variable, _ int) {
		n.i, n.c = i, n.value(n.mask)
		n.emit(keepBits, n.c, i)
		body()
	})
}

func (n *norm) element(p *variable) address { return address{p, n.i, 0} }
func (n *norm) channel(p *variable) address { return address{p, n.c, 0} }

func (n *norm) distance(x *variable) *variable {
	return n.vector(sub, n.loadAhead(n.element(x)), n.load(n.channel(n.centre)))
}

func (n *norm) normalised(distance *variable) *variable {
	y := n.load(n.channel(n.offset))
	n.emit(addProduct, y, distance, n.load(n.channel(n.factor)))
	return y
}

func (n *norm) gradient(dy, distance, gate *variable) *variable {
	return n.vector(andNot, n.loadAhead(n.element(dy)), n.vector(notLess, gate, n.normalised(distance)))
}

func (n *norm) accumulate(first, second, g, distance *variable) {
	n.store(n.channel(first), n.vector(add, n.load(n.channel(first)), g))
	sum := n.load(n.channel(second))
	n.emit(addProduct, sum, g, distance)
	n.store(n.channel(second), sum)
}
