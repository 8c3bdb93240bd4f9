// What the kernels for a product with a quantised operand share. See blasdriver.QuantizedGEMM.
//
//   T, Result, Bias, Scale, Zero  the types of A, of C, and of those three operands
//   BATCH, M, N, K                the sizes
//   BITS, ROW_BYTES               the width of a code, and the length of a row of B
//   Code, SIGNED, FLOAT8, E4M3    the type of B, and what kind of type that is
//   LEVELS                        whether a code is a place in a table
//   GROUP, GROUPS                 the codes that share a scale, and the scales of a row
//   ZERO, ZERO_A, ZERO_C, BIAS    which of those operands there are
//   RELU                          whether scaled integer sums are kept from 0 up
//   RUN                           the codes that are read together. It divides K, and they lie in one group

#define PARAMETERS                                                                                          \
  const T *__restrict__ a, const u8 *__restrict__ b, Result *__restrict__ c, const Bias *__restrict__ bias, \
      const Scale *__restrict__ scale, const Zero *__restrict__ zero, const T *__restrict__ zero_a,         \
      const Result *__restrict__ zero_c, const f32 *__restrict__ levels
#define OPERANDS Operands{a, b, c, bias, scale, zero, zero_a, zero_c, levels}

constexpr bool INTEGERS = is_same<T, i8> || is_same<T, u8>;

// Integer sums are unsigned, so that they wrap.
template <bool> struct Sums { using Type = f32; };
template <> struct Sums<true> { using Type = u32; };
using Sum = Sums<INTEGERS>::Type;

constexpr int RUN_BYTES = (RUN * BITS + 7) / 8;
constexpr u32 CODE_MASK = (1 << BITS) - 1;
// Flipping a signed code's top bit makes it unsigned, and greater by that bit.
[[maybe_unused]] constexpr u32 FLIP = SIGNED ? 1 << (BITS - 1) : 0;

// float8_at widens the first or the second byte of a word.
template <class F> DEVICE f32 float8_at(u32 pair, int i) {
#if defined(__CUDA_ARCH__) && __CUDA_ARCH__ >= 890
  if constexpr (E4M3) {
    u32 halves;
    asm("cvt.rn.f16x2.e4m3x2 %0, %1;" : "=r"(halves) : "h"(u16(pair)));
    return widen(f16{u16(halves >> 16 * i)});
  } else
#endif
  {
    return widen(F{u8(pair >> 8 * i)});
  }
}

// Run is RUN successive codes of a row of B.
struct Run {
  Pack<u32, (RUN_BYTES + 3) / 4> words;
  Sum zero, scale;
  const f32* levels;

  // centred is the value of a code, less its zero point.
  DEVICE Sum centred(int i) const {
    int shift = i * BITS % 16;
    u32 half = words[i * BITS / 32] >> (i * BITS & 16);
    if constexpr (INTEGERS) {
      return Sum((half >> shift & CODE_MASK) ^ FLIP) - FLIP - zero;
    } else if constexpr (LEVELS) {
      return levels[half >> shift & CODE_MASK] - zero;
    } else if constexpr (FLOAT8) {
      return float8_at<Code>(half, i % 2) - zero;
    } else {
      // A code that stays where it lies in the fraction of this power of two adds to it exactly. That takes one
      // instruction, where shifting, masking and converting take three slower ones.
      f32 carrier = f32(1 << (23 - shift));
      f32 carried = __uint_as_float((half & CODE_MASK << shift) ^ (FLIP << shift | __float_as_uint(carrier)));
      return sizeof(Zero) == 1 ? carried - (carrier + FLIP + zero) : carried - (carrier + FLIP) - zero;
    }
  }

  DEVICE Sum operator[](int i) const { return centred(i) * scale; }
};

template <int BYTES> DEVICE Pack<u32, (BYTES + 3) / 4> load_words(const u8* p) {
  if constexpr (BYTES == 1) return {*p};
  else if constexpr (BYTES == 2) return {*reinterpret_cast<const u16*>(p)};
  else return load<BYTES / 4>(reinterpret_cast<const u32*>(p));
}

// Rows of B, and columns of C, are counted through the whole batch.
struct Operands {
  const T* a;
  const u8* b;
  Result* c;
  const Bias* bias;
  const Scale* scale;
  const Zero* zero;
  const T* zero_a;
  const Result* zero_c;
  const f32* levels;

  template <int COUNT> DEVICE Pack<Sum, COUNT> terms_of_a(Index batch, Index m, Index k) const {
    Pack<Sum, COUNT> terms{};
    if (Place place = place_in_a(batch, m, k); place.inside) {
      Pack<T, COUNT> stored = load<COUNT>(a + place.at);
      UNROLL for (int i = 0; i < COUNT; i++) terms[i] = Sum(widen(stored[i])) - (ZERO_A ? Sum(widen(*zero_a)) : 0);
    }
    return terms;
  }

  DEVICE Run run_of_b(Index row, Index k) const {
    constexpr Index PER_BYTE = 8 / BITS;
    Run run{load_words<RUN_BYTES>(b + (row * ROW_BYTES + k / PER_BYTE)), 0, 1, levels};
    if constexpr (RUN < PER_BYTE) run.words[0] >>= k % PER_BYTE * BITS;
    [[maybe_unused]] Index group = row * GROUPS + (GROUPS > 1 ? k / GROUP : 0);
    if constexpr (ZERO) run.zero = Sum(widen(zero[group]));
    if constexpr (!INTEGERS) run.scale = widen(scale[group]);
    return run;
  }

  DEVICE Wide<Result> rescaled(Sum sum, [[maybe_unused]] Index column) const {
    constexpr bool LATE_BIAS = INTEGERS && is_same<Bias, f32>;
    if constexpr (BIAS && !LATE_BIAS) sum += Sum(widen(bias[column]));
    if constexpr (!INTEGERS || is_same<Result, i32>) {
      return Wide<Result>(sum);
    } else {
      f32 x = f32(i32(sum)) * widen(scale[column]);
      if constexpr (BIAS && LATE_BIAS) x += widen(bias[column]);
      if constexpr (RELU) x = maximum(x, 0.0f);
      if constexpr (sizeof(Result) == 1) {
        constexpr f32 LOWEST = is_same<Result, i8> ? -128 : 0;
        x = minimum(maximum(rintf(x) + (ZERO_C ? f32(widen(*zero_c)) : 0), LOWEST), LOWEST + 255);
      }
      return Wide<Result>(x);
    }
  }

  DEVICE void finish(Index batch, Index m, Index n, Sum sum) const {
    c[place_in_c(batch, m, n)] = narrow<Result>(rescaled(sum, batch * N + n));
  }
};
