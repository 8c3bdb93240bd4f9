// An NHWC convolution on the matrix units, whose groups have so few filters that reading the input is most of the work.
// A block keeps its filters in shared memory, and copies each patch of the input there once for all taps.
//
//   BUNDLE            So many groups are multiplied as one, through filters that are zero between the groups.
//   BUNDLES           A block has so many of those.
//   COLUMNS, BANDS    A patch has so many columns of outputs, and so many bands of ROWS rows.
//
// A line of a product is one column of a band. A warp takes 16 lines by 16 filters, and has a tile of sums for each row.

constexpr int INPUTS = BUNDLE * GROUP_IN, FILTERS = BUNDLE * GROUP_OUT, LINES = COLUMNS * BANDS;
constexpr int TERMS = (INPUTS + 15) / 16 * 16, FILTER_TILES = (FILTERS + 15) / 16, LINE_TILES = (LINES + 15) / 16;
constexpr int THREADS = BUNDLES * FILTER_TILES * LINE_TILES * LANES, SLABS = (GROUPS + BUNDLE * BUNDLES - 1) / (BUNDLE * BUNDLES);
constexpr int ACROSS = (OUT_W + COLUMNS - 1) / COLUMNS, DOWN = (OUT_H + BANDS * ROWS - 1) / (BANDS * ROWS);
constexpr int PATCH_H = (BANDS * ROWS - 1) * STRIDE_H + (SIZE_H - 1) * DILATION_H + 1;
constexpr int PATCH_W = (COLUMNS - 1) * STRIDE_W + (SIZE_W - 1) * DILATION_W + 1;

// Where a lane can store all its columns at once, the filters are dealt out such that those are adjacent channels.
constexpr bool DEALT = FILTERS % CHUNK == 0 && OUT_CHANNELS % CHUNK == 0;
constexpr int VEC = DEALT ? LANE_COLUMNS : 1, SLOTS = DEALT ? FILTER_TILES * 16 : FILTERS;

DEVICE u32 slot_of(u32 filter) {
  u32 lane = filter % 16 / LANE_COLUMNS, j = filter % LANE_COLUMNS;
  return DEALT ? filter / 16 * 16 + (j / RUN * ROW_LANES + lane) * RUN + j % RUN : filter;
}

DEVICE u32 lane_filter(int j) { return DEALT ? lane_column(0) / RUN * LANE_COLUMNS + j : lane_column(j); }

// Rows are an odd number of chunks long, so that eight of them lie in different banks.
struct alignas(16) Memory {
  T filters[BUNDLES][SLOTS][TAPS * TERMS + CHUNK];
  T patch[PATCH_H * PATCH_W][BUNDLES * TERMS + CHUNK];
};

DEVICE void copy_filters(Memory& memory, const T* w, u32 first_bundle) {
  constexpr int PIECE = (GROUP_IN | CHUNK) & -(GROUP_IN | CHUNK), LENGTH = TAPS * GROUP_IN;
  if constexpr (GROUP_IN < TERMS) {
    for (u32 i = threadIdx.x * CHUNK; i < sizeof(memory.filters) / 2; i += THREADS * CHUNK) store((T*)memory.filters + i, Pack<T, CHUNK>{});
    __syncthreads();
  }
  _Pragma("unroll 8") for (u32 i = threadIdx.x * PIECE; i < BUNDLES * FILTERS * LENGTH; i += THREADS * PIECE) {
    u32 bundle = i / LENGTH / FILTERS, filter = i / LENGTH % FILTERS, tap = i / GROUP_IN % TAPS;
    Source<T, PIECE> source{w + (first_bundle * FILTERS * LENGTH + i), first_bundle * FILTERS + i / LENGTH < OUT_CHANNELS};
    store(&memory.filters[bundle][slot_of(filter)][tap * TERMS + filter / GROUP_OUT * GROUP_IN + i % GROUP_IN], source.read());
  }
}

