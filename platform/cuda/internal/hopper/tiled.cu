// NHWC convolution as a product of pixels by filters, on persistent blocks.
//
// A block keeps to TILE_FILTERS filters. It has TEAMS independent teams of TEAM_GROUPS warpgroups, each team working
// through its own tiles of pixels, so that one's epilogue overlaps another's products. A last warpgroup only issues
// copies: into a ring of input stages for each team, and a ring of filter stages. With RESIDENT, the filters all fit,
// and are loaded once for all teams.
//
// With PATCH, the output is as large as the input, so every tap of a tile lies in one run of consecutive pixels.
// That run is loaded once, and a tap reads it at an offset, or reads a row of padding where it falls outside.
// Otherwise the copy engine gathers each tap.
//
// A residual waits in the slots that its results will leave through. With two SETS of those, it is fetched a tile ahead.
//
// halves.h or codes.h gives it an Ending, which turns sums into results.

constexpr int TILE_PIXELS = TEAM_GROUPS * GROUP_TILES * 64;
constexpr int PIXEL_TILES = (PIXELS + TILE_PIXELS - 1) / TILE_PIXELS;
constexpr int TILE_STEP = BLOCKS / FILTER_TILES * TEAMS;
constexpr int TEAM_WARPS = TEAM_GROUPS * 4;
constexpr int WARPS = TEAMS * TEAM_WARPS;
constexpr int THREADS = WARPS * 32 + 128;
constexpr int FILTER_RINGS = RESIDENT ? 1 : TEAMS;
static_assert(TEAMS + !RESIDENT * FILTER_RINGS <= 4, "each ring needs a copying warp");

// Of a step's instructions, PENDING run while the next one's pixels are loaded.
constexpr int PENDING = PARTS > 2 ? 2 : PARTS - 1;

constexpr int SLOT_FILTERS = Ending::SLOT_FILTERS, ROW_SLOTS = (TILE_FILTERS + SLOT_FILTERS - 1) / SLOT_FILTERS;
static_assert(TILE_FILTERS % SLOT_FILTERS == 0 || FILTER_TILES == 1, "a slot holds no other tile's filters");
static_assert(GROUP_TILES * ROW_SLOTS % SLOTS == 0, "each tile starts at the first slot");
static_assert(!RESIDUAL || SLOTS == GROUP_TILES * ROW_SLOTS, "the residual waits in the slots");

constexpr int INPUT_BYTES = INPUT_BOXES * BOX_PIXELS * ROW_BYTES;
constexpr int FILTERS_AT = TEAMS * INPUT_STAGES * INPUT_BYTES;
constexpr int SLOTS_AT = FILTERS_AT + FILTER_RINGS * FILTER_STAGES * FILTER_BYTES;
constexpr int PADDING_AT = SLOTS_AT + WARPS * SETS * SLOTS * SLOT_BYTES;
constexpr int TABLE_AT = PADDING_AT + ROW_BYTES;
constexpr int BARRIERS_AT = TABLE_AT + Ending::TABLE_BYTES;
constexpr int RING_STAGES = TEAMS * INPUT_STAGES + FILTER_RINGS * FILTER_STAGES;
constexpr int RESIDUAL_BARRIERS_AT = BARRIERS_AT + 16 * RING_STAGES;
static_assert(RESIDUAL_BARRIERS_AT + 16 * SETS * WARPS + 1024 <= SHARED_BYTES, "the host's layout agrees");

DEVICE auto input_ring(u32 shared, int team) {
  return Ring<INPUT_STAGES, INPUT_BYTES>{shared + team * INPUT_STAGES * INPUT_BYTES, shared + BARRIERS_AT + 16 * team * INPUT_STAGES};
}

DEVICE auto filter_ring(u32 shared, int team) {
  const int first = RESIDENT ? 0 : team * FILTER_STAGES;
  return Ring<FILTER_STAGES, FILTER_BYTES>{shared + FILTERS_AT + first * FILTER_BYTES,
                                           shared + BARRIERS_AT + 16 * (TEAMS * INPUT_STAGES + first)};
}

