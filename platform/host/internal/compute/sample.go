package compute

import (
	"encoding/binary"
	"math"

	"gonum.org/v1/gonum/mathext"

	"github.com/streamexec/streamexec/executor"
	"github.com/streamexec/streamexec/internal/base/half"
	"github.com/streamexec/streamexec/internal/base/hostmem"
	"github.com/streamexec/streamexec/rand/randdriver"
)

// Sample draws random values.
func Sample(p randdriver.Sample, args Args) {
	var block func(i int) [4]uint32
	if p.Given {
		blocks := hostmem.Slice[[4]uint32](args.Operands[1], p.Blocks())
		block = func(i int) [4]uint32 { return blocks[i] }
	} else {
		block = takeBlocks(args.Operands[0], p.Blocks()).block
	}
	y, size := hostmem.Slice[byte](args.Operands[2], p.Count*p.DType.Size()), p.PerBlock()*p.DType.Size()
	eachRandomPiece(p.Blocks(), func(blocks span, _ *scratch) {
		drawn := make([]byte, 0, size+8)
		for i := blocks.start; i < blocks.end; i++ {
			copy(y[i*size:], draw{&p, block(i)}.appendTo(drawn))
		}
	})
}

// draw makes the values of one block.
type draw struct {
	*randdriver.Sample
	words [4]uint32
}

func (d draw) appendTo(data []byte) []byte {
	if d.Kind == randdriver.Bits {
		for _, word := range d.words {
			data = binary.LittleEndian.AppendUint32(data, word)
		}
		return data
	}
	for i := 0; i < d.PerBlock(); i += 2 {
		first, second := d.pair(i)
		data = appendElement(appendElement(data, d.DType, first), d.DType, second)
	}
	return data
}

// pair returns values i and i+1.
func (d draw) pair(i int) (first, second float64) {
	if d.Kind != randdriver.Normal && d.Kind != randdriver.LogNormal {
		return d.value(i), d.value(i + 1)
	}
	u := float64(float32(d.words[i]|1)) * 0x1p-32
	if d.DType == executor.F64 {
		u = d.fraction(i, 1)
	}
	radius := d.Scale * math.Sqrt(-2*math.Log(u))
	sin, cos := math.Sincos(2 * math.Pi * d.fraction(i+1, 0))
	if first, second = d.Shift+radius*cos, d.Shift+radius*sin; d.Kind == randdriver.LogNormal {
		return math.Exp(first), math.Exp(second)
	}
	return first, second
}

func (d draw) value(i int) float64 {
	var z float64
	switch {
	case d.Kind == randdriver.Bernoulli && int64(d.words[i]) < d.Threshold:
		return 1
	case d.Kind == randdriver.Bernoulli:
		return 0
	case d.Kind == randdriver.Uniform:
		z = d.fraction(i, 0)
	default:
		// The smaller of the two tails is the more precise.
		u := d.fraction(i, 1)
		below, above := d.Below+u*d.Within, d.Above+(1-u)*d.Within
		if z = mathext.NormalQuantile(min(below, above)); below >= above {
			z = -z
		}
	}
	return min(max(d.Shift+d.Scale*z, d.Lowest), d.Highest)
}

// fraction returns the leading bits of value i's words, with lastBit set in them.
func (d draw) fraction(i int, lastBit uint64) float64 {
	if d.DType == executor.F64 {
		return float64((uint64(d.words[2*i+1])<<32|uint64(d.words[2*i]))>>11|lastBit) * 0x1p-53
	}
	return float64(uint64(d.words[i]>>8)|lastBit) * 0x1p-24
}

// appendElement may write up to 8 bytes past the end of data.
func appendElement(data []byte, t executor.DType, v float64) []byte {
	var bits uint64
	switch t {
	case executor.F16:
		bits = uint64(half.ToF16(float32(v)))
	case executor.BF16:
		bits = uint64(half.ToBF16(float32(v)))
	case executor.F32:
		bits = uint64(math.Float32bits(float32(v)))
	case executor.F64:
		bits = math.Float64bits(v)
	default:
		bits = uint64(v)
	}
	return binary.LittleEndian.AppendUint64(data, bits)[:len(data)+t.Size()]
}
