// Two pointwise NHWC convolutions in a row, the second of which never reads its input from memory.
//
// A persistent block takes a tile of pixels through the first convolution's filters, a slot's row at a time. The results of those,
// once rounded, are stored, and are also the fragments that the second multiplies next. Its sums stay in registers
// until the tile ends. A last warpgroup only issues copies, into a ring of inputs and a ring for each layer's filters.
//
// chained_halves.h or chained_codes.h gives it Endings, which turn each layer's sums into results.

constexpr int WARPS = GROUPS * 4, THREADS = WARPS * 32 + 128;
constexpr int TILE_PIXELS = GROUPS * 64, PIXEL_TILES = (PIXELS + TILE_PIXELS - 1) / TILE_PIXELS;
constexpr int NEXT_TILES = (NEXT_FILTERS + TILE_FILTERS - 1) / TILE_FILTERS;
using Sums = Ending::Sum[TILE_FILTERS / 2];
// The slots that a warp fills for one tile: first those of Y, and then those of Z.
constexpr int PIECES = FILTER_TILES + NEXT_TILES;

constexpr int STEP_BYTES = TILE_PIXELS * ROW_BYTES;
using Inputs = Ring<INPUT_STAGES, SUM_STEPS * STEP_BYTES>;
using Filters = Ring<FILTER_STAGES, SUM_STEPS * FILTER_BYTES>;
using NextFilters = Ring<FILTER_STAGES, NEXT_TILES * FILTER_BYTES>;

constexpr int FILTERS_AT = INPUT_STAGES * SUM_STEPS * STEP_BYTES;
constexpr int NEXT_FILTERS_AT = FILTERS_AT + FILTER_STAGES * SUM_STEPS * FILTER_BYTES;
constexpr int SLOTS_AT = NEXT_FILTERS_AT + FILTER_STAGES * NEXT_TILES * FILTER_BYTES;
constexpr int TABLE_AT = SLOTS_AT + WARPS * SLOTS * SLOT_BYTES, BARRIERS_AT = TABLE_AT + PIECES * Ending::TABLE_BYTES;
constexpr int RING_STAGES = INPUT_STAGES + 2 * FILTER_STAGES;
constexpr int SLOT_BARRIERS_AT = BARRIERS_AT + 16 * RING_STAGES;
static_assert(SLOT_BARRIERS_AT + 8 * WARPS * SLOTS + 1024 <= SHARED_BYTES, "the host's layout agrees");

struct Rings {
  Inputs inputs;
  Filters filters;
  NextFilters next_filters;

  DEVICE Rings(u32 shared)
      : inputs{shared, shared + BARRIERS_AT},
        filters{shared + FILTERS_AT, shared + BARRIERS_AT + 16 * INPUT_STAGES},
        next_filters{shared + NEXT_FILTERS_AT, shared + BARRIERS_AT + 16 * (INPUT_STAGES + FILTER_STAGES)} {}
};

DEVICE int first_pixel(int tile, bool backwards) { return (backwards ? PIXEL_TILES - 1 - tile : tile) * TILE_PIXELS; }

DEVICE void copy_inputs(const Factors& factors, Inputs ring, bool backwards) {
  wait_for_previous_kernel();
  for (int tile = blockIdx.x; tile < PIXEL_TILES; tile += gridDim.x, ring.advance()) {
    ring.claim();
    for (int step = 0; step < SUM_STEPS; step++)
      factors.load_inputs<true>(ring.data() + step * STEP_BYTES, ring.full(), step, first_pixel(tile, backwards));
  }
}

// Calls load for each stage of a ring of filters, with the first of the results that it goes with.
template <class Stages, class Load>
DEVICE void copy_filters(Stages ring, Load load) {
  for (int tile = blockIdx.x; tile < PIXEL_TILES; tile += gridDim.x) {
    for (int filter = 0; filter < FILTERS; filter += TILE_FILTERS, ring.advance()) {
      ring.claim();
      load(ring.data(), ring.full(), filter);
    }
  }
}

