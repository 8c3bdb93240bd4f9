// A depthwise NHWC convolution. A thread takes VEC channels of a tile of BAND rows by STRIP columns, and walks down it.
// The walk is written out. It reads and widens each input once, and adds it to every sum that it reaches.
//
//   SLAB, TEAMS   A block takes SLAB packs of channels, at TEAMS tiles of one image.
//   AHEAD         A row of inputs is asked for so many steps before it is used.
//   SUMMED        Whether each block also stores the totals of its channels, for squeeze-and-excite.

// Axis cuts the outputs along one axis into tiles. Those of a tile are DILATION apart, and so share their inputs.
template <int IN, int OUT, int SIZE, int STRIDE, int DILATION, int PAD, int TILE> struct Axis {
  static constexpr int TILES = (OUT + DILATION * TILE - 1) / (DILATION * TILE) * DILATION;
  static constexpr int INPUTS = (TILE - 1) * STRIDE + SIZE;
  static constexpr int LAST = (TILES / DILATION - 1) * DILATION * TILE + DILATION - 1;
  int first;

  DEVICE explicit Axis(u32 tile) : first(tile % TILES / DILATION * DILATION * TILE + tile % DILATION) {}

  DEVICE int input(int i) const { return first * STRIDE - PAD + i * DILATION; }
  DEVICE bool has_output(int i) const { return LAST + i * DILATION < OUT || first + i * DILATION < OUT; }

  DEVICE bool has_input(int i) const {
    bool always = i * DILATION >= PAD && LAST * STRIDE - PAD + i * DILATION < IN;
    return i < INPUTS && (always || u32(input(i)) < IN);
  }

  // lacks_input is true only where the compiler can tell.
  DEVICE bool lacks_input(int i) const { return TILES == 1 && !has_input(i); }
};

using Down = Axis<IN_H, OUT_H, SIZE_H, STRIDE_H, DILATION_H, PAD_H, BAND>;
using Across = Axis<IN_W, OUT_W, SIZE_W, STRIDE_W, DILATION_W, PAD_W, STRIP>;
using Values = Pack<f32, VEC>;

// Inputs wait as whole words. The compiler would shuffle halves as they arrive, and so wait for each load.
using Bits = Pack<u32, (VEC * sizeof(T) + 3) / 4>;
using Inputs = Bits[STRIDE_H][Across::INPUTS];

DEVICE Bits read_bits(const T* p) { return VEC * sizeof(T) < 4 ? Bits{settled(u32(*(const u16*)p))} : *(const Bits*)p; }

DEVICE Values widen_bits(Bits bits) {
  union {
    Bits bits;
    Pack<T, VEC> pack;
  } both{bits};
  return widen(both.pack);
}

constexpr int THREADS = SLAB * TEAMS, SLABS = GROUPS / (SLAB * VEC);
constexpr int TILES = Down::TILES * Across::TILES, PARTS = (TILES + TEAMS - 1) / TEAMS;

// A step takes STRIDE_H rows of inputs, which reach LIVE rows of outputs, and finishes the oldest of those.
constexpr int LIVE = (SIZE_H + STRIDE_H - 1) / STRIDE_H, STEPS = BAND + LIVE - 1;

struct Filters {
  Values weights[TAPS];  // [VEC, TAPS], as in memory

  // A filter's weights are adjacent, so a warp would scatter its reads if they did not pass through shared memory.
  DEVICE Filters(const T* slab, u32 lane) {
    constexpr int COUNT = SLAB * VEC * TAPS, RUN = COUNT % 8 == 0 ? 8 : VEC;
    __shared__ Pack<T, RUN> staged[COUNT / RUN];
    UNROLL for (int first = 0; first < COUNT / RUN; first += THREADS) {
      if (int i = first + threadIdx.x; i < COUNT / RUN) store(staged[i].at, load<RUN>(slab + i * RUN));
    }
    __syncthreads();
    UNROLL for (int i = 0; i < TAPS; i++) weights[i] = widen(load<VEC>((const T*)staged + (lane * TAPS + i) * VEC));
  }

