package main

import (
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"
)

// variable is a vector or an integer. It holds a register from the first line that mentions it to the last,
// or to the end of a loop that it enters.
type variable struct {
	vector      bool
	first, last int
	register    int
}

type line struct {
	text     string
	operands []*variable
}

// kernel is a function being described.
type kernel struct {
	*file
	parameters []string
	result     string
	frame      int
	lines      []line
	// loops holds the first line of each loop and its last, from the innermost.
	loops  [][2]int
	labels int
	// size is that of an element in bytes, and single is set while loads and stores move only one.
	size   int
	single bool
}

func (k *kernel) lanes() int { return k.bytes / k.size }

func (k *kernel) emit(in instruction, operands ...*variable) {
	k.lines = append(k.lines, line{in.on(k.target), operands})
}

// vector and integer return the result of an instruction in a new variable.
func (k *kernel) vector(in instruction, operands ...*variable) *variable {
	v := &variable{vector: true}
	k.emit(in, append([]*variable{v}, operands...)...)
	return v
}

func (k *kernel) integer(in instruction, operands ...*variable) *variable {
	v := &variable{}
	k.emit(in, append([]*variable{v}, operands...)...)
	return v
}

// parameter is an argument's place in the frame. A kernel reads it where it needs it, which spares registers.
type parameter struct {
	name   string
	offset int
}

func (k *kernel) declare(name, goType string) parameter {
	p := parameter{name, k.frame}
	k.parameters = append(k.parameters, name+" "+goType)
	switch {
	case strings.HasPrefix(goType, "[]"):
		k.frame += 24
	case goType == "float32" || goType == "int32":
		k.frame += 4
	default:
		k.frame += 8
	}
	return p
}

func (p parameter) at(suffix string, offset int) string {
	return fmt.Sprintf("%s%s+%d(FP)", p.name, suffix, p.offset+offset)
}

func (k *kernel) value(p parameter) *variable  { return k.integer(loadInteger.with(p.at("", 0))) }
func (k *kernel) base(p parameter) *variable   { return k.integer(loadInteger.with(p.at("_base", 0))) }
func (k *kernel) length(p parameter) *variable { return k.integer(loadInteger.with(p.at("_len", 8))) }

// float declares a parameter, and returns it in every lane. Floats must come after the other parameters.
func (k *kernel) float(name string) *variable {
	return k.vector(broadcast.with(k.declare(name, "float32").at("", 0)))
}

// give returns the first lane of v.
func (k *kernel) give(v *variable) {
	result := parameter{"ret", (k.frame + 7) / 8 * 8}
	k.result, k.frame = " float32", result.offset+4
	k.emit(storeOne.with(result.at("", 0)), v)
}

func (k *kernel) newLabel() string {
	k.labels++
	return fmt.Sprint("l", k.labels)
}

func (k *kernel) place(label string) { k.lines = append(k.lines, line{text: label + ":"}) }

// loop runs body, which may end with a jump to top.
func (k *kernel) loop(body func(top string)) {
	top, start := k.newLabel(), len(k.lines)
	k.place(top)
	body(top)
	k.loops = append(k.loops, [2]int{start, len(k.lines) - 1})
}

// while repeats body as long as a is below b.
func (k *kernel) while(a, b *variable, body func()) {
	test := k.newLabel()
	k.emit(jump.with(test))
	k.loop(func(top string) {
		body()
		k.place(test)
		k.emit(jumpIfLess.with(top), a, b)
	})
}

// together runs n bodies that have no jumps a line at a time, in turn, so that none waits for its own last result.
func (k *kernel) together(n int, body func(j int)) {
	start := len(k.lines)
	for j := range n {
		body(j)
	}
	inOrder := slices.Clone(k.lines[start:])
	each := len(inOrder) / n
	for i, l := range inOrder {
		k.lines[start+i%each*n+i/each] = l
	}
}

// unlessZero runs body if v is not 0.
func (k *kernel) unlessZero(v *variable, body func()) {
	end := k.newLabel()
	k.emit(jumpIfZero.with(end), v)
	body()
	k.place(end)
}

// lifetimes finds the first and the last line of each variable, and returns them all in order.
func (k *kernel) lifetimes() (variables []*variable) {
	for i, l := range k.lines {
		for _, v := range l.operands {
			if !slices.Contains(variables, v) {
				v.first, variables = i, append(variables, v)
			}
			v.last = i
		}
	}
	for _, loop := range k.loops {
		for _, v := range variables {
			if v.first < loop[0] && v.last >= loop[0] {
				v.last = max(v.last, loop[1])
			}
		}
	}
	return variables
}

// assemble gives each variable a register, and returns the text.
func (k *kernel) assemble() string {
	variables := k.lifetimes()
	for i, v := range variables {
		taken := func(other *variable) bool {
			return other.vector == v.vector && other.register == v.register && other.last >= v.first
		}
		for slices.ContainsFunc(variables[:i], taken) {
			v.register++
		}
		if v.vector && v.register >= k.vectors || !v.vector && v.register >= len(k.integers) {
			panic(fmt.Sprintf("%s has too few registers for the kernel that takes %v", k.name, k.parameters))
		}
	}
	var text strings.Builder
	for _, l := range k.lines {
		for statement := range strings.SplitSeq(l.text, "; ") {
			if !strings.HasSuffix(statement, ":") {
				text.WriteString("\t")
			}
			text.WriteString(k.render(statement, l.operands) + "\n")
		}
	}
	return text.String()
}

var placeholder = regexp.MustCompile(`\{[xh]?\d\}`)

func (k *kernel) render(statement string, operands []*variable) string {
	if strings.HasPrefix(statement, "0x") {
		return k.encode(statement, operands)
	}
	if rest, ok := strings.CutPrefix(statement, "VEX "); ok {
		return encodeVEX(rest, operands[0].register, operands[2].register, operands[1].register)
	}
	if k.size == 8 {
		statement = toDouble.Replace(statement)
	}
	return placeholder.ReplaceAllStringFunc(statement, func(p string) string {
		v, prefix := operands[p[len(p)-2]-'0'], k.prefix
		switch {
		case !v.vector:
			return k.integers[v.register]
		case p[1] == 'x' && k.target != neon:
			prefix = "X"
		case p[1] == 'x' || p[1] == 'h':
			prefix = k.halfPrefix
		}
		return prefix + strconv.Itoa(v.register)
	})
}

// encode writes a NEON instruction that Go's assembler lacks.
func (k *kernel) encode(statement string, operands []*variable) string {
	const doubleBit = 1 << 22
	opcode, mnemonic, _ := strings.Cut(statement, " ")
	word, err := strconv.ParseUint(opcode, 0, 32)
	if err != nil {
		panic(err)
	}
	if k.size == 8 {
		word |= doubleBit
	}
	for i, v := range operands {
		word |= uint64(v.register) << []int{0, 5, 16}[i]
		mnemonic += fmt.Sprint(" v", v.register)
	}
	return fmt.Sprintf("WORD $%#08x // %s", word, mnemonic)
}

// encodeVEX writes an instruction on 32 bytes for which Go's assembler has only AVX-512's encoding.
func encodeVEX(statement string, dst, first, second int) string {
	opcode, mnemonic, _ := strings.Cut(statement, " ")
	return fmt.Sprintf("BYTE $0xc4; BYTE $%#x; BYTE $%#x; BYTE $%s; BYTE $%#x // %s y%d y%d y%d",
		0xe2^dst>>3<<7^second>>3<<5, 0x7d^first<<3, opcode, 0xc0|dst&7<<3|second&7, mnemonic, dst, first, second)
}
