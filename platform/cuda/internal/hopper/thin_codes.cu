// NHWC convolution of an image of eight-bit integers with at most four channels, such as a network's first layer.
//
// A block takes 64 filters, and in turn bands of BAND stored rows of BATCH images. In shared memory each of a band's pixels is one word,
// and so is each register of a fragment: it holds one tap. Rows have PITCH words, and the image begins at word MARGIN of each.
//
// With POOLED, a band's results wait in shared memory, and only the largest of each window is stored. The POOL_ sizes describe those
// windows, which are otherwise single pixels.

// A window's rows are filled out to whole fours of taps, one for each thread of a quad, so that all read at constant offsets.
constexpr int THREADS = 256, ROW_FOURS = (WINDOW_W + 3) / 4, FOURS = WINDOW_H * ROW_FOURS;
constexpr int STEPS = (FOURS + 1) / 2, FILTER_BLOCKS = (STEPS + 3) / 4;
constexpr int BANDS = (POOL_OUT_H + BAND - 1) / BAND, RESULT_ROWS = (BAND - 1) * POOL_STRIDE_H + POOL_WINDOW_H;
constexpr int INPUT_ROWS = (RESULT_ROWS - 1) * STRIDE_H + (WINDOW_H - 1) * DILATION_H + 1;
constexpr int INPUTS_AT = FILTER_BLOCKS * FILTER_BYTES, RESULTS_AT = INPUTS_AT + 4 * INPUT_ROWS * PITCH;
static_assert(TILE_FILTERS == 64 && RESULTS_AT + POOLED * (RESULT_ROWS * OUT_W + 1) * 64 + 1024 <= SHARED_BYTES, "the host's layout agrees");

// Filters are ordered so that the sums of a thread are a run of 16, which it stores with no exchange.
DEVICE int filter_of_column(int n) { return n % 8 / 2 * 16 + n / 8 * 2 + n % 2; }

template <class E> DEVICE u32 word_of(const E* channels) {
  u32 word = 0;
  UNROLL for (int c = 0; c < CHANNELS; c++) word |= u32(u8(channels[c])) << 8 * c;
  return word;
}

DEVICE void stage_filters(u32 shared, const Weight* w, int first_filter) {
  for (int i = threadIdx.x; i < 64 * 8 * STEPS; i += THREADS) {
    const int column = i / (8 * STEPS), k = i % (8 * STEPS), filter = first_filter + filter_of_column(column);
    const int r = k / (4 * ROW_FOURS), s = k % (4 * ROW_FOURS);
    const u32 word = r < WINDOW_H && s < WINDOW_W && filter < FILTERS ? word_of(w + (filter * TAPS + r * WINDOW_W + s) * CHANNELS) : 0;
    *at_shared<u32>(shared + k / 32 * FILTER_BYTES + swizzled(column, k % 32 / 4) + k % 4 * 4) = word;
  }
  fence_async_proxy();
}

// Band is a block's job: the stored rows from first on, which come from the rows of results from top to before bottom.
struct Band {
  int image, first, top, bottom;

  DEVICE Band(int job) : image(job / BANDS), first(job % BANDS * BAND) {
    top = max(first * POOL_STRIDE_H - POOL_PAD_H, 0), bottom = min(first * POOL_STRIDE_H - POOL_PAD_H + RESULT_ROWS, OUT_H);
  }
  DEVICE u64 first_stored() const { return (u64(image) * POOL_OUT_H + first) * POOL_OUT_W; }
};

// Four pixels are whole words, whatever their channels.
constexpr int RUN_PIXELS = IN_W % 4 == 0 ? 4 : 1, ROW_RUNS = IN_W / RUN_PIXELS;

// Raw is a run as it lies in memory.
struct Raw {
  u32 words[RUN_PIXELS == 1 ? 1 : CHANNELS];

  DEVICE void load(const T* pixels) {
    if constexpr (RUN_PIXELS == 1) words[0] = word_of(pixels);
    else UNROLL for (int i = 0; i < CHANNELS; i++) words[i] = reinterpret_cast<const u32*>(pixels)[i];
  }