DEVICE int first_tile(int team) { return blockIdx.x / FILTER_TILES + team * (BLOCKS / FILTER_TILES); }

DEVICE int first_filter() { return blockIdx.x % FILTER_TILES * TILE_FILTERS; }

DEVICE int first_pixel(int tile, bool backwards) { return (backwards ? PIXEL_TILES - 1 - tile : tile) * TILE_PIXELS; }

DEVICE void copy_inputs(const Factors& factors, u32 shared, int team, bool backwards) {
  auto ring = input_ring(shared, team);
  wait_for_previous_kernel();
  for (int tile = first_tile(team); tile < PIXEL_TILES; tile += TILE_STEP) {
    const int pixel = first_pixel(tile, backwards) - (PATCH ? (PAD_H - phase_h()) * IN_W + PAD_W - phase_w() : 0);
    for (int step = 0; step < SUM_STEPS; step += PATCH ? TAPS : 1, ring.advance()) {
      ring.claim();
      for (int row = 0; row < INPUT_BOXES * BOX_PIXELS; row += BOX_PIXELS)
        factors.load_inputs<PATCH>(ring.data() + row * ROW_BYTES, ring.full(), step, pixel + row);
    }
  }
}

DEVICE void copy_filters(const Factors& factors, u32 shared, int team) {
  auto ring = filter_ring(shared, team);
  for (int tile = first_tile(team); tile < PIXEL_TILES; tile += TILE_STEP) {
    for (int step = 0; step < SUM_STEPS; step++, ring.advance()) {
      ring.claim();
      factors.load_filters(ring.data(), ring.full(), step, first_filter());
    }
    if (RESIDENT) break;
  }
}

// Returns a bit for each tap of a pixel's window that is inside the image.
DEVICE u32 taps_inside(u32 pixel) {
  const u32 x = pixel % OUT_W * STRIDE_W - PAD_W + phase_w(), y = pixel / OUT_W % OUT_H * STRIDE_H - PAD_H + phase_h();
  u32 columns = 0, taps = 0;
  UNROLL for (int s = 0; s < WINDOW_W; s++) columns |= (u32)(x + s * DILATION_W < IN_W) << s;
  UNROLL for (int r = 0; r < WINDOW_H; r++) taps |= y + r * DILATION_H < IN_H ? columns << r * WINDOW_W : 0;
  return taps;
}

// Interleaved results are a matrix with a row for each two pixels.
DEVICE void store_slot(const TensorMap& y, u32 slot, int filter, int pixel) {
  if constexpr (PHASE_FILTERS > 0) filter -= 2 * phase_h() * PHASE_FILTERS, pixel += (pixel / OUT_W + phase_h()) * OUT_W;
  store_2d(y, slot, filter, pixel);
}

// Left to themselves, teams fall into step, and all wait for the tensor cores at once. With TURNS they multiply in turn.
DEVICE void wait_for_turn(int team) { asm volatile("bar.sync %0, %1;" ::"r"(1 + team), "n"(64 * TEAM_WARPS) : "memory"); }

DEVICE void pass_turn(int team) { asm volatile("bar.arrive %0, %1;" ::"r"(1 + team), "n"(64 * TEAM_WARPS) : "memory"); }

// One warp's share of a team's work: 16 rows of each of its warpgroup's 64-pixel tiles.
struct Warp {
  u32 shared, lane;
  Ring<SETS, SLOTS * SLOT_BYTES> slots, requested;
  int first_row;
  Ring<INPUT_STAGES, INPUT_BYTES> inputs;
  Ring<FILTER_STAGES, FILTER_BYTES> filters;
  Ending ending;
  Ending::Sum sums[GROUP_TILES][TILE_FILTERS / 2];

