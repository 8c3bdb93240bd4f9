// Decoding weights in registers. A lane takes eight successive codes of a row, and makes four pairs of T.
//
//   Code, BITS    the type of the weights, and the width of a code
//   Zero, ZERO    the type of the zero points, and whether there are any

using Pairs = Pack<u32, 4>;

constexpr bool HALVES = BITS == 16, SIGNED = is_same<Code, i8>, INTEGERS = SIGNED || is_same<Code, u8>;
constexpr bool BRAIN = is_same<T, bf16>;
constexpr u32 BOTH = 0x10001;

// Read as a T, a byte is itself times the least subnormal number. One multiplication by the greatest power of two, with
// the zero point added, then gives an integer code's exact value in units of UNIT.
constexpr f32 LIFT = BRAIN ? 0x1p127f : 0x1p15f, UNIT = !INTEGERS ? 1 : BRAIN ? 0x1p-6f : 0x1p-9f;
// Flipping a signed code's top bit makes it unsigned, and greater by that bit.
constexpr u32 FLIP = SIGNED ? 1 << (BITS - 1) : 0;

DEVICE u32 twice(f32 x) { return Words<T, 2>{narrow<T, 2>({x, x})}.words[0]; }

// multiply_add takes a factor that is a power of two or its negative.
DEVICE u32 multiply_add(u32 pair, f32 factor, u32 addend) {
  const u32 wide = __float_as_uint(factor), half = BRAIN ? wide >> 16 : (wide >> 16 & 0x8000) | ((wide >> 23 & 0xff) - 112) << 10;
  asm("fma.rn." PTX_PAIR " %0, %0, %1, %2;" : "+r"(pair) : "r"(half * BOTH), "r"(addend));
  return pair;
}

// Origin is what to add to the codes of a group. A zero point that is a float leaves a rest when it is rounded.
struct Origin {
  u32 rounded, rest;
};

DEVICE Origin origin_at(Zero zero) {
  if constexpr (ZERO && is_same<Zero, u8> && !SIGNED) {
    return {multiply_add(u32(widen(zero)) * BOTH, -LIFT, 0)};
  } else {
    const f32 exact = (f32(widen(zero)) + FLIP) * -UNIT;
    return {twice(exact), twice(exact - low_half(twice(exact)))};
  }
}

// integer_pair decodes the code at a bit of each half of a word.
DEVICE u32 integer_pair(u32 word, int bit, Origin origin) {
  const int within = bit % 8;
  const u32 flipped = word ^ FLIP * (BITS == 8 ? 0x01010101 : 0x11111111);
  const u32 codes = BITS == 8 ? __byte_perm(flipped, 0, bit ? 0x4341 : 0x4240) : flipped >> (bit - within) & (15 << within) * BOTH;
  const u32 pair = multiply_add(codes, LIFT / (1 << within), origin.rounded);
  return ZERO && sizeof(Zero) > 1 ? multiply_add(pair, 1, origin.rest) : pair;
}

DEVICE u32 float_pair(u32 word, int half) {
  u16 codes[2];
  u32 pair;
  asm("mov.b32 {%0, %1}, %2;" : "=h"(codes[0]), "=h"(codes[1]) : "r"(word));
  asm("cvt.rn.f16x2." PTX_CODE "x2 %0, %1;" : "=r"(pair) : "h"(codes[half]));
  return !BRAIN ? pair : __byte_perm(__float_as_uint(widen(f16{u16(pair)})), __float_as_uint(widen(f16{u16(pair >> 16)})), 0x7632);
}

using Codes = Pack<u32, BITS / 4>;

// Integers are paired with those half a word away, since one mask then takes both.
DEVICE Pairs decoded(Codes codes, [[maybe_unused]] Origin origin) {
  constexpr int IN_WORD = 16 / BITS;
  Pairs pairs;
  UNROLL for (int i = 0; i < 4; i++) {
    const u32 word = codes[i / IN_WORD];
    if constexpr (HALVES) pairs[i] = word;
    else if constexpr (INTEGERS) pairs[i] = integer_pair(word, i % IN_WORD * BITS, origin);
    else pairs[i] = float_pair(word, i % IN_WORD);
  }
  return pairs;
}

// in_order_of_codes pairs eight successive terms of A as decoded pairs the weights.
DEVICE Pairs in_order_of_codes(Pairs terms) {
  constexpr int IN_WORD = 16 / BITS;
  Pairs pairs;
  UNROLL for (int i = 0; i < 4; i++) {
    const int first = i / IN_WORD * IN_WORD + i % IN_WORD / 2;
    pairs[i] = INTEGERS ? __byte_perm(terms[first], terms[first + IN_WORD / 2], i % 2 ? 0x7632 : 0x5410) : terms[i];
  }
  return pairs;
}