  // The bytes that follow a pixel's channels in its word meet weights of 0, so they may be anything.
  DEVICE Pack<u32, RUN_PIXELS> spread() const {
    Pack<u32, RUN_PIXELS> run;
    UNROLL for (int i = 0; i < RUN_PIXELS; i++) {
      const int at = i * CHANNELS;
      run[i] = __funnelshift_r(words[at / 4], words[(at + CHANNELS - 1) / 4], at % 4 * 8);
    }
    return run;
  }
};

// stage_inputs does other work while its first loads are under way.
template <class Work> DEVICE void stage_inputs(u32* inputs, const T* x, const Band& band, u32 padding, Work meanwhile) {
  constexpr int RUNS = INPUT_ROWS * ROW_RUNS, AT_ONCE = RUNS < 8 * THREADS ? (RUNS + THREADS - 1) / THREADS : 8;
  const T* image = x + u64(band.image) * (IN_H * IN_W * CHANNELS);
  for (u32 first = 0; first < RUNS; first += AT_ONCE * THREADS) {
    Raw runs[AT_ONCE];
    UNROLL for (int j = 0; j < AT_ONCE; j++) {
      const u32 i = first + j * THREADS + threadIdx.x, row = band.top * STRIDE_H - PAD_H + i / ROW_RUNS;
      UNROLL for (u32& word : runs[j].words) word = padding;
      if (i < RUNS && row < IN_H && band.image < BATCH) runs[j].load(image + (row * ROW_RUNS + i % ROW_RUNS) * (RUN_PIXELS * CHANNELS));
    }
    if (first == 0) meanwhile();
    UNROLL for (int j = 0; j < AT_ONCE; j++) {
      const u32 i = first + j * THREADS + threadIdx.x;
      if (i < RUNS) store(inputs + (i / ROW_RUNS * PITCH + MARGIN + i % ROW_RUNS * RUN_PIXELS), runs[j].spread());
    }
  }
}

// multiply gives a thread its share of the products of 64 pixels. word(half, offset) reads a window of one of its two.
template <class Read> DEVICE void multiply(i32 (&sums)[32], u32 filters, Read word) {
  u32 fragments[STEPS][4];
  UNROLL for (int k = 0; k < STEPS; k++) {
    UNROLL for (int i = 0; i < 4; i++) {
      const int four = min(2 * k + i / 2, FOURS - 1);
      fragments[k][i] = word(i % 2, four / ROW_FOURS * DILATION_H * PITCH + four % ROW_FOURS * 4 * DILATION_W);
    }
    pin(fragments[k]);
  }
  pin(sums);
  mma_begin();
  UNROLL for (int k = 0; k < STEPS; k++) WGMMA_ONTO(sums, fragments[k], matrix_descriptor(filters) + (k / 4 * FILTER_BYTES + k % 4 * 32) / 16, u32(k > 0));
  mma_commit();
  mma_wait<0>();
  pin(sums);
}

// A thread's 16 results at a pixel wait here. Every other two pixels change places, or a stride of 2 would use half the banks.
DEVICE u32* waiting(u32 shared, u32 pixel) { return at_shared<u32>(shared + RESULTS_AT + (pixel ^ (pixel >> 1 & 1)) * 64 + threadIdx.x % 4 * 16); }

// Largest finds that of each of four codes. No instruction compares bytes, but the upper ones decide between pairs of them.
struct Largest {
  static constexpr u32 LOWEST = is_same<Result, i8> ? 0x80008000 : 0;
  u32 odd = LOWEST, even = LOWEST;

  static DEVICE u32 larger(u32 a, u32 b) { return is_same<Result, i8> ? __vmaxs2(a, b) : __vmaxu2(a, b); }
  DEVICE void add(u32 codes) { odd = larger(odd, codes), even = larger(even, codes << 8); }
  DEVICE u32 codes() const { return __byte_perm(even, odd, 0x7351); }
};

