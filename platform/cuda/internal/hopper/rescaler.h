// How the sums of a convolution of eight-bit integers become results: see blasdriver.QuantizedGEMM, and joined.CodedSum for a RESIDUAL.
//
//   Bias, Coded                  the types of the bias and of the convolution's own result
//   Other, Result                those of the residual and of what is stored
//   BIAS, RELU, ZERO_X, ZERO_Y   what the convolution has
//   SUM_RELU, ZERO_OTHER, ZERO_SUM   what the sum has
//
// The tensor cores multiply the codes as they are, with ZERO_X as padding. Each sum has an offset that takes that out again.

struct Rescaler {
  static constexpr bool EARLY_BIAS = BIAS && is_same<Bias, i32>, LATE_BIAS = BIAS && !EARLY_BIAS, ADDS = RESIDUAL;
  static constexpr bool ZERO = RESIDUAL ? ZERO_SUM : ZERO_Y, SIGNED_OTHER = is_same<Other, i8>;
  // A sum with ROUNDS is a whole number, and the last byte of a float near COUNTS is what it exceeds that by. Conversions built on
  // these run at twice the rate of the instructions made for the purpose, or more.
  static constexpr f32 ROUNDS = 0x1.8p23f, COUNTS = 0x1p23f;

  // Four is the bits of four adjacent results, and Columns what their filters do with the sums.
  using Four = Pack<u32, sizeof(Result)>;
  struct Columns {
    Pack<u32, 4> offset;
    Pack<f32, 4> scale, bias;

    // total is the sum of the filter's codes.
    DEVICE void set(int i, int filter, const Bias* biases, const f32* scales, const T* zero_x = nullptr, i32 total = 0) {
      if constexpr (EARLY_BIAS || ZERO_X) offset[i] = (EARLY_BIAS ? u32(biases[filter]) : 0) - (ZERO_X ? u32(*zero_x) * total : 0);
      if constexpr (!is_same<Coded, i32>) scale[i] = scales[filter];
      if constexpr (LATE_BIAS) bias[i] = f32(biases[filter]);
    }
  };

  f32 less_zero = ROUNDS;
  // With a residual, the convolution's own codes are rounded as though they were stored, between these bounds.
  f32 lowest, highest, own_weight, other_weight, other_origin = COUNTS + 128 * SIGNED_OTHER;

  DEVICE Rescaler(const Coded* zero_y, const f32* own_scale = nullptr, const f32* other_scale = nullptr, const Other* zero_other = nullptr,
                  const f32* sum_scale = nullptr, const Result* zero_sum = nullptr) {
    if constexpr (ZERO) less_zero -= RESIDUAL ? f32(widen(*zero_sum)) : f32(widen(*zero_y));
    if constexpr (RESIDUAL) {
      lowest = (is_same<Coded, i8> ? -128 : 0) - (ZERO_Y ? f32(widen(*zero_y)) : 0), highest = lowest + 255;
      if constexpr (RELU) lowest = 0;
      own_weight = *own_scale / *sum_scale, other_weight = *other_scale / *sum_scale;
      if constexpr (ZERO_OTHER) other_origin += widen(*zero_other);
    }
  }

  // rounded is x to the nearest integer, plus the zero point. The assembler makes one instruction of two conversions and their packing.
  DEVICE i32 rounded(f32 x) const { return __float2int_rn(ZERO ? __fadd_rn(x, ROUNDS) - less_zero : x); }

  // other is what one of the residual's codes adds to the sum.
  DEVICE f32 other(u32 codes, int byte) const {
    // The last byte is replaced. Were it a constant, the assembler would load the selector into a register for each code.
    const u32 counts = __float_as_uint(COUNTS) | u8(threadIdx.x);
    const f32 counted = __uint_as_float(__byte_perm(SIGNED_OTHER ? codes ^ 0x80808080 : codes, counts, 0x7650 + byte));
    if constexpr (SIGNED_OTHER || ZERO_OTHER) return (counted - other_origin) * other_weight;
    else return fmaf(counted, other_weight, -COUNTS * other_weight);
  }

  // packed moves two codes in below those of a word.
  DEVICE u32 packed(u32 word, f32 high, f32 low) const {
    if constexpr (is_same<Result, u8>) asm("cvt.pack.sat.u8.s32.b32 %0, %1, %2, %0;" : "+r"(word) : "r"(rounded(high)), "r"(rounded(low)));
    else asm("cvt.pack.sat.s8.s32.b32 %0, %1, %2, %0;" : "+r"(word) : "r"(rounded(high)), "r"(rounded(low)));
    return word;
  }

  template <class R = Result> DEVICE Four finish(Pack<i32, 4> sums, const Columns& c, u32 others = 0) const {
    // Saturation does the work of a Relu, if 0 is the lowest code.
    constexpr bool LAST_RELU = (RESIDUAL ? SUM_RELU : RELU) && (ZERO || !is_same<R, u8>);
    Pack<f32, 4> x;
    UNROLL for (int i = 0; i < 4; i++) {
      if constexpr (EARLY_BIAS || ZERO_X) sums[i] = u32(sums[i]) + c.offset[i];
      if constexpr (is_same<R, i32>) continue;
      x[i] = fmaf(f32(sums[i]), c.scale[i], LATE_BIAS ? c.bias[i] : 0);
      if constexpr (RESIDUAL) {
        const f32 own = __fadd_rn(fminf(fmaxf(x[i], lowest), highest), ROUNDS) - ROUNDS;
        x[i] = fmaf(own, own_weight, other(others, i));
      }
      if constexpr (LAST_RELU) x[i] = maximum(x[i], 0.0f);
    }
    if constexpr (is_same<R, i32>) return Words<R, 4>{sums}.words;
    else if constexpr (sizeof(R) > 1) return Words<R, 4>{narrow<R>(x)}.words;
    else return {{packed(packed(0, x[3], x[2]), x[1], x[0])}};
  }
};
