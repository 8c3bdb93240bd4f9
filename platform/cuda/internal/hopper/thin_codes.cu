// NHWC convolution of an image of eight-bit integers with at most four channels, such as a network's first layer.
//
// A block takes 64 filters, and in turn bands of BAND output rows of BATCH images. In shared memory each of a band's pixels is one word,
// and so is each register of a fragment: it holds one tap. PITCH is the words in a row, with its padding.

constexpr int THREADS = 256, STEPS = (TAPS + 7) / 8, FILTER_BLOCKS = (STEPS + 3) / 4;
constexpr int BAND_ROWS = (BAND - 1) * STRIDE_H + (WINDOW_H - 1) * DILATION_H + 1, BANDS = (OUT_H + BAND - 1) / BAND;
constexpr int BAND_AT = FILTER_BLOCKS * FILTER_BYTES;
static_assert(TILE_FILTERS == 64 && BAND_AT + 4 * BAND_ROWS * PITCH + 1024 <= SHARED_BYTES, "the host's layout agrees");

// Filters are ordered so that the sums of a thread are a run of 16, which it stores with no exchange.
DEVICE int filter_of_column(int n) { return n % 8 / 2 * 16 + n / 8 * 2 + n % 2; }

template <class E> DEVICE u32 word_of(const E* channels) {
  u32 word = 0;
  UNROLL for (int c = 0; c < CHANNELS; c++) word |= u32(u8(channels[c])) << 8 * c;
  return word;
}

DEVICE void stage_filters(u32 shared, const Weight* w, int first_filter) {
  for (int i = threadIdx.x; i < 64 * 8 * STEPS; i += THREADS) {
    const int column = i / (8 * STEPS), tap = i % (8 * STEPS), filter = first_filter + filter_of_column(column);
    const u32 word = tap < TAPS && filter < FILTERS ? word_of(w + (filter * TAPS + tap) * CHANNELS) : 0;
    *at_shared<u32>(shared + tap / 32 * FILTER_BYTES + swizzled(column, tap % 32 / 4) + tap % 4 * 4) = word;
  }
  fence_async_proxy();
}

DEVICE void stage_band(u32* band, const T* image, int top, u32 padding) {
#pragma unroll 8
  for (int i = threadIdx.x; i < BAND_ROWS * PITCH; i += THREADS) {
    const u32 row = top * STRIDE_H - PAD_H + i / PITCH, column = i % PITCH - PAD_W;
    band[i] = row < IN_H && column < IN_W ? word_of(image + (row * IN_W + column) * CHANNELS) : padding;
  }
}

// Tile is a thread's share of the product of 64 pixels.
struct Tile {
  u64 filters;
  int taps[2 * STEPS];
  i32 sums[32];

  DEVICE Tile(u32 shared) : filters(matrix_descriptor(shared)) {
    UNROLL for (int i = 0; i < 2 * STEPS; i++) {
      const int tap = min(4 * i + threadIdx.x % 4, TAPS - 1);
      taps[i] = tap / WINDOW_W * DILATION_H * PITCH + tap % WINDOW_W * DILATION_W;
    }
  }

  // word(half, offset) reads the window of one of the thread's two pixels.
  template <class Read> DEVICE void add_products(Read word) {
    u32 fragments[STEPS][4];
    UNROLL for (int k = 0; k < STEPS; k++) {
      UNROLL for (int i = 0; i < 4; i++) fragments[k][i] = word(i % 2, taps[2 * k + i / 2]);
      pin(fragments[k]);
    }
    pin(sums);
    mma_begin();
    UNROLL for (int k = 0; k < STEPS; k++) WGMMA(sums, fragments[k], filters + (k / 4 * FILTER_BYTES + k % 4 * 32) / 16);
    mma_commit();
    mma_wait<0>();
    pin(sums);
  }
};

extern "C" __global__ void __launch_bounds__(THREADS, 2)
    conv_thin_codes(const T* __restrict__ x, const Weight* __restrict__ w, Result* __restrict__ y, ENDING_PARAMETERS) {
  const u32 shared = aligned_shared_memory(), lane = threadIdx.x % 32, warp = shuffle(threadIdx.x / 32, 0);
  const int first_filter = blockIdx.x % FILTER_TILES * 64, own_filter = first_filter + lane % 4 * 16;
  u32* band = at_shared<u32>(shared + BAND_AT);
  __shared__ Columns columns[8][4];
  let_next_kernel_start();
  wait_for_previous_kernel();
  stage_filters(shared, w, first_filter);
  if (warp == 0) columns[lane / 4][lane % 4] = columns_from(min(own_filter + lane / 4 * 2, FILTERS - 2), bias, scale);
  __syncthreads();

  // A product with ones gives each filter's total.
  Tile tile(shared);
  UNROLL for (i32& sum : tile.sums) sum = 0;
  if constexpr (ZERO_X) tile.add_products([](int, int) { return 0x01010101u; });
  i32 starts[16];
  UNROLL for (int i = 0; i < 16; i++) starts[i] = first_sum(min(own_filter + i, FILTERS - 1), bias, zero_x, tile.sums[i / 2 * 4 + i % 2]);

  const Rescaler rescaler(ENDING_ARGUMENTS);
  const u32 padding = padding_word(zero_x);
  for (int job = blockIdx.x / FILTER_TILES; job < BATCH * BANDS; job += gridDim.x / FILTER_TILES) {
    const int image = job / BANDS, top = job % BANDS * BAND, pixels = min(BAND, OUT_H - top) * OUT_W;
    __syncthreads();
    stage_band(band, x + u64(image) * (IN_H * IN_W * CHANNELS), top, padding);
    __syncthreads();
    Result* results = y + ((u64(image) * OUT_H + top) * OUT_W * FILTERS + own_filter);
    for (int first = warp / 4 * 64; first < pixels; first += THREADS / 2) {
      const int own = first + warp % 4 * 16 + lane / 4;
      auto window = [&](u32 pixel) { return band + (pixel / OUT_W * STRIDE_H * PITCH + pixel % OUT_W * STRIDE_W); };
      const u32* windows[] = {window(min(own, pixels - 1)), window(min(own + 8, pixels - 1))};
      UNROLL for (int i = 0; i < 32; i++) tile.sums[i] = starts[i / 4 * 2 + i % 2];
      tile.add_products([&](int half, int offset) { return windows[half][offset]; });
      Pack<Pair, 8> runs[2];
      UNROLL for (int i = 0; i < 16; i++) runs[i % 2][i / 2] = rescaler.finish(tile.sums[2 * i], tile.sums[2 * i + 1], columns[i / 2][lane % 4]);
      UNROLL for (int half = 0; half < 2; half++) {
        if (own + 8 * half < pixels && own_filter < FILTERS) store(reinterpret_cast<Pair*>(results + u64(own + 8 * half) * FILTERS), runs[half]);
      }
    }
  }
}