// A tap in the padding reads the nearest pixel instead, which is in its window anyway.
DEVICE void store_pooled(Result* y, u32 shared, const Band& band) {
  const u32 pixels = min(BAND, POOL_OUT_H - band.first) * POOL_OUT_W;
  for (u32 pixel = threadIdx.x / 4; pixel < pixels; pixel += THREADS / 4) {
    const int top = (band.first + pixel / POOL_OUT_W) * POOL_STRIDE_H - POOL_PAD_H, left = pixel % POOL_OUT_W * POOL_STRIDE_W - POOL_PAD_W;
    Largest largest[4];
    UNROLL for (int tap = 0; tap < POOL_WINDOW_H * POOL_WINDOW_W; tap++) {
      const int row = min(max(top + tap / POOL_WINDOW_W, 0), OUT_H - 1), column = min(max(left + tap % POOL_WINDOW_W, 0), OUT_W - 1);
      const Pack<u32, 4> codes = load<4>(waiting(shared, (row - band.top) * OUT_W + column));
      UNROLL for (int i = 0; i < 4; i++) largest[i].add(codes[i]);
    }
    const Pack<u32, 4> codes{{largest[0].codes(), largest[1].codes(), largest[2].codes(), largest[3].codes()}};
    store(reinterpret_cast<u32*>(y + (band.first_stored() + pixel) * FILTERS), codes);
  }
}

extern "C" __global__ void __launch_bounds__(THREADS, 2)
    conv_thin_codes(const T* x, const Weight* w, Result* y, ENDING_PARAMETERS) {
  const u32 shared = aligned_shared_memory(), lane = threadIdx.x % 32, warp = shuffle(threadIdx.x / 32, 0);
  const int first_filter = blockIdx.x % FILTER_TILES * 64, own_filter = first_filter + lane % 4 * 16;
  const int first_job = blockIdx.x / FILTER_TILES, job_step = gridDim.x / FILTER_TILES;
  const bool stores = FILTERS % 64 == 0 || own_filter < FILTERS;
  u32* inputs = at_shared<u32>(shared + INPUTS_AT);
  let_next_kernel_start();
  wait_for_filters();
  const u32 padding = padding_word(zero_x);
  for (int i = threadIdx.x; i < INPUT_ROWS * PITCH; i += THREADS) inputs[i] = padding;
  stage_filters(shared, w, first_filter);
  __syncthreads();

  // A product with ones gives each filter's total.
  i32 sums[32] = {};
  if constexpr (ZERO_X) multiply(sums, shared, [](int, int) { return 0x01010101u; });
  Columns columns[4];
  UNROLL for (int i = 0; i < 16; i++) columns[i / 4].set(i % 4, min(own_filter + i, FILTERS - 1), bias, scale, zero_x, sums[i / 2 * 4 + i % 2]);
  const Rescaler rescaler(zero_y);

  wait_for_previous_kernel();
  stage_inputs(inputs, x, Band(first_job), padding, [] {});
  const u32* corner = inputs + (MARGIN - PAD_W + lane % 4 * DILATION_W);
  for (int job = first_job; job < BATCH * BANDS; job += job_step) {
    const Band band(job);
    const int pixels = (band.bottom - band.top) * OUT_W;
    __syncthreads();
    for (int first = warp / 4 * 64; first < pixels; first += THREADS / 2) {
      const int own = first + warp % 4 * 16 + lane / 4;
      auto window = [&](u32 pixel) { return corner + (pixel / OUT_W * STRIDE_H * PITCH + pixel % OUT_W * STRIDE_W); };
      const u32* windows[] = {window(min(own, pixels - 1)), window(min(own + 8, pixels - 1))};
      multiply(sums, shared, [&](int half, int offset) { return windows[half][offset]; });
      UNROLL for (int half = 0; half < 2; half++) {
        Pack<Rescaler::Four, 4> run;
        UNROLL for (int i = 0; i < 4; i++) {
          const i32* four = sums + 8 * i + 2 * half;
          run[i] = rescaler.finish({{four[0], four[1], four[4], four[5]}}, columns[i]);
        }
        const int pixel = own + 8 * half;
        void* to = POOLED ? static_cast<void*>(waiting(shared, pixel)) : y + ((band.first_stored() + pixel) * FILTERS + own_filter);
        if (pixel < pixels && stores) *static_cast<decltype(run)*>(to) = run;
      }
    }
    __syncthreads();
    stage_inputs(inputs, x, Band(job + job_step), padding, [&] {
      if (POOLED && stores) store_pooled(y + own_filter, shared, band);
    });
  }
}
