// NHWC convolution of an input with very few channels, such as a network's first layer.
//
// Padding such channels to what tensor cores want multiplies the work. But one row of a window, WINDOW_W pixels of
// CHANNELS values, is contiguous in memory, so the rows laid end to end make a dense inner dimension. Persistent blocks
// keep whole input rows in shared memory, a band at a time, and each thread gathers its fragments from them.
//
// With POOLED, only the largest of each window of results is stored. Those have sides of 2 or 3, and a stride of 2.

constexpr int THREADS = GROUPS * 128;
constexpr int ROW_VALUES = IN_W * CHANNELS;
constexpr int BAND_ROWS = (BAND - 1) * STRIDE_H + (WINDOW_H - 1) * DILATION_H + 1;

// Values are gathered in aligned pairs if every window starts at the same parity. A window's row is then widened
// to a SEGMENT of whole pairs, SKIP values early.
constexpr bool PAIRED = STRIDE_W * CHANNELS % 2 == 0;
constexpr int STEPS = (WINDOW_H * SEGMENT + 15) / 16;
constexpr int FILTER_BLOCKS = (STEPS + 3) / 4;

constexpr int BAND_BYTES = BAND_ROWS * PITCH * 2;
constexpr int BANDS_AT = FILTER_BLOCKS * FILTER_BYTES;
static_assert(BANDS_AT + 2 * BAND_BYTES + 1024 <= SHARED_BYTES, "the host's layout agrees");

DEVICE int top_row(int band) { return POOLED ? band % BANDS * (BAND / 2 * 2) - POOL_PAD_H : band % BANDS * BAND; }

// Whether a position along the inner dimension holds a tap, and not filling.
DEVICE bool is_tap(int k) {
  return k < WINDOW_H * SEGMENT && k % SEGMENT >= SKIP && k % SEGMENT < SKIP + WINDOW_W * CHANNELS;
}

DEVICE bool eight_taps(int k) {
  bool all = true;
  UNROLL for (int i = 0; i < 8; i++) all = all && is_tap(k + i);
  return all;
}

// Filters are ordered so that the sums of a thread are runs of eight, which it stores with no exchange.
DEVICE int filter_of_column(int n) { return n / 32 * 32 + n % 8 / 2 * 8 + n % 32 / 8 * 2 + n % 2; }

DEVICE void store_half(u32 address, u16 value) {
  asm volatile("st.shared.u16 [%0], %1;" ::"r"(address), "h"(value));
}

DEVICE u32 load_pair(u32 address) {
  u32 low, high = 0;
  if constexpr (PAIRED) {
    asm volatile("ld.shared.u32 %0, [%1];" : "=r"(low) : "r"(address) : "memory");
  } else {
    asm volatile("ld.shared.u16 %0, [%1];" : "=r"(low) : "r"(address) : "memory");
    asm volatile("ld.shared.u16 %0, [%1+2];" : "=r"(high) : "r"(address) : "memory");
  }
  return low | high << 16;
}

DEVICE void copy_filters(u32 shared, const u16* w) {
  constexpr int COUNT = TILE_FILTERS * STEPS * 16, AT_ONCE = 8;
  for (int first = threadIdx.x; first < COUNT; first += AT_ONCE * THREADS) {
    u16 values[AT_ONCE];
    UNROLL for (int j = 0; j < AT_ONCE; j++) {
      const int i = first + j * THREADS, k = i % (STEPS * 16), filter = filter_of_column(i / (STEPS * 16));
      values[j] = filter < FILTERS && is_tap(k) ? w[(filter * WINDOW_H + k / SEGMENT) * WINDOW_W * CHANNELS + k % SEGMENT - SKIP] : 0;
    }
    UNROLL for (int j = 0; j < AT_ONCE; j++) {
      const int i = first + j * THREADS, k = i % (STEPS * 16);
      if (i < COUNT) store_half(shared + k / ROW_ELEMENTS * FILTER_BYTES + swizzled(i / (STEPS * 16), k / 8 % 8) + k % 8 * 2, values[j]);
    }
  }
}

// Starts copying the input rows of a band. They land MARGIN values into rows of PITCH, whose margins stay zero.
DEVICE void request_band(u32 to, const u16* x, int band) {
  constexpr int WIDTH = ROW_VALUES % 8 == 0 ? 8 : ROW_VALUES % 2 == 0 ? 2 : 1, PIECES = ROW_VALUES / WIDTH;
  const u16* image = x + (i64)(band / BANDS) * IN_H * ROW_VALUES;
  for (u32 i = threadIdx.x; i < BAND_ROWS * PIECES; i += THREADS) {
    const u32 row = i / PIECES, at = i % PIECES * WIDTH, y = top_row(band) * STRIDE_H - PAD_H + row;
    const u32 address = to + (row * PITCH + MARGIN + at) * 2, bytes = y < IN_H ? 2 * WIDTH : 0;
    const u16* from = image + (y < IN_H ? y * ROW_VALUES + at : 0);
    if constexpr (WIDTH == 8) {
      asm volatile("cp.async.cg.shared.global [%0], [%1], 16, %2;" ::"r"(address), "l"(from), "r"(bytes) : "memory");
    } else if constexpr (WIDTH == 2) {
      asm volatile("cp.async.ca.shared.global [%0], [%1], 4, %2;" ::"r"(address), "l"(from), "r"(bytes) : "memory");
    } else {
      store_half(address, bytes ? *from : 0);
    }
  }
}

