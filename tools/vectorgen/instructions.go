package main

import (
	"cmp"
	"fmt"
	"strings"
)

// instruction is one step, as each target writes it. AVX-512 writes it as AVX2 does unless it says otherwise.
//
// {0} is the result, and {1} and {2} are the other operands. {x0} is a vector's first lanes, and {h0} its lower half.
// A NEON instruction that Go's assembler lacks is its encoding, with 0 for each register, and then its name.
// An AVX2 one is VEX, its opcode after 0F38, and its name.
type instruction struct{ avx2, neon, avx512 string }

func (in instruction) on(t *target) string {
	switch t {
	case neon:
		return in.neon
	case avx512:
		return cmp.Or(in.avx512, in.avx2)
	}
	return in.avx2
}

// with puts an address, a number or a label in place of @.
func (in instruction) with(argument any) instruction {
	put := strings.NewReplacer("@", fmt.Sprint(argument)).Replace
	return instruction{put(in.avx2), put(in.neon), put(in.avx512)}
}

// toDouble rewrites the few instructions that kernels on float64 use.
var toDouble = strings.NewReplacer("PS ", "PD ", "SS ", "SD ", "FMOVS ", "FMOVD ", ".S[0]", ".D[0]", ".S4", ".D2")

// Integers and jumps.
var (
	loadInteger  = instruction{avx2: "MOVQ @, {0}", neon: "MOVD @, {0}"}
	literal      = instruction{avx2: "MOVQ $@, {0}", neon: "MOVD $@, {0}"}
	plus         = instruction{avx2: "LEAQ @({1}), {0}", neon: "ADD $@, {1}, {0}"}
	storeInteger = instruction{avx2: "MOVQ {0}, @", neon: "MOVD {0}, @"}
	increase     = instruction{avx2: "ADDQ @, {0}", neon: "MOVD @, R16; ADD R16, {0}"}
	times        = instruction{avx2: "IMULQ {1}, {0}", neon: "MUL {1}, {0}"}
	keepBits     = instruction{avx2: "ANDQ {1}, {0}", neon: "AND {1}, {0}"}
	jumpIfAny    = instruction{avx2: "TESTQ {0}, {0}; JNE @", neon: "CBNZ {0}, @"}
	jump         = instruction{avx2: "JMP @", neon: "B @"}
	jumpIfLess   = instruction{avx2: "CMPQ {0}, {1}; JLT @", neon: "CMP {1}, {0}; BLT @"}
	jumpIfZero   = instruction{avx2: "TESTQ {0}, {0}; JEQ @", neon: "CBZ {0}, @"}
	leave        = instruction{avx2: "VZEROUPPER; RET", neon: "RET"}
)

// plusTimes is {1} + {2}*size.
func plusTimes(size int) instruction {
	return instruction{avx2: fmt.Sprintf("LEAQ ({1})({2}*%d), {0}", size), neon: fmt.Sprintf("ADD {2}<<%d, {1}, {0}", shiftOf(size))}
}

// Memory.
var (
	loadAll   = instruction{avx2: "VMOVUPS @, {0}", neon: "FMOVQ @, {x0}"}
	loadOne   = instruction{avx2: "VMOVSS @, {x0}", neon: "FMOVS @, {x0}"}
	storeAll  = instruction{avx2: "VMOVUPS {0}, @", neon: "FMOVQ {x0}, @"}
	storeOne  = instruction{avx2: "VMOVSS {x0}, @", neon: "FMOVS {x0}, @"}
	broadcast = instruction{avx2: "VBROADCASTSS @, {0}", neon: "FMOVS @, {x0}; VDUP {0}.S[0], {0}.S4"}
	// storePastCache takes an aligned address. ARM's cores bypass the cache unasked.
	storePastCache = instruction{avx2: "VMOVNTPS {0}, @", neon: "FMOVQ {x0}, @"}
	// fetchNear and fetchFar ask for a line in the first-level cache or in the second. Neither can fault.
	fetchNear = instruction{avx2: "PREFETCHT0 @", neon: "PRFM @, PLDL1KEEP"}
	fetchFar  = instruction{avx2: "PREFETCHT1 @", neon: "PRFM @, PLDL2KEEP"}
	// loadFactor loads one element for addScaled.
	loadFactor = instruction{avx2: "VBROADCASTSS @, {0}", neon: "FMOVS @, {x0}"}
	// loadHalves and loadHalf load 16-bit elements for widenF16 or widenBF16.
	loadHalves  = instruction{avx2: "VMOVUPS @, {h0}", neon: "FMOVD @, {h0}"}
	loadHalf    = instruction{avx2: "VPBROADCASTW @, {h0}", neon: "VLD1R @, [{0}.H4]"}
	storeHalves = instruction{avx2: "VMOVUPS {h0}, @", neon: "FMOVD {h0}, @"}
	storeHalf   = instruction{avx2: "VPEXTRW $0, {x0}, @", neon: "VST1 {0}.H[0], @"}
	loadFour    = instruction{avx2: "VMOVUPS @, {x0}", neon: "FMOVQ @, {x0}"}
	storeFour   = instruction{avx2: "VMOVUPS {x0}, @", neon: "FMOVQ {x0}, @"}
)

