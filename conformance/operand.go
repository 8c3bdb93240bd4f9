package conformance

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"math"
	"slices"

	"github.com/streamexec/streamexec/conformance/internal/reference"
	"github.com/streamexec/streamexec/executor"
)

// Repeated, each of these words is a NaN in every floating-point format, so that reading it spoils a result.
// They differ, so that copying one over another shows.
const (
	inputGuard  = 0x7ff5
	outputGuard = 0x7ff9
	poison      = 0x7ffa
)

// guardSize keeps what lies between two guards as aligned as a buffer of its own.
const guardSize = 512

var (
	floats  = []executor.DType{executor.F32, executor.F16, executor.BF16}
	formats = map[executor.DType]reference.Format{
		executor.F16: reference.F16, executor.BF16: reference.BF16, executor.F32: reference.F32, executor.F64: reference.F64,
	}
)

// normal returns seeded random values that a type holds exactly.
func (t *trial) normal(dtype executor.DType, mean, deviation float64, dims ...int) reference.Array {
	format := formats[dtype]
	return reference.Generate(dims, func(int) float64 { return format.Round(mean + deviation*t.random.NormFloat64()) })
}

// plant puts values at even distances through an array, from its first element to its last.
func plant(a reference.Array, values ...float64) {
	for i, v := range values {
		a.Data[i*(len(a.Data)-1)/max(len(values)-1, 1)] = v
	}
}

// plantSpecials scatters NaN and the infinities through an array.
func plantSpecials(a reference.Array) {
	plant(a, math.NaN(), math.Inf(1), math.NaN(), math.Inf(-1), math.NaN())
}

func repeatWord(word uint16, size int) []byte {
	return bytes.Repeat(binary.LittleEndian.AppendUint16(nil, word), size/2)
}

func encode(dtype executor.DType, values []float64) []byte {
	format, size := formats[dtype], dtype.Size()
	data := make([]byte, len(values)*size+8)
	for i, v := range values {
		binary.LittleEndian.PutUint64(data[i*size:], format.Bits(v))
	}
	return data[:len(values)*size]
}

func decode(format reference.Format, element []byte) float64 {
	var word [8]byte
	copy(word[:], element)
	return format.Value(binary.LittleEndian.Uint64(word[:]))
}

// guarded is a tensor with guard bytes on both sides.
type guarded struct {
	name   string
	tensor *executor.Tensor
	guards [2]*executor.Buffer
	word   uint16
}

// newGuarded allocates a tensor that starts shift bytes past an aligned address.
func (t *trial) newGuarded(name string, shape executor.Shape, word uint16, shift int) guarded {
	start := guardSize + shift
	whole := t.alloc(t.stream, start+shape.Size()+guardSize)
	return guarded{
		name:   name,
		tensor: must(must(whole.View(start, shape.Size())).Tensor(shape)),
		guards: [2]*executor.Buffer{must(whole.View(0, start)), must(whole.View(start+shape.Size(), guardSize))},
		word:   word,
	}
}

func (g guarded) resetGuards(t *trial) {
	for _, guard := range g.guards {
		if g.tensor.Shape().Size()%2 != 0 { // The second guard is not aligned for Memset16.
			check(t.stream.Write(guard, repeatWord(g.word, guard.Size())))
			continue
		}
		check(t.stream.Memset16(guard, g.word))
	}
}

func (g guarded) checkGuards(t *trial) error {
	for side, guard := range g.guards {
		switch i := mismatch(t.read(t.stream, guard), repeatWord(g.word, guard.Size())); {
		case i >= 0 && side == 0:
			return fmt.Errorf("%s: overrun: a write %d bytes before its start", g.name, guard.Size()-i)
		case i >= 0:
			return fmt.Errorf("%s: overrun: a write %d bytes past its end", g.name, i)
		}
	}
	return nil
}

// mismatch returns the first index at which two slices of one length differ, or -1.
func mismatch(got, want []byte) int {
	if bytes.Equal(got, want) {
		return -1
	}
	i := 0
	for got[i] == want[i] {
		i++
	}
	return i
}

// compare checks the elements of a tensor from first on.
func (g guarded) compare(t *trial, first int, got []byte, want reference.Array) error {
	shape := g.tensor.Shape()
	format, size := formats[shape.DType], shape.DType.Size()
	unwritten := repeatWord(poison, size)
	var wrong []int
	for i, v := range want.Data {
		element := got[i*size:][:size]
		stored := decode(format, element)
		share := format.Error(stored, v, want.Slack[i])
		t.distance += math.Abs(stored - v)
		if share > 1 || bytes.Equal(element, unwritten) {
			wrong = append(wrong, i)
		}
		if !math.IsInf(share, 0) {
			t.result.WorstError = max(t.result.WorstError, share)
		}
	}
	if len(wrong) == 0 {
		return nil
	}
	i := wrong[0]
	element := got[i*size:][:size]
	found := fmt.Sprintf("got %.9g", decode(format, element))
	if slices.Equal(element, unwritten) {
		found = "never written"
	}
	return fmt.Errorf("%s%v of %v: %s, want %.9g ± %.2g (%d of %d elements are wrong, the last at %v)",
		g.name, reference.Index(shape.Dims, first+i), shape, found, want.Data[i], want.Slack[i]+format.Spacing(want.Data[i])/2,
		len(wrong), len(want.Data), reference.Index(shape.Dims, first+wrong[len(wrong)-1]))
}

// operand is a tensor that is put in a known state before a run and checked after it.
type operand interface {
	reset(*trial)
	check(*trial) error
}

// whole is an operand that is checked in full.
type whole struct {
	guarded
	before []byte           // nil to poison it
	want   *reference.Array // nil if it must not change
}

func (w *whole) reset(t *trial) {
	w.resetGuards(t)
	if w.before == nil {
		check(t.stream.Memset16(w.tensor.Buffer(), poison))
	} else {
		check(t.stream.Write(w.tensor.Buffer(), w.before))
	}
}

func (w *whole) check(t *trial) error {
	if err := w.checkGuards(t); err != nil {
		return err
	}
	got := t.read(t.stream, w.tensor.Buffer())
	if w.want != nil {
		return w.compare(t, 0, got, *w.want)
	}
	if i := mismatch(got, w.before); i >= 0 {
		shape := w.tensor.Shape()
		return fmt.Errorf("%s%v: an input was changed", w.name, reference.Index(shape.Dims, i/shape.DType.Size()))
	}
	return nil
}
