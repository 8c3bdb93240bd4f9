// How a convolution of eight-bit integers ends. Go gives it rescaler.h, and Weight, the type of the filters.

#define ENDING_PARAMETERS                                                                                             \
  const Bias *bias, const f32 *scale, const T *zero_x, const Coded *zero_y, const f32 *own_scale, const f32 *other_scale, \
      const Other *zero_other, const f32 *sum_scale, const Result *zero_sum, const i32 *filter_totals
#define ENDING_ARGUMENTS bias, scale, zero_x, zero_y, own_scale, other_scale, zero_other, sum_scale, zero_sum, filter_totals
#define RESCALER_ARGUMENTS zero_y, own_scale, other_scale, zero_other, sum_scale, zero_sum

using Columns = Rescaler::Columns;

DEVICE u32 padding_word(const T* zero_x) { return ZERO_X ? u8(*zero_x) * 0x01010101u : 0; }

// A tile's filters arrive with the first two of each four ahead of all the others. A thread then has four adjacent ones of each
// sixteen, whose codes are one word, as in a fragment. These are their sums, at one of its two pixels.
DEVICE Pack<i32, 4> four_sums(const i32 (&sums)[TILE_FILTERS / 2], int sixteen, int half) {
  const int at = 4 * sixteen + 2 * half;
  return {{sums[at], sums[at + 1], sums[TILE_FILTERS / 4 + at], sums[TILE_FILTERS / 4 + at + 1]}};
}

// finish_fragment turns the sums of a tile's j'th 32 filters into codes, over those of their residual.
template <class R>
DEVICE void finish_fragment(const R& rescaler, u32 table, const i32 (&sums)[TILE_FILTERS / 2], int j, u32 (&fragment)[4]) {
  UNROLL for (int i = 0; i < 2; i++) {
    const auto columns = at_shared<typename R::Columns>(table)[(2 * j + i) * 4 + threadIdx.x % 4];
    UNROLL for (int half = 0; half < 2; half++) {
      u32& word = fragment[2 * i + half];
      word = rescaler.finish(four_sums(sums, 2 * j + i, half), columns, R::ADDS ? word : 0)[0];
    }
  }
}

// Ending is as in halves.h. Its table has the filters' Columns.
struct Ending {
  using Sum = i32;
  static constexpr bool PADS = ZERO_X, STARTS = false;
  static constexpr int SLOT_FILTERS = ROW_BYTES / sizeof(Result), TABLE_BYTES = TILE_FILTERS / 4 * sizeof(Columns);

  u32 table;
  Rescaler rescaler;

  static DEVICE u32 prepare(u32 table, int first_filter, ENDING_PARAMETERS) {
    if (!CONSTANT || ZERO_X) wait_for_previous_kernel();
    if (threadIdx.x < TILE_FILTERS) {
      const int filter = min(first_filter + threadIdx.x, FILTERS - 1);
      at_shared<Columns>(table)[threadIdx.x / 4].set(threadIdx.x % 4, filter, bias, scale, zero_x, ZERO_X ? filter_totals[filter] : 0);
    }
    return padding_word(zero_x);
  }

  DEVICE Ending(u32 table, int, ENDING_PARAMETERS) : table(table), rescaler(RESCALER_ARGUMENTS) {}

  DEVICE Sum start(int) const { return 0; }

  DEVICE void fill(u32 slot, const Sum (&sums)[TILE_FILTERS / 2], int n, int) const {
    constexpr int SIXTEENS = (SLOT_FILTERS < TILE_FILTERS ? SLOT_FILTERS : TILE_FILTERS) / 16;
    const u32 lane = threadIdx.x % 32;
    if constexpr (sizeof(Result) == 1) {
      // The compiler cannot move a load ahead of a store, so all the stores come last.
      auto place = [&](int j) { return slot + swizzled(lane % 16, 2 * j + lane / 16); };
      u32 fragments[SIXTEENS / 2][4];
      UNROLL for (int j = 0; RESIDUAL && j < SIXTEENS / 2; j++) load_fragment(fragments[j], place(j));
      UNROLL for (int j = 0; j < SIXTEENS / 2; j++) finish_fragment(rescaler, table, sums, n * SIXTEENS / 2 + j, fragments[j]);
      UNROLL for (int j = 0; j < SIXTEENS / 2; j++) store_fragment(place(j), fragments[j]);
    } else {
      UNROLL for (int j = 0; j < SIXTEENS; j++) {
        const Columns columns = at_shared<Columns>(table)[(n * SIXTEENS + j) * 4 + lane % 4];
        const u32 offset = (16 * j + 4 * (lane % 4)) * sizeof(Result);
        UNROLL for (int half = 0; half < 2; half++) {
          u32* to = at_shared<u32>(slot + swizzled(lane / 4 + 8 * half, offset / 16) + offset % 16);
          store(to, rescaler.finish(four_sums(sums, n * SIXTEENS + j, half), columns));
        }
      }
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