// A warp's ring of slots. Each piece of Y finds its residual in its slot, requested as soon as the slot was free.
struct Slots {
  const TensorMap& residual;
  u32 memory, barriers, first_row;
  bool backwards;
  u32 used = 0;

  // Only one lane calls this.
  DEVICE void request(u32 n) const {
    const u32 tile = blockIdx.x + n / PIECES * gridDim.x, piece = n % PIECES, barrier = barriers + n % SLOTS * 8;
    if (!RESIDUAL || tile >= PIXEL_TILES) return;
    barrier_expect(barrier, piece < FILTER_TILES ? SLOT_BYTES : 0);
    if (piece < FILTER_TILES)
      load_2d(memory + n % SLOTS * SLOT_BYTES, residual, barrier, piece * TILE_FILTERS, first_pixel(tile, backwards) + first_row);
  }

  // Finishes a tile of sums, of which the first few columns count, and stores them. It leaves the results in fragments.
  template <class Piece>
  DEVICE void store(const TensorMap& to, int filter, int pixel, const Sums& sums, int columns, const Piece& piece, u32 (&fragments)[4][4]) {
    const u32 lane = threadIdx.x % 32, slot = memory + used % SLOTS * SLOT_BYTES;
    if constexpr (RESIDUAL) barrier_wait(barriers + used % SLOTS * 8, used / SLOTS % 2);
    UNROLL for (int j = 0; j < 4 && j * (TILE_FILTERS / 4) < columns; j++) {
      const u32 address = slot + swizzled(lane % 16, 2 * j + lane / 16);
      if constexpr (Piece::ADDS) load_fragment(fragments[j], address);
      piece.finish(sums, j, fragments[j]);
      store_fragment(address, fragments[j]);
    }
    fence_async_proxy();
    __syncwarp();
    if (lane == 0) {
      store_2d(to, slot, filter, pixel + first_row);
      wait_for_stores<1>();
      request(used + SLOTS - 1);
    }
    __syncwarp();
    used++;
  }
};

DEVICE void multiply(Rings rings, Slots slots, const TensorMap& y, const TensorMap& z, const Endings& endings) {
  const u32 lane = threadIdx.x % 32;
  wait_for_previous_kernel();
  for (int n = 0; n < SLOTS - 1 && lane == 0; n++) slots.request(n);
  __syncwarp();

  Sums sums, next_sums[NEXT_TILES];
  for (int tile = blockIdx.x; tile < PIXEL_TILES; tile += gridDim.x) {
    const int pixel = first_pixel(tile, slots.backwards);
    const u32 row = rings.inputs.data() + swizzled(slots.first_row + lane % 16, lane / 16);
    u32 fragments[4][4], results[4][4];
    barrier_wait(rings.inputs.full(), rings.inputs.phase);

#pragma unroll 1
    for (int filter = 0; filter < FILTERS; filter += TILE_FILTERS) {
      const auto piece = endings.first(filter);
      pin(sums);
      barrier_wait(rings.filters.full(), rings.filters.phase);
      UNROLL for (int k = 0; k < PARTS * SUM_STEPS; k++) {
        load_fragment(fragments[k % 4], (row + k / 4 * STEP_BYTES) ^ (k % 4 << 5));
        mma_begin();
        WGMMA_ONTO(sums, fragments[k % 4], matrix_descriptor(rings.filters.data() + k / 4 * FILTER_BYTES) + k % 4 * 2, u32(k > 0));
        mma_commit();
        mma_wait<2>();
      }
      mma_wait<0>();
      pin(sums);
      barrier_arrive_if(lane == 0, rings.filters.empty());
      barrier_arrive_if(lane == 0 && filter + TILE_FILTERS >= FILTERS, rings.inputs.empty());
      rings.filters.advance();

      slots.store(y, filter, pixel, sums, TILE_FILTERS, piece, results);

      // Columns past the last filter are not Y's, and a zero weight would not cancel a NaN in them.
      if constexpr (FILTERS % TILE_FILTERS != 0) {
        UNROLL for (int j = 0; j < 16; j++) results[j / 4][j % 4] = filter + j / 2 * (TILE_FILTERS / 8) < FILTERS ? results[j / 4][j % 4] : 0;
      }
      barrier_wait(rings.next_filters.full(), rings.next_filters.phase);
      UNROLL for (int k = 0; k < 4; k++) pin(results[k]);
      UNROLL for (int t = 0; t < NEXT_TILES; t++) pin(next_sums[t]);
      mma_begin();
      UNROLL for (int k = 0; k < 4; k++)
        UNROLL for (int t = 0; t < NEXT_TILES; t++)
          WGMMA_ONTO(next_sums[t], results[k], matrix_descriptor(rings.next_filters.data() + t * FILTER_BYTES) + k * 2, u32(filter + k > 0));
      mma_commit();
      mma_wait<0>();
      UNROLL for (int t = 0; t < NEXT_TILES; t++) pin(next_sums[t]);
      barrier_arrive_if(lane == 0, rings.next_filters.empty());
      rings.next_filters.advance();
    }
    rings.inputs.advance();

    UNROLL for (int t = 0; t < NEXT_TILES; t++) {
      const int filter = t * TILE_FILTERS;
      slots.store(z, filter, pixel, next_sums[t], NEXT_FILTERS - filter, endings.second(filter), results);
    }
  }
  // Shared memory must outlast the stores that read it.
  if (lane == 0) wait_for_stores<0>();
}