// Arithmetic.
var (
	zero      = instruction{avx2: "VXORPS {0}, {0}, {0}", neon: "VEOR {0}.B16, {0}.B16, {0}.B16"}
	add       = instruction{avx2: "VADDPS {2}, {1}, {0}", neon: "0x4e20d400 fadd"}
	sub       = instruction{avx2: "VSUBPS {2}, {1}, {0}", neon: "0x4ea0d400 fsub"}
	mul       = instruction{avx2: "VMULPS {2}, {1}, {0}", neon: "0x6e20dc00 fmul"}
	div       = instruction{avx2: "VDIVPS {2}, {1}, {0}", neon: "0x6e20fc00 fdiv"}
	sqrt      = instruction{avx2: "VSQRTPS {1}, {0}", neon: "0x6ea1f800 fsqrt"}
	widenF16  = instruction{avx2: "VCVTPH2PS {h1}, {0}", neon: "0x0e217800 fcvtl"}
	widenBF16 = instruction{avx2: "VPMOVZXWD {h1}, {0}; VPSLLD $16, {0}, {0}", neon: "0x2e613800 shll"}
	narrowF16 = instruction{avx2: "VCVTPS2PH $0, {1}, {h0}", neon: "0x0e216800 fcvtn"}
	// widenF32 takes half a vector, for addDoubles.
	widenF32    = instruction{avx2: "VCVTPS2PD {h1}, {0}", neon: "0x0e617800 fcvtl"}
	addDoubles  = instruction{avx2: "VADDPD {2}, {1}, {0}", neon: "0x4e60d400 fadd"}
	roundToEven = instruction{avx2: "VROUNDPS $8, {1}, {0}", neon: "0x4e218800 frintn", avx512: "VRNDSCALEPS $8, {1}, {0}"}
	roundDown   = instruction{avx2: "VROUNDPS $9, {1}, {0}", neon: "0x4e219800 frintm", avx512: "VRNDSCALEPS $9, {1}, {0}"}
	roundUp     = instruction{avx2: "VROUNDPS $10, {1}, {0}", neon: "0x4ea18800 frintp", avx512: "VRNDSCALEPS $10, {1}, {0}"}
	// addProduct and addScaled add {1} * {2} to {0}, and round once.
	addProduct = instruction{avx2: "VFMADD231PS {2}, {1}, {0}", neon: "0x4e20cc00 fmla"}
	addScaled  = instruction{avx2: "VFMADD231PS {2}, {1}, {0}", neon: "0x4f801000 fmla by element"}
	// atLeast and atMost keep a NaN in {1}, but maybe not one in {2}, and may take either of two zeros.
	atLeast = instruction{avx2: "VMAXPS {1}, {2}, {0}", neon: "0x4e20f400 fmax"}
	atMost  = instruction{avx2: "VMINPS {1}, {2}, {0}", neon: "0x4ea0f400 fmin"}
)