template <class E> DEVICE void start_copy(E* to, const E* from, bool exists) {
  if constexpr (ASYNC) {
    cp_async(to, from, exists ? 16 : 0);
  } else {
    store((u32*)to, read_or_zero<Pack<u32, 4>>(from, exists));
  }
}

// Patch is where one lies among the outputs.
struct Patch {
  int image, top, left;

  DEVICE explicit Patch(u32 i) : image(i / ACROSS / DOWN), top(i / ACROSS % DOWN * BANDS * ROWS), left(i % ACROSS * COLUMNS) {}

  // A thread keeps to one chunk of the channels.
  DEVICE void copy(Memory& memory, const T* x, u32 first_bundle) const {
    constexpr int CHUNKS = BUNDLES * TERMS / CHUNK, AT_ONCE = THREADS / CHUNKS;
    u32 term = threadIdx.x % CHUNKS * CHUNK, channel = (first_bundle + term / TERMS) * INPUTS + term % TERMS;
    bool exists = term % TERMS < INPUTS && channel < IN_CHANNELS;
    const T* pixels = x + i64(image) * IN_PIXELS * IN_CHANNELS + channel;
    if (threadIdx.x >= AT_ONCE * CHUNKS) return;
    _Pragma("unroll 4") for (u32 i = threadIdx.x / CHUNKS; i < PATCH_H * PATCH_W; i += AT_ONCE) {
      u32 row = top * STRIDE_H - PAD_H + i / PATCH_W, column = left * STRIDE_W - PAD_W + i % PATCH_W;
      start_copy(&memory.patch[i][term], pixels + (row * IN_W + column) * IN_CHANNELS, exists && row < IN_H && column < IN_W);
    }
  }
};

// window is the first term of a line's first tap.
DEVICE const T* window(const Memory& memory, u32 line, u32 bundle) {
  line = line < LINES ? line : 0;
  return &memory.patch[line / COLUMNS * ROWS * STRIDE_H * PATCH_W + line % COLUMNS * STRIDE_W][bundle * TERMS];
}

constexpr int PIXEL_PITCH = BUNDLES * TERMS + CHUNK, ROW_PITCH = PATCH_W * PIXEL_PITCH;

// multiply reads each row of inputs once, for all the rows of the window that meet it.
DEVICE void multiply(Tile (&sums)[ROWS], const Memory& memory, u32 bundle, u32 first_line, u32 first_slot) {
  _Pragma("unroll 3") for (int step = 0; step < SIZE_W * TERMS; step += 16) {
    Operand filters[SIZE_H];
    UNROLL for (int h = 0; h < SIZE_H; h++) {
      filters[h] = read_operand<false, false>([&](u32 row, u32 column) {
        u32 slot = DEALT || first_slot + row < SLOTS ? first_slot + row : 0;
        return &memory.filters[bundle][slot][h * SIZE_W * TERMS + step + column];
      });
    }
    UNROLL for (int r = 0; r <= (ROWS - 1) * STRIDE_H + (SIZE_H - 1) * DILATION_H; r++) {
      auto output = [&](int h) { return r < h * DILATION_H || (r - h * DILATION_H) % STRIDE_H ? ROWS : (r - h * DILATION_H) / STRIDE_H; };
      bool met = false;
      UNROLL for (int h = 0; h < SIZE_H; h++) met |= output(h) < ROWS;
      if (!met) continue;
      Operand inputs = read_operand<true, false>([&](u32 row, u32 column) {
        return window(memory, first_line + row, bundle) + column + (r * ROW_PITCH + step / TERMS * DILATION_W * PIXEL_PITCH + step % TERMS);
      });
      UNROLL for (int h = 0; h < SIZE_H; h++) {
        if (output(h) < ROWS) mma(sums[output(h)], inputs, filters[h]);
      }
    }
  }
}