extern "C" __global__ void __launch_bounds__(THREADS, 1)
    conv_chained(FACTORS, MAP next_w, MAP residual, MAP y, MAP z, ENDINGS_PARAMETERS, bool backwards) {
  const Factors factors{x, w, shortcut_x, shortcut_w};
  const u32 shared = aligned_shared_memory(), warp = shuffle(threadIdx.x / 32, 0);
  if (threadIdx.x < RING_STAGES) {
    barrier_init(shared + BARRIERS_AT + 16 * threadIdx.x, 1);
    barrier_init(shared + BARRIERS_AT + 16 * threadIdx.x + 8, WARPS);
  }
  if (threadIdx.x < WARPS * SLOTS) barrier_init(shared + SLOT_BARRIERS_AT + 8 * threadIdx.x, 1);
  if (threadIdx.x == THREADS - 1) factors.prefetch_maps(), prefetch(next_w), prefetch(y);
  Endings::prepare(shared + TABLE_AT, ENDINGS_ARGUMENTS);
  fence_async_proxy();
  __syncthreads();
  let_next_kernel_start();
  wait_for_filters();

  const Rings rings(shared);
  if (warp >= WARPS) {
    give_registers<WARPS>();
    if (threadIdx.x == 32 * WARPS) copy_inputs(factors, rings.inputs, backwards);
    if (threadIdx.x == 32 * (WARPS + 1)) {
      copy_filters(rings.filters, [&](u32 to, u32 barrier, int filter) {
        for (int step = 0; step < SUM_STEPS; step++) factors.load_filters(to + step * FILTER_BYTES, barrier, step, filter);
      });
    }
    if (threadIdx.x == 32 * (WARPS + 2)) {
      copy_filters(rings.next_filters, [&](u32 to, u32 barrier, int channel) {
        for (int t = 0; t < NEXT_TILES; t++) load_filter_rows(to + t * FILTER_BYTES, next_w, barrier, channel, 0, t * TILE_FILTERS);
      });
    }
  } else {
    take_registers<WARPS>();
    const Slots slots{residual, shared + SLOTS_AT + warp * SLOTS * SLOT_BYTES, shared + SLOT_BARRIERS_AT + 8 * warp * SLOTS, 16 * warp, backwards};
    multiply(rings, slots, y, z, Endings(shared + TABLE_AT, ENDINGS_ARGUMENTS));
  }
}