  // add gives a row of outputs what one input, in the given column, owes them through a row of the window.
  DEVICE void add(Values (&sums)[STRIP], Values input, int row, int column) const {
    UNROLL for (int out = 0; out < STRIP; out++) {
      int tap = column - out * STRIDE_W;
      if (tap < 0 || tap >= SIZE_W) continue;
      UNROLL for (int j = 0; j < VEC; j++) {
        int k = j * TAPS + row * SIZE_W + tap;
        sums[out][j] += input[j] * weights[k / VEC][k % VEC];
      }
    }
  }
};

// Walk computes a tile. Its steps are templates, since AMD's compiler gives up unrolling so long a loop.
struct Walk {
  Down down;
  Across across;
  const T* corner;
  int first_pixel;
  u32 channel;
  Inputs inputs[STEPS];
  Values sums[BAND][STRIP], total = {};

  DEVICE Walk(const T* x, u32 image, u32 tile, u32 channel)
      : down(tile / Across::TILES), across(tile),
        corner(x + ((i64(image) * IN_H + down.input(0)) * IN_W + across.input(0)) * GROUPS + channel),
        first_pixel((image * OUT_H + down.first) * OUT_W + across.first), channel(channel) {}

  template <int STEP> DEVICE void fetch() {
    UNROLL for (int r = 0; r < STRIDE_H; r++) {
      const T* row = corner + i64(STEP * STRIDE_H + r) * (DILATION_H * IN_W * GROUPS);
      UNROLL for (int i = 0; i < Across::INPUTS; i++) {
        bool exists = down.has_input(STEP * STRIDE_H + r) && across.has_input(i);
        inputs[STEP][r][i] = exists ? read_bits(row + i * DILATION_W * GROUPS) : Bits{};
      }
    }
  }

  template <int STEP> DEVICE void add(const Filters& filters, Values start) {
    if constexpr (STEP < BAND) {
      UNROLL for (int i = 0; i < STRIP; i++) sums[STEP][i] = start;
    }
    UNROLL for (int i = 0; i < Across::INPUTS; i++) UNROLL for (int h = SIZE_H - 1; h >= 0; h--) {
      int row = STEP - h / STRIDE_H, r = h % STRIDE_H;
      if (row < 0 || row >= BAND || down.lacks_input(STEP * STRIDE_H + r) || across.lacks_input(i)) continue;
      filters.add(sums[row], widen_bits(inputs[STEP][r][i]), h, i);
    }
  }

  template <int ROW> DEVICE void finish(const Result& result) {
    UNROLL for (int i = 0; i < STRIP; i++) {
      if (!down.has_output(ROW) || !across.has_output(i)) continue;
      Values v = result.finish(sums[ROW][i], first_pixel + ROW * DILATION_H * OUT_W + i * DILATION_W, channel);
      UNROLL for (int j = 0; j < VEC; j++) total[j] += v[j];
    }
  }

  // run returns the total of the results.
  template <int STEP = -AHEAD> DEVICE Values run(const Filters& filters, Values start, const Result& result) {
    if constexpr (STEP + AHEAD < STEPS) fetch<STEP + AHEAD>();
    if constexpr (STEP >= 0) add<STEP>(filters, start);
    if constexpr (STEP >= LIVE - 1) finish<STEP - (LIVE - 1)>(result);
    if constexpr (STEP + 1 < STEPS) run<STEP + 1>(filters, start, result);
    return total;
  }
};

RESIDENT_KERNEL(THREADS, RESIDENT) conv_depthwise(PARAMETERS, f32* totals) {
  let_next_kernel_start();
  wait_for_filters();
  u32 block = blockIdx.x, lane = threadIdx.x % SLAB, slab = block % SLABS * SLAB * VEC, channel = slab + lane * VEC;
  u32 image = block / SLABS / PARTS, tile = block / SLABS % PARTS * TEAMS + threadIdx.x / SLAB;
  Values start = BIAS ? widen(load<VEC>(bias + channel)) : Values{}, total = {};
  Filters filters(w + slab * TAPS, lane);
  wait_for_previous_kernel();
  if (TILES % TEAMS == 0 || tile < TILES) total = Walk(x, image, tile, channel).run(filters, start, {residual, y, EPILOGUE});
  if constexpr (SUMMED) sum_teams<SLAB, TEAMS>(total, totals + (block / SLABS * GROUPS + slab));
}