// alone computes one sum from its own group only. In a bundle, the zeros make NaN of another group's NaN or infinity.
DEVICE f32 alone(const Memory& memory, u32 bundle, u32 line, int row, u32 filter) {
  const T *inputs = window(memory, line, bundle) + row * STRIDE_H * ROW_PITCH, *weights = memory.filters[bundle][slot_of(filter)];
  f32 sum = 0;
  ROLLED for (u32 k = 0; k < TAPS * GROUP_IN; k++) {
    u32 tap = k / GROUP_IN, term = filter / GROUP_OUT * GROUP_IN + k % GROUP_IN;
    sum += widen(inputs[tap / SIZE_W * DILATION_H * ROW_PITCH + tap % SIZE_W * DILATION_W * PIXEL_PITCH + term]) * widen(weights[tap * TERMS + term]);
  }
  return sum;
}

RESIDENT_KERNEL(THREADS, RESIDENT) mma_conv_bundled(PARAMETERS, u64 patches) {
  Memory& memory = block_memory<Memory>();
  u32 first_bundle = blockIdx.x % SLABS * BUNDLES, bundle = warp() / FILTER_TILES % BUNDLES;
  u32 first_filter = warp() % FILTER_TILES * 16, first_line = warp() / (FILTER_TILES * BUNDLES) * 16;
  u32 first_channel = (first_bundle + bundle) * FILTERS;
  auto has = [&](u32 filter) { return filter < FILTERS && first_channel + filter < OUT_CHANNELS; };
  auto bias_of = [&](u32 filter) { return BIAS && has(filter) ? widen(bias[first_channel + filter]) : 0.0f; };
  Result result{residual, y, EPILOGUE};

  let_next_kernel_start();
  wait_for_filters();
  Tile start;
  UNROLL for (int i = 0; i < LANE_ROWS * LANE_COLUMNS; i++) start[i] = bias_of(first_filter + lane_filter(i % LANE_COLUMNS));
  copy_filters(memory, w, first_bundle);
  wait_for_previous_kernel();

  ROLLED for (u32 index = blockIdx.x / SLABS; index < u32(patches); index += gridDim.x / SLABS) {
    Patch patch(index);
    patch.copy(memory, x, first_bundle);
    await_copies<0>();
    Tile sums[ROWS];
    UNROLL for (int r = 0; r < ROWS; r++) sums[r] = start;
    multiply(sums, memory, bundle, first_line, first_filter);

    UNROLL for (int i = 0; i < LANE_ROWS; i++) {
      u32 line = first_line + lane_row(i);
      int top = patch.top + line / COLUMNS * ROWS, column = patch.left + line % COLUMNS;
      int pixel = (patch.image * OUT_H + top) * OUT_W + column;
      if (line >= LINES || column >= OUT_W) continue;
      f32 probe = 0;
      UNROLL for (int r = 0; r < ROWS; r++) UNROLL for (int j = 0; j < LANE_COLUMNS; j++) probe += sums[r][i * LANE_COLUMNS + j];
      if (BUNDLE > 1 && probe != probe) {
        ROLLED for (int k = 0; k < ROWS * LANE_COLUMNS; k++) {
          u32 r = k / LANE_COLUMNS, filter = first_filter + lane_filter(k % LANE_COLUMNS);
          if (top + r >= OUT_H || !has(filter)) continue;
          result.finish(splat<1>(alone(memory, bundle, line, r, filter) + bias_of(filter)), pixel + r * OUT_W, first_channel + filter);
        }
        continue;
      }
      UNROLL for (int r = 0; r < ROWS; r++) UNROLL for (int first = 0; first < LANE_COLUMNS; first += VEC) {
        u32 filter = first_filter + lane_filter(first);
        Pack<f32, VEC> v;
        UNROLL for (int j = 0; j < VEC; j++) v[j] = sums[r][i * LANE_COLUMNS + first + j];
        if (top + r < OUT_H && has(filter)) result.finish(v, pixel + r * OUT_W, first_channel + filter);
      }
    }
    __syncthreads();
  }
}