  DEVICE Warp(u32 shared, int warp, const Ending& ending)
      : shared(shared),
        lane(threadIdx.x % 32),
        slots{shared + SLOTS_AT + warp * SETS * SLOTS * SLOT_BYTES, shared + RESIDUAL_BARRIERS_AT + 16 * SETS * warp},
        requested(slots),
        first_row(warp % TEAM_WARPS / 4 * GROUP_TILES * 64 + warp % 4 * 16),
        inputs(input_ring(shared, warp / TEAM_WARPS)),
        filters(filter_ring(shared, warp / TEAM_WARPS)),
        ending(ending) {}

  DEVICE void request_residual(const TensorMap& residual, int pixel) {
    if (lane == 0) {
      wait_for_stores<0>();
      barrier_expect(requested.full(), SLOTS * SLOT_BYTES);
      for (int slot = 0; slot < SLOTS; slot++)
        load_2d(requested.data() + slot * SLOT_BYTES, residual, requested.full(), first_filter() + slot % ROW_SLOTS * SLOT_FILTERS,
                pixel + first_row + slot / ROW_SLOTS * 64);
    }
    requested.advance();
    __syncwarp();
  }

  DEVICE void multiply(int pixel) {
    constexpr bool MASKED = (PATCH || Ending::PADS) && TAPS > 1;
    u32 inside[GROUP_TILES];
    UNROLL for (int t = 0; t < GROUP_TILES; t++) {
      if constexpr (MASKED) inside[t] = taps_inside(pixel + first_row + 64 * t + lane % 16);
      UNROLL for (int i = 0; Ending::STARTS && i < TILE_FILTERS / 2; i++) sums[t][i] = ending.start(i);
      pin(sums[t]);
    }

    u32 fragments[PARTS][GROUP_TILES][4];
    u32 last_filters = 0;  // the barrier to release once the products that read that stage are done
#pragma unroll 1
    for (int block = 0; block < CHANNEL_BLOCKS + SHORTCUT_BLOCKS; block++) {
#pragma unroll(TAPS <= 9 ? TAPS : 1)
      for (int tap = 0; tap < TAPS; tap++) {
        if (!PATCH || tap == 0) barrier_wait(inputs.full(), inputs.phase);
        const u32 shift = PATCH ? tap / WINDOW_W * DILATION_H * IN_W + tap % WINDOW_W * DILATION_W : 0;
        u32 rows[GROUP_TILES];
        UNROLL for (int t = 0; t < GROUP_TILES; t++) {
          const u32 offset = swizzled(first_row + 64 * t + lane % 16 + shift, lane / 16);
          // Padding is read from the bank that the pixel would have used, so it causes no conflict.
          rows[t] = !MASKED || (inside[t] >> tap & 1) ? inputs.data() + offset : shared + PADDING_AT + offset % ROW_BYTES;
        }
        barrier_wait(filters.full(), RESIDENT ? 0 : filters.phase);
        const u64 descriptor = matrix_descriptor(filters.data());
        UNROLL for (int k = 0; k < PARTS; k++) {
          UNROLL for (int t = 0; t < GROUP_TILES; t++) load_fragment(fragments[k][t], rows[t] ^ (k << 5));
          mma_begin();
          UNROLL for (int t = 0; t < GROUP_TILES; t++) WGMMA_ONTO(sums[t], fragments[k][t], descriptor + 2 * k, u32(Ending::STARTS || block + tap + k > 0));
          mma_commit();
          mma_wait<PENDING>();
          if (!RESIDENT && k == (PARTS > 1)) barrier_arrive_if(lane == 0 && last_filters, last_filters);
        }
        last_filters = filters.empty();
        filters.advance();
        if (!PATCH || tap == TAPS - 1) {
          barrier_arrive_if(lane == 0, inputs.empty());
          inputs.advance();
        }
      }
    }
    mma_wait<0>();
    if (!RESIDENT) barrier_arrive_if(lane == 0, last_filters);
    UNROLL for (int t = 0; t < GROUP_TILES; t++) pin(sums[t]);
  }

