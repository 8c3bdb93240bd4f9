// How a convolution of eight-bit integers ends: see blasdriver.QuantizedGEMM, and joined.CodedSum for a RESIDUAL.
//
//   Weight, Bias, Coded          the types of the filters, of the bias and of the convolution's own result
//   Other, Result                those of the residual and of what is stored
//   BIAS, RELU, ZERO_X, ZERO_Y   what the convolution has
//   SUM_RELU, ZERO_OTHER, ZERO_SUM   what the sum has
//
// The tensor cores multiply the codes as they are, with ZERO_X as padding. Each sum starts at what takes that out again.

#define ENDING_PARAMETERS                                                                                             \
  const Bias *bias, const f32 *scale, const T *zero_x, const Coded *zero_y, const f32 *own_scale, const f32 *other_scale, \
      const Other *zero_other, const f32 *sum_scale, const Result *zero_sum, const i32 *filter_totals
#define ENDING_ARGUMENTS bias, scale, zero_x, zero_y, own_scale, other_scale, zero_other, sum_scale, zero_sum, filter_totals

constexpr bool EARLY_BIAS = BIAS && is_same<Bias, i32>, LATE_BIAS = BIAS && !EARLY_BIAS;

// Columns is what two adjacent filters do with their sums.
struct alignas(16) Columns {
  f32 scale[2], bias[2];
};

DEVICE i32 first_sum(int filter, const Bias* bias, const T* zero_x, i32 total) {
  return (EARLY_BIAS ? u32(bias[filter]) : 0) - (ZERO_X ? u32(*zero_x) * total : 0);
}

DEVICE Columns columns_from(int filter, const Bias* bias, const f32* scale) {
  if constexpr (is_same<Coded, i32>) return {};
  else return {{scale[filter], scale[filter + 1]}, {LATE_BIAS ? f32(bias[filter]) : 0, LATE_BIAS ? f32(bias[filter + 1]) : 0}};
}

DEVICE u32 padding_word(const T* zero_x) { return ZERO_X ? u8(*zero_x) * 0x01010101u : 0; }

// Pair is the bits of two results. Given bytes, the compiler would take them apart and put them together again.
using Pair = Pack<u16, sizeof(Result)>;

template <class E> DEVICE Pair bits_of(Pack<E, 2> results) {
  union { Pack<E, 2> results; Pair bits; } both{results};
  return both.bits;
}

// A sum with ROUNDS is a whole number, and the last byte of a float near COUNTS is what it exceeds that by. Conversions built on
// these run at twice the rate of the instructions made for the purpose, or more.
constexpr f32 ROUNDS = 0x1.8p23f, COUNTS = 0x1p23f;

// Rescaler turns pairs of sums into results.
struct Rescaler {
  static constexpr bool ZERO = RESIDUAL ? ZERO_SUM : ZERO_Y, SIGNED_OTHER = is_same<Other, i8>;
  f32 less_zero = ROUNDS;
  // With a residual, the convolution's own codes are rounded as though they were stored, between these bounds.
  f32 lowest, highest, own_weight, other_weight, other_origin = COUNTS + 128 * SIGNED_OTHER;

  DEVICE Rescaler(ENDING_PARAMETERS) {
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
    const f32 counted = __uint_as_float(__byte_perm(SIGNED_OTHER ? codes ^ 0x80808080 : codes, __float_as_uint(COUNTS), 0x7650 + byte));
    if constexpr (SIGNED_OTHER || ZERO_OTHER) return (counted - other_origin) * other_weight;
    else return fmaf(counted, other_weight, -COUNTS * other_weight);
  }

  template <class R = Result> DEVICE Pair finish(i32 low, i32 high, const Columns& c, u32 others = 0) const {
    if constexpr (is_same<R, i32>) {
      return bits_of(Pack<R, 2>{{low, high}});
    } else {
      // Saturation does the work of a Relu, if 0 is the lowest code.
      constexpr bool LAST_RELU = (RESIDUAL ? SUM_RELU : RELU) && (ZERO || !is_same<R, u8>);
      Pack<f32, 2> x{{f32(low), f32(high)}};
      UNROLL for (int e = 0; e < 2; e++) {
        x[e] = fmaf(x[e], c.scale[e], c.bias[e]);
        if constexpr (RESIDUAL) {
          const f32 own = __fadd_rn(fminf(fmaxf(x[e], lowest), highest), ROUNDS) - ROUNDS;
          x[e] = fmaf(own, own_weight, other(others, e));
        }
        if constexpr (LAST_RELU) x[e] = maximum(x[e], 0.0f);
      }
      if constexpr (sizeof(R) > 1) {
        return bits_of(narrow<R>(x));
      } else {
        u32 both;
        if constexpr (is_same<R, u8>) asm("cvt.pack.sat.u8.s32.b32 %0, %1, %2, 0;" : "=r"(both) : "r"(rounded(x[1])), "r"(rounded(x[0])));
        else asm("cvt.pack.sat.s8.s32.b32 %0, %1, %2, 0;" : "=r"(both) : "r"(rounded(x[1])), "r"(rounded(x[0])));
        return {{u16(both)}};
      }
    }
  }
};