constexpr int RUNS = TILE_FILTERS / 32;

DEVICE u32 larger_pair(u32 a, u32 b) {
  asm("max.NaN." PTX_PAIR " %0, %0, %1;" : "+r"(a) : "r"(b));
  return a;
}

// A thread computes runs of filters at two pixels, the halves of its fragments.
struct Thread {
  u32 shared, warp, quad = threadIdx.x % 4, row = threadIdx.x % 32 / 4;
  Run biases[RUNS] = {};
  // Where its pairs lie from a window's corner. Filling is masked, since a zero weight would not cancel a NaN.
  u32 offsets[2 * STEPS], masks[2 * STEPS];
  float sums[TILE_FILTERS / 2];

  DEVICE Thread(u32 shared, const Run* bias) : shared(shared), warp(shuffle(threadIdx.x / 32, 0)) {
    UNROLL for (int run = 0; run < RUNS; run++)
      if (BIAS && has(run)) biases[run] = bias[4 * run + quad];
    UNROLL for (int i = 0; i < 2 * STEPS; i++) {
      const int k = 8 * i + 2 * quad;
      const bool one_row = 8 * i % SEGMENT + 8 <= SEGMENT;
      const int line = one_row ? 8 * i / SEGMENT : k / SEGMENT;
      offsets[i] = line < WINDOW_H ? 2 * (line * (DILATION_H * PITCH - SEGMENT) + k) : 0;
      masks[i] = eight_taps(8 * i) ? ~0u : (is_tap(k) ? 0xffffu : 0) | (is_tap(k + 1) ? 0xffff0000u : 0);
    }
  }

  DEVICE bool has(int run) const { return FILTERS % 32 == 0 || 4 * run + quad < FILTERS / 8; }

  static DEVICE u32 window(u32 corner, u32 y, u32 x) { return corner + 2 * (y * STRIDE_H * PITCH + x * STRIDE_W * CHANNELS); }

  DEVICE void multiply(const u32 (&windows)[2]) {
    u32 fragments[STEPS][4];
    UNROLL for (int half = 0; half < 2; half++)
      UNROLL for (int i = 0; i < 2 * STEPS; i++) fragments[i / 2][i % 2 * 2 + half] = load_pair(windows[half] + offsets[i]) & masks[i];
    UNROLL for (int i = 0; i < TILE_FILTERS / 2; i++) {
      const u32 pair = biases[i / 16].pairs[i % 16 / 4];
      sums[i] = i % 2 ? high_half(pair) : low_half(pair);
    }
    pin(sums);
    UNROLL for (int step = 0; step < STEPS; step++) pin(fragments[step]);
    mma_begin();
    UNROLL for (int step = 0; step < STEPS; step++)
      WGMMA(sums, fragments[step], matrix_descriptor(shared + step / 4 * FILTER_BYTES) + step % 4 * 2);
    mma_commit();
    mma_wait<0>();
    pin(sums);
  }

  DEVICE Pack<f32, 8> run_of(int half, int run) const {
    Pack<f32, 8> eight;
    UNROLL for (int i = 0; i < 8; i++) eight[i] = sums[16 * run + i / 2 * 4 + 2 * half + i % 2];
    return eight;
  }

  DEVICE u32 result(int half, int run, int i) const { return activate_pair(run_of(half, run)[2 * i], run_of(half, run)[2 * i + 1]); }