  DEVICE void store(const TensorMap& y, int pixel) {
    if constexpr (RESIDUAL) barrier_wait(slots.full(), slots.phase);
    UNROLL for (int n = 0; n < GROUP_TILES * ROW_SLOTS; n++) {
      const u32 slot = slots.data() + n % SLOTS * SLOT_BYTES;
      if constexpr (!RESIDUAL) {
        if (lane == 0) wait_for_stores<SLOTS - 1>();
        __syncwarp();
      }
      ending.fill(slot, sums[n / ROW_SLOTS], n % ROW_SLOTS, pixel + first_row + n / ROW_SLOTS * 64);
      fence_async_proxy();
      __syncwarp();
      if (lane == 0) store_slot(y, slot, first_filter() + n % ROW_SLOTS * SLOT_FILTERS, pixel + first_row + n / ROW_SLOTS * 64);
    }
    slots.advance();
    __syncwarp();
  }
};

extern "C" __global__ void __launch_bounds__(THREADS, 1)
    conv_tiled(FACTORS, MAP residual, MAP y, ENDING_PARAMETERS, bool backwards) {
  const Factors factors{x, w, shortcut_x, shortcut_w};
  const u32 shared = aligned_shared_memory();
  // Going through a shuffle tells the compiler that the value is the same across the warp.
  const int warp = shuffle(threadIdx.x / 32, 0);
  for (int i = threadIdx.x; i < RING_STAGES; i += THREADS) {
    barrier_init(shared + BARRIERS_AT + 16 * i, 1);
    barrier_init(shared + BARRIERS_AT + 16 * i + 8, TEAM_WARPS);
  }
  if (threadIdx.x < SETS * WARPS) barrier_init(shared + RESIDUAL_BARRIERS_AT + 16 * threadIdx.x, 1);
  if (threadIdx.x == THREADS - 1) factors.prefetch_maps(), prefetch(y);
  const u32 padding = Ending::prepare(shared + TABLE_AT, first_filter(), ENDING_ARGUMENTS);
  if (threadIdx.x < ROW_BYTES / 4) at_shared<u32>(shared + PADDING_AT)[threadIdx.x] = padding;
  fence_async_proxy();
  __syncthreads();
  let_next_kernel_start();
  wait_for_filters();

  if (warp >= WARPS) {
    give_registers<WARPS>();
    const int ring = warp - WARPS;
    if (threadIdx.x % 32 == 0 && 3 - ring < FILTER_RINGS) copy_filters(factors, shared, 3 - ring);
    if (threadIdx.x % 32 == 0 && ring < TEAMS) copy_inputs(factors, shared, ring, backwards);
  } else {
    take_registers<WARPS>();
    Warp self(shared, warp, Ending(shared + TABLE_AT, first_filter(), ENDING_ARGUMENTS));
    wait_for_previous_kernel();
    const int team = warp / TEAM_WARPS, first = first_tile(team);
    for (int tile = first; tile < PIXEL_TILES; tile += TILE_STEP) {
      const int pixel = first_pixel(tile, backwards);
      if (RESIDUAL && (SETS == 1 || tile == first)) self.request_residual(residual, pixel);
      if (TURNS && tile != first_tile(0)) wait_for_turn(team);
      self.multiply(pixel);
      if (TURNS && tile + BLOCKS / FILTER_TILES < PIXEL_TILES) pass_turn((team + 1) % TEAMS);
      if (SETS > 1 && tile + TILE_STEP < PIXEL_TILES) self.request_residual(residual, first_pixel(tile + TILE_STEP, backwards));
      self.store(y, pixel);
    }
    // Shared memory must outlast the stores that read it.
    if (self.lane == 0) wait_for_stores<0>();
  }
}
