package executor

import (
	"fmt"
	"reflect"
	"strconv"
	"strings"

	"github.com/streamexec/streamexec/internal/base/errs"
	"github.com/streamexec/streamexec/internal/base/half"
)

// DType is the type of a tensor's elements. The zero value is no type.
type DType uint8

// The element types.
const (
	Bool DType = iota + 1
	I8
	I16
	I32
	I64
	U8
	U16
	U32
	U64
	F16
	BF16
	F32
	F64
	C64
	C128
	// The eight-bit floats are for storage: graphs move them and cast them, and quantised products read them. They have
	// no [Element], so their data is given as bytes. The first two are NVIDIA's, and those of AMD's newest cards.
	// The FNUZ pair, which has neither infinities nor -0, is that of AMD's MI300.
	F8E4M3
	F8E5M2
	F8E4M3FNUZ
	F8E5M2FNUZ
)

// Element is the Go type of a DType's elements.
type Element interface {
	bool | int8 | int16 | int32 | int64 | uint8 | uint16 | uint32 | uint64 |
		Float16 | BFloat16 | float32 | float64 | complex64 | complex128
}

type dtypeInfo struct {
	name    string
	aliases string
	size    int
	goType  reflect.Type
}

func describe[T Element](name, aliases string) dtypeInfo {
	t := reflect.TypeFor[T]()
	return dtypeInfo{name, aliases, int(t.Size()), t}
}

var dtypes = [...]dtypeInfo{
	Bool: describe[bool]("bool", ""),
	I8:   describe[int8]("i8", "int8"),
	I16:  describe[int16]("i16", "int16"),
	I32:  describe[int32]("i32", "int32"),
	I64:  describe[int64]("i64", "int64"),
	U8:   describe[uint8]("u8", "uint8"),
	U16:  describe[uint16]("u16", "uint16"),
	U32:  describe[uint32]("u32", "uint32"),
	U64:  describe[uint64]("u64", "uint64"),
	F16:  describe[Float16]("f16", "float16 fp16 half"),
	BF16: describe[BFloat16]("bf16", "bfloat16"),
	F32:  describe[float32]("f32", "float32 fp32"),
	F64:  describe[float64]("f64", "float64 fp64"),
	C64:  describe[complex64]("c64", "complex64"),
	C128: describe[complex128]("c128", "complex128"),

	F8E4M3:     {name: "f8e4m3", aliases: "float8e4m3fn float8_e4m3fn", size: 1},
	F8E5M2:     {name: "f8e5m2", aliases: "float8e5m2 float8_e5m2", size: 1},
	F8E4M3FNUZ: {name: "f8e4m3fnuz", aliases: "float8e4m3fnuz float8_e4m3fnuz", size: 1},
	F8E5M2FNUZ: {name: "f8e5m2fnuz", aliases: "float8e5m2fnuz float8_e5m2fnuz", size: 1},
}

// DTypeOf returns the DType whose elements are T.
func DTypeOf[T Element]() DType { return dtypeOf(reflect.TypeFor[T]()) }

func dtypeOf(goType reflect.Type) DType {
	for t := Bool; t <= C128; t++ {
		if dtypes[t].goType == goType {
			return t
		}
	}
	return 0
}

func (t DType) valid() bool { return t >= Bool && int(t) < len(dtypes) }

// Size returns the bytes in one element, or 0 if t is not a type.
func (t DType) Size() int {
	if !t.valid() {
		return 0
	}
	return dtypes[t].size
}

// IsFloat reports whether t is F16, BF16, F32 or F64.
func (t DType) IsFloat() bool { return t >= F16 && t <= F64 }

// IsFloat8 reports whether t is one of the eight-bit floats.
func (t DType) IsFloat8() bool { return t >= F8E4M3 && t <= F8E5M2FNUZ }

// IsSigned reports whether t is a signed integer.
func (t DType) IsSigned() bool { return t >= I8 && t <= I64 }

// IsUnsigned reports whether t is an unsigned integer.
func (t DType) IsUnsigned() bool { return t >= U8 && t <= U64 }

// IsComplex reports whether t is C64 or C128.
func (t DType) IsComplex() bool { return t == C64 || t == C128 }

// String returns a short name such as "f16".
func (t DType) String() string {
	if !t.valid() {
		return fmt.Sprintf("DType(%d)", uint8(t))
	}
	return dtypes[t].name
}

// MarshalText returns the short name.
func (t DType) MarshalText() ([]byte, error) { return []byte(t.String()), nil }

// UnmarshalText reads a short name such as "f16", or a long one such as "float16", in any letter case.
func (t *DType) UnmarshalText(text []byte) error {
	var names []string
	for candidate := Bool; candidate.valid(); candidate++ {
		info := dtypes[candidate]
		for name := range strings.FieldsSeq(info.name + " " + info.aliases) {
			if strings.EqualFold(name, string(text)) {
				*t = candidate
				return nil
			}
		}
		names = append(names, info.name)
	}
	return errs.Invalid("unknown element type %q: want one of %s", text, strings.Join(names, ", "))
}

// Float16 holds the bits of an IEEE 754 half-precision number.
type Float16 uint16

// NewFloat16 rounds f to the nearest Float16.
func NewFloat16(f float32) Float16 { return Float16(half.ToF16(f)) }

// Float32 returns the exact value.
func (h Float16) Float32() float32 { return half.FromF16(uint16(h)) }

func (h Float16) String() string { return strconv.FormatFloat(float64(h.Float32()), 'g', 5, 32) }

// BFloat16 holds the bits of a bfloat16 number, which are the upper half of a float32.
type BFloat16 uint16

// NewBFloat16 rounds f to the nearest BFloat16.
func NewBFloat16(f float32) BFloat16 { return BFloat16(half.ToBF16(f)) }

// Float32 returns the exact value.
func (h BFloat16) Float32() float32 { return half.FromBF16(uint16(h)) }

func (h BFloat16) String() string { return strconv.FormatFloat(float64(h.Float32()), 'g', 4, 32) }