// Bits and lanes.
var (
	and         = instruction{avx2: "VANDPS {2}, {1}, {0}", neon: "VAND {2}.B16, {1}.B16, {0}.B16"}
	andNot      = instruction{avx2: "VANDNPS {1}, {2}, {0}", neon: "0x4e601c00 bic"}
	or          = instruction{avx2: "VORPS {2}, {1}, {0}", neon: "VORR {2}.B16, {1}.B16, {0}.B16"}
	xor         = instruction{avx2: "VXORPS {2}, {1}, {0}", neon: "VEOR {2}.B16, {1}.B16, {0}.B16"}
	shiftLeft   = instruction{avx2: "VPSLLD $@, {1}, {0}", neon: "VSHL $@, {1}.S4, {0}.S4"}
	shiftRight  = instruction{avx2: "VPSRLD $@, {1}, {0}", neon: "VUSHR $@, {1}.S4, {0}.S4"}
	addIntegers = instruction{avx2: "VPADDD {2}, {1}, {0}", neon: "VADD {2}.S4, {1}.S4, {0}.S4"}
	// packHalves takes lanes that fit in 16 bits.
	packHalves = instruction{avx2: "VPACKUSDW {1}, {1}, {0}; VPERMQ $8, {0}, {0}", neon: "0x0e612800 xtn", avx512: "VPMOVDW {1}, {h0}"}
	// zipLow and zipHigh interleave two of the first four lanes of each operand.
	zipLow  = instruction{avx2: "VUNPCKLPS {x2}, {x1}, {x0}", neon: "VZIP1 {2}.S4, {1}.S4, {0}.S4"}
	zipHigh = instruction{avx2: "VUNPCKHPS {x2}, {x1}, {x0}", neon: "VZIP2 {2}.S4, {1}.S4, {0}.S4"}
	// notLess and greater set all the bits of each lane in which {1} >= {2}, or {1} > {2}.
	notLess = instruction{
		avx2: "VCMPPS $0x1d, {2}, {1}, {0}", neon: "0x6e20e400 fcmge", avx512: "VCMPPS $0x1d, {2}, {1}, K1; VPMOVM2D K1, {0}",
	}
	greater = instruction{
		avx2: "VCMPPS $0x1e, {2}, {1}, {0}", neon: "0x6ea0e400 fcmgt", avx512: "VCMPPS $0x1e, {2}, {1}, K1; VPMOVM2D K1, {0}",
	}
	// swaps[i] exchanges the lanes that are 1<<i apart.
	swaps = []instruction{
		{avx2: "VPERMILPS $0xb1, {1}, {0}", neon: "VREV64 {1}.S4, {0}.S4"},
		{avx2: "VPERMILPS $0x4e, {1}, {0}", neon: "VEXT $8, {1}.B16, {1}.B16, {0}.B16"},
		{avx2: "VPERM2F128 $1, {1}, {1}, {0}", avx512: "VSHUFF32X4 $0xb1, {1}, {1}, {0}"},
		{avx512: "VSHUFF32X4 $0x4e, {1}, {1}, {0}"},
	}
)

// Narrow integers.
var (
	// loadRepeated loads some bytes, and repeats them in each lane if they fit one.
	loadRepeated = map[int]instruction{
		1:  {neon: "VLD1R @, [{0}.B16]"},
		2:  {avx2: "VPBROADCASTW @, {0}", neon: "VLD1R @, [{0}.H8]"},
		4:  {avx2: "VPBROADCASTD @, {0}", neon: "VLD1R @, [{0}.S4]"},
		8:  {avx2: "VMOVQ @, {x0}"},
		16: loadFour,
	}
	// pickWords gives each lane the lane of {1} that {2} names.
	pickWords   = instruction{avx2: "VPERMD {1}, {2}, {0}"}
	shiftEach   = instruction{avx2: "VPSLLVD {2}, {1}, {0}", neon: "0x6ea04400 ushl"}
	toFloat     = instruction{avx2: "VCVTDQ2PS {1}, {0}", neon: "0x4e21d800 scvtf"}
	mulIntegers = instruction{avx2: "VPMULLD {2}, {1}, {0}", neon: "0x4ea09c00 mul"}
	// addByteProducts is addScaled for lanes of four bytes. Those of {1} are signed, and those of {2} only on NEON.
	addByteProducts = instruction{avx2: "VEX 0x50 vpdpbusd", neon: "0x4f80e000 sdot by element", avx512: "VPDPBUSD {1}, {2}, {0}"}
	// packBytes takes what packHalves gives, if that fits in bytes.
	packBytes  = instruction{avx2: "VPACKUSWB {x1}, {x1}, {x0}", neon: "0x0e212800 xtn", avx512: "VPMOVWB {h1}, {x0}"}
	storeBytes = instruction{avx2: "VMOVQ {x0}, @", neon: "FMOVS {x0}, @", avx512: "VMOVUPS {x0}, @"}
	storeByte  = instruction{avx2: "VPEXTRB $0, {x0}, @", neon: "VST1 {0}.B[0], @"}
)

func shiftRightSigned(by int) instruction {
	return instruction{avx2: fmt.Sprintf("VPSRAD $%d, {1}, {0}", by), neon: fmt.Sprintf("%#x sshr by %d", 0x4f000400|(64-by)<<16, by)}
}