// Ending is as in halves.h. Its table has each filter's Columns, and then its first sum.
struct Ending {
  using Sum = i32;
  static constexpr bool PADS = ZERO_X;
  static constexpr int SLOT_FILTERS = ROW_BYTES / sizeof(Result), SUMS_AT = 8 * TILE_FILTERS, TABLE_BYTES = 12 * TILE_FILTERS;

  u32 table;
  Rescaler rescaler;

  static DEVICE u32 prepare(u32 table, int first_filter, ENDING_PARAMETERS) {
    if (!CONSTANT || ZERO_X) wait_for_previous_kernel();
    if (threadIdx.x < TILE_FILTERS) {
      const int filter = min(first_filter + threadIdx.x, FILTERS - 1);
      at_shared<i32>(table + SUMS_AT)[threadIdx.x] = first_sum(filter, bias, zero_x, ZERO_X ? filter_totals[filter] : 0);
      if (threadIdx.x % 2 == 0) at_shared<Columns>(table)[threadIdx.x / 2] = columns_from(filter & ~1, bias, scale);
    }
    return padding_word(zero_x);
  }

  DEVICE Ending(u32 table, int, ENDING_PARAMETERS) : table(table), rescaler(ENDING_ARGUMENTS) {}

  DEVICE Sum start(int i) const {
    return EARLY_BIAS || ZERO_X ? at_shared<Pack<i32, 2>>(table + SUMS_AT)[i / 4 * 4 + threadIdx.x % 4][i % 2] : 0;
  }

  DEVICE void fill(u32 slot, const Sum (&sums)[TILE_FILTERS / 2], int n, int) const {
    constexpr int EIGHTS = (SLOT_FILTERS < TILE_FILTERS ? SLOT_FILTERS : TILE_FILTERS) / 8, BURST = 4;
    const u32 lane = threadIdx.x % 32;
    auto place = [&](int j, int half) {
      const u32 offset = (8 * j + 2 * (lane % 4)) * sizeof(Result);
      return slot + swizzled(lane / 4, offset / 16) + offset % 16 + half * 8 * ROW_BYTES;
    };
    // The compiler cannot move a load ahead of a store, so a burst of them comes first.
    UNROLL for (int first = 0; first < EIGHTS; first += BURST) {
      Pair results[BURST][2];
      UNROLL for (int j = first; j < first + BURST; j++) {
        const Columns columns = at_shared<Columns>(table)[(n * EIGHTS + j) * 4 + lane % 4];
        UNROLL for (int half = 0; half < 2; half++) {
          const int at = (n * EIGHTS + j) * 4 + 2 * half;
          const u32 others = RESIDUAL ? *at_shared<u16>(place(j, half)) : 0;
          results[j - first][half] = rescaler.finish(sums[at], sums[at + 1], columns, others);
        }
      }
      UNROLL for (int i = 0; i < 2 * BURST; i++) store(at_shared<u16>(place(first + i / 2, i % 2)), results[i / 2][i % 2]);
    }
  }
};

// Each warp adds up a filter, whose length is whole 16 bytes.
KERNEL(256) total_filters(const Weight* w, i32* totals) {
  constexpr int LENGTH = TAPS * CHANNELS;
  const int filter = blockIdx.x * 8 + threadIdx.x / 32;
  let_next_kernel_start();
  wait_for_previous_kernel();
  if (filter >= FILTERS) return;
  i32 total = 0;
#pragma unroll 4
  for (int k = threadIdx.x % 32 * 16; k < LENGTH; k += 32 * 16) {
    const Pack<Weight, 16> run = load<16>(w + (u64(filter) * LENGTH + k));
    UNROLL for (int i = 0; i < 16; i++) total += run[i];
  }
  total = __reduce_add_sync(~0u, total);
  if (threadIdx.x % 32 == 0) totals[filter] = total;
}
