package main

import (
	"fmt"
	"math"
	"math/bits"
	"slices"
)

// address is base + index elements + offset bytes. It need not have an index.
type address struct {
	base, index *variable
	offset      int
}

func shiftOf(size int) int { return bits.TrailingZeros(uint(size)) }

// locate puts an address of elements of some size into an instruction, and returns the operands after its first.
func (k *kernel) locate(in instruction, at address, size int) (instruction, []*variable) {
	text, operands := "({1})", []*variable{at.base}
	switch {
	case at.index == nil:
	case k.target == neon:
		operands[0] = k.integer(plusTimes(size), at.base, at.index)
	default:
		text, operands = fmt.Sprintf("({1})({2}*%d)", size), append(operands, at.index)
	}
	if at.offset != 0 {
		text = fmt.Sprint(at.offset, text)
	}
	return in.with(text), operands
}

func (k *kernel) read(in instruction, at address, size int) *variable {
	in, operands := k.locate(in, at, size)
	return k.vector(in, operands...)
}

// either chooses between an instruction on all lanes and its form for one.
func (k *kernel) either(all, one instruction) instruction {
	if k.single {
		return one
	}
	return all
}

func (k *kernel) load(at address) *variable { return k.read(k.either(loadAll, loadOne), at, k.size) }

// loadAhead also asks for the same place in the next page, which the processor's own prefetcher does not reach.
func (k *kernel) loadAhead(at address) *variable {
	const page = 4096
	if !k.single && k.target != neon {
		k.fetch(fetchFar, address{at.base, at.index, at.offset + page})
	}
	return k.load(at)
}

func (k *kernel) write(in instruction, at address, size int, v *variable) {
	in, operands := k.locate(in, at, size)
	k.emit(in, append([]*variable{v}, operands...)...)
}

func (k *kernel) store(at address, v *variable) { k.write(k.either(storeAll, storeOne), at, k.size, v) }

// storing runs one of two copies of body: that whose stores bypass the cache if a parameter is not 0.
func (k *kernel) storing(streams parameter, body func(store func(address, *variable))) {
	end := k.newLabel()
	k.unlessZero(k.value(streams), func() {
		body(func(at address, v *variable) { k.write(k.either(storePastCache, storeOne), at, k.size, v) })
		k.emit(jump.with(end))
	})
	body(k.store)
	k.place(end)
}

func (k *kernel) fetch(in instruction, at address) {
	in, operands := k.locate(in, at, k.size)
	k.emit(in, append(operands[:1:1], operands...)...)
}

// addFrom adds what is at an address to v. On x86 that is one instruction.
func (k *kernel) addFrom(v *variable, at address) {
	if k.target == neon || k.single {
		k.emit(add, v, v, k.load(at))
		return
	}
	k.write(instruction{avx2: "VADDPS @, {0}, {0}"}, at, k.size, v)
}

// indexed returns the address of the i'th element after p, for several accesses. NEON has to add them up first.
func (k *kernel) indexed(p, i *variable) address {
	if k.target == neon {
		return address{base: k.element(p, i)}
	}
	return address{p, i, 0}
}

func (at address) after(bytes int) address { return address{at.base, at.index, at.offset + bytes} }

// entry reads the i'th of the ints at a pointer.
func (k *kernel) entry(table *variable, i int) *variable {
	return k.integer(loadInteger.with(fmt.Sprintf("%d({1})", 8*i)), table)
}

// element returns a pointer to the i'th element after p, and advance moves p there.
func (k *kernel) element(p, i *variable) *variable {
	return k.integer(plusTimes(k.size), p, i)
}

func (k *kernel) advance(p, i *variable) { k.emit(plusTimes(k.size), p, p, i) }

// eachEntry runs body with a pointer to each entry of a slice, whose entries are some ints long.
func (k *kernel) eachEntry(table parameter, ints int, body func(entry *variable)) {
	at, end := k.base(table), k.length(table)
	for range shiftOf(ints) {
		k.emit(plusTimes(1), end, end, end)
	}
	k.emit(plusTimes(8), end, at, end)
	k.while(at, end, func() {
		body(at)
		k.emit(plus.with(8*ints), at, at)
	})
}

// repeat runs body as often as a parameter says.
func (k *kernel) repeat(times parameter, body func()) {
	i := k.integer(literal.with(0))
	k.while(i, k.value(times), func() {
		body()
		k.emit(plus.with(1), i, i)
	})
}

// stride runs body as long as step elements from i on are below n.
func (k *kernel) stride(i, n *variable, step int, body func()) {
	k.while(i, k.integer(plus.with(1-step), n), func() {
		body()
		k.emit(plus.with(step), i, i)
	})
}

// singly runs body on the elements from i up to n, one at a time, so that nothing past the end is touched.
func (k *kernel) singly(i, n *variable, body func()) {
	k.single = true
	k.stride(i, n, 1, body)
	k.single = false
}

// eachElement runs body on n elements: first on several vectors at a time, then on one, and then on single elements.
func (k *kernel) eachElement(n *variable, several int, body func(i *variable, vectors int)) {
	i := k.integer(literal.with(0))
	for _, vectors := range slices.Compact([]int{several, 1}) {
		k.stride(i, n, vectors*k.lanes(), func() { body(i, vectors) })
	}
	k.singly(i, n, func() { body(i, 1) })
}

// constant returns a new variable with x in every lane.
func (k *kernel) constant(x float64) *variable { return k.pattern(math.Float32bits(float32(x))) }

func (k *kernel) pattern(word uint32) *variable {
	if !slices.Contains(k.constants, word) {
		k.constants = append(k.constants, word)
	}
	return k.vector(broadcast.with(fmt.Sprintf("constants<>+%d(SB)", 4*slices.Index(k.constants, word))))
}

// several returns n variables that f makes.
func several(n int, f func(i int) *variable) (variables []*variable) {
	for i := range n {
		variables = append(variables, f(i))
	}
	return variables
}

// clamp keeps values between the two elements of a slice, unless that is empty.
func (k *kernel) clamp(bounds parameter, values []*variable) {
	k.unlessZero(k.length(bounds), func() {
		for i, bound := range []instruction{atLeast, atMost} {
			limit := k.read(broadcast, address{k.base(bounds), nil, i * k.size}, k.size)
			for _, v := range values {
				k.emit(bound, v, v, limit)
			}
		}
	})
}

// combiner sets dst, which may be an operand, to a function of a and b.
type combiner func(k *kernel, dst, a, b *variable)

func by(in instruction) combiner {
	return func(k *kernel, dst, a, b *variable) { k.emit(in, dst, a, b) }
}

// minimum and maximum are Go's min and max. Given NaN or two zeros, x86 returns a fixed one of its operands,
// so there they try both orders and merge the bits.
func minimum(k *kernel, dst, a, b *variable) {
	if k.target == neon {
		k.emit(atMost, dst, a, b)
		return
	}
	k.emit(or, dst, k.vector(atMost, a, b), k.vector(atMost, b, a))
}

func maximum(k *kernel, dst, a, b *variable) {
	if k.target == neon {
		k.emit(atLeast, dst, a, b)
		return
	}
	one, other := k.vector(atLeast, a, b), k.vector(atLeast, b, a)
	k.emit(sub, dst, k.vector(or, one, other), k.vector(xor, one, other))
}