  DEVICE void store_band(u32 corner, int band, const Run* residual, Run* y, Epilogue epilogue) {
    const u32 top = top_row(band), pixels = min(BAND, OUT_H - top) * OUT_W;
    const u32 first_pixel = (band / BANDS * OUT_H + top) * OUT_W;
    const i64 first_run = (i64)first_pixel * (FILTERS / 8);
    for (u32 tile = warp / 4 * 64; tile < pixels; tile += GROUPS * 64) {
      const u32 upper = tile + warp % 4 * 16 + row, first = min(upper, pixels - 1), second = min(upper + 8, pixels - 1);
      multiply({window(corner, first / OUT_W, first % OUT_W), window(corner, second / OUT_W, second % OUT_W)});
      UNROLL for (int half = 0; half < 2; half++) {
        UNROLL for (int run = 0; run < RUNS; run++) {
          const u32 pixel = upper + 8 * half;
          if (pixel >= pixels || !has(run)) continue;
          const i64 at = first_run + (pixel * (FILTERS / 8) + 4 * run + quad);
          Pack<f32, 8> totals = run_of(half, run);
          if constexpr (RESIDUAL) {
            const Run added = residual[at];
            UNROLL for (int i = 0; i < 4; i++) totals[2 * i] += low_half(added.pairs[i]), totals[2 * i + 1] += high_half(added.pairs[i]);
          }
          y[at] = finish_run(totals, epilogue.read<8>(first_pixel + pixel, 8 * (4 * run + quad)));
        }
      }
    }
  }

  // A thread goes down the first two columns of a pooling window, and gets the third from the thread with the next
  // window. If there is a third, a warp stores seven columns of its eight.
  DEVICE void pool_band(u32 corner, int band, Run* z) {
    constexpr u32 LOWEST = is_same<T, f16> ? 0xfc00fc00 : 0xff80ff80, COLUMNS = POOL_WINDOW_W == 3 ? 7 : 8;
    const int top = top_row(band);
    for (u32 strip = warp / 4 * 4 * COLUMNS; strip < POOL_OUT_W; strip += GROUPS * 4 * COLUMNS) {
      const u32 column = strip + warp % 4 * COLUMNS + row, left = 2 * column - POOL_PAD_W;
      const Run lowest{{LOWEST, LOWEST, LOWEST, LOWEST}};
      Run largest[RUNS];
      UNROLL for (Run& run : largest) run = lowest;
#pragma unroll 1
      for (int y = 0; y < BAND; y++) {
        multiply({window(corner, y, min(left, OUT_W - 1)), window(corner, y, min(left + 1, OUT_W - 1))});
        const bool inside = (u32)(top + y) < OUT_H;
        const int above = band % BANDS * (BAND / 2) + ((y - 1) >> 1);
        UNROLL for (int run = 0; run < RUNS; run++) {
          Run across;
          UNROLL for (int i = 0; i < 4; i++) {
            const u32 first = inside && left < OUT_W ? result(0, run, i) : LOWEST;
            const u32 second = inside && left + 1 < OUT_W ? result(1, run, i) : LOWEST;
            across.pairs[i] = larger_pair(first, second);
            if constexpr (POOL_WINDOW_W == 3) across.pairs[i] = larger_pair(across.pairs[i], shuffle_down(first, 4));
            largest[run].pairs[i] = larger_pair(largest[run].pairs[i], across.pairs[i]);
          }
          if (y % 2 == POOL_WINDOW_H % 2) continue;
          if (y > 0 && above < POOL_OUT_H && row < COLUMNS && column < POOL_OUT_W && has(run))
            z[(((i64)(band / BANDS) * POOL_OUT_H + above) * POOL_OUT_W + column) * (FILTERS / 8) + 4 * run + quad] = largest[run];
          // A window's third row begins the next.
          largest[run] = POOL_WINDOW_H == 3 ? across : lowest;
        }
      }
    }
  }
};

extern "C" __global__ void __launch_bounds__(THREADS, BLOCKS_PER_UNIT)
    conv_thin(const u16* x, const u16* w, const Run* bias, const Run* residual, Run* y EPILOGUE_PARAMETERS) {
  const u32 shared = aligned_shared_memory();
  for (int at = 16 * threadIdx.x; at < 2 * BAND_BYTES; at += 16 * THREADS) store_zeros(shared + BANDS_AT + at);
  __syncthreads();
  let_next_kernel_start();
  if constexpr (CONSTANT) copy_filters(shared, w);
  wait_for_previous_kernel();
  request_band(shared + BANDS_AT, x, blockIdx.x);
  if constexpr (!CONSTANT) copy_filters(shared, w);
  fence_async_proxy();

  Thread self(shared, bias);
  u32 buffer = 0;
  for (int band = blockIdx.x; band < BATCH * BANDS; band += gridDim.x, buffer ^= 1) {
    // Past this barrier the band has arrived, and every warp has finished with the one before.
    asm volatile("cp.async.wait_all;" ::: "memory");
    __syncthreads();
    if (band + gridDim.x < BATCH * BANDS) request_band(shared + BANDS_AT + (buffer ^ 1) * BAND_BYTES, x, band + gridDim.x);

    const u32 corner = shared + BANDS_AT + buffer * BAND_BYTES + 2 * (MARGIN - PAD_W * CHANNELS - SKIP);
    if constexpr (POOLED) self.pool_band(corner, band, y);
    else self.store_band(corner, band, residual, y, EPILOGUE);
  }
}
