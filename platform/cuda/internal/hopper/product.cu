// A matrix product with its epilogue, on persistent blocks. Its sizes are arguments.
//
// A block has TEAMS teams of TEAM_GROUPS warpgroups, each of which holds GROUP_TILES times 64 rows by WIDTH sums. The teams
// take the block's tiles, and the tensor cores, in turn, so that one's epilogue overlaps another's products. A last
// warpgroup only issues copies, into one ring of STAGES stages. The blocks of a cluster have neighbouring tiles,
// CLUSTER_ROWS by CLUSTER_COLUMNS, and each fetches its share of their common factor for all of them.
//
// Go also gives it CONSTANT, PROMOTE, STAGED, SLOTS, SLOT_COLUMNS and SHARED_BYTES; TRANSPOSED_A and TRANSPOSED_B, which say
// that a factor's terms are not adjacent; WGMMA(d, a, b, accumulate), and what finish.h lists.

constexpr int TILE_ROWS = TEAM_GROUPS * GROUP_TILES * 64;
constexpr int TEAM_WARPS = TEAM_GROUPS * 4, WARPS = TEAMS * TEAM_WARPS, THREADS = WARPS * 32 + 128;
constexpr int CLUSTER = CLUSTER_ROWS * CLUSTER_COLUMNS;
constexpr int STEP_TERMS = ROW_BYTES / sizeof(T);

// A warp's results leave, through slots of 16 rows. A STAGED matrix, such as the residual, arrives in the same slots.
constexpr int SLOT_ROW_BYTES = SLOT_COLUMNS * sizeof(Result), SLOT_BYTES = 16 * SLOT_ROW_BYTES;
constexpr int TILE_SLOTS = GROUP_TILES * TILE_COLUMNS / SLOT_COLUMNS;

constexpr int A_BYTES = TILE_ROWS * ROW_BYTES, STAGE_BYTES = A_BYTES + WIDTH * ROW_BYTES;
constexpr int SLOTS_AT = STAGES * STAGE_BYTES;
constexpr int BARRIERS_AT = SLOTS_AT + WARPS * SLOTS * SLOT_BYTES;
constexpr int TURNS_AT = BARRIERS_AT + 16 * STAGES;
constexpr int SLOT_BARRIERS_AT = TURNS_AT + 8 * TEAMS;
static_assert(SLOT_BARRIERS_AT + 16 * WARPS * SLOTS + 1024 <= SHARED_BYTES, "the host's layout agrees");

using Stages = Ring<STAGES, STAGE_BYTES>;

struct Corner {
  u32 row, column;
};

// The clusters' tiles are numbered across a band of columns and then down it, so that those in flight share their factors in the cache.
struct Sizes {
  u32 rows, columns, steps, tiles_down, tiles_across, band, backwards;

  DEVICE u32 tiles() const { return tiles_down * tiles_across; }

  DEVICE Corner corner(u32 tile) const {
    const u32 bands = tile / (band * tiles_down), within = tile % (band * tiles_down);
    const u32 width = minimum(band, tiles_across - bands * band), rank = blockIdx.x % CLUSTER;
    const u32 down = (bands + backwards) % 2 ? tiles_down - 1 - within / width : within / width;
    const u32 across = bands * band + within % width;
    return {(down * CLUSTER_ROWS + rank % CLUSTER_ROWS) * TILE_ROWS, (across * CLUSTER_COLUMNS + rank / CLUSTER_ROWS) * TILE_COLUMNS};
  }

  // The copy engine is slow to make up what lies outside a matrix, so a tile at the edge moves in, by whole slots.
  DEVICE Corner moved_in(Corner corner) const {
    const u32 bottom = (rows + 15) / 16 * 16, right = (columns + SLOT_COLUMNS - 1) / SLOT_COLUMNS * SLOT_COLUMNS;
    return {minimum(corner.row, maximum<u32>(bottom, TILE_ROWS) - TILE_ROWS), minimum(corner.column, maximum<u32>(right, TILE_COLUMNS) - TILE_COLUMNS)};
  }
};

DEVICE u32 first_tile() { return blockIdx.x / CLUSTER; }
DEVICE u32 clusters() { return gridDim.x / CLUSTER; }

// A stage has a row for each of a factor's ROWS, or if that is TRANSPOSED, a square of 64 terms for each 64 of them.
constexpr int SQUARE_BYTES = 64 * ROW_BYTES;

// Fills one factor's part of each stage, in PARTS that start `apart` rows from each other, or else divide the terms.
// If the factor is COMMON to the cluster, each block fetches one of them.
template <int ROWS, bool TRANSPOSED, int PARTS, bool COMMON>
DEVICE void copy_factor(const TensorMap& map, Stages ring, const Sizes& sizes, u32 Corner::* first, u32 apart) {
  auto copy = [&](u32 offset, u32 x, u32 y) {
    if constexpr (COMMON) multicast_2d<CLUSTER>(ring.data() + offset, map, ring.full(), x, y);
    else load_2d(ring.data() + offset, map, ring.full(), x, y);
  };
  for (u32 tile = first_tile(); tile < sizes.tiles(); tile += clusters()) {
    const u32 row = sizes.moved_in(sizes.corner(tile)).*first;
    for (u32 term = 0; term < sizes.steps * STEP_TERMS; term += STEP_TERMS, ring.advance()) {
      barrier_wait(ring.empty(), ring.phase ^ 1);
      barrier_expect(ring.full(), ROWS * ROW_BYTES);
      UNROLL for (u32 i = 0; i < (COMMON ? 1 : PARTS); i++) {
        const u32 part = COMMON ? blockIdx.x % CLUSTER : i;
        if constexpr (TRANSPOSED) {
          UNROLL for (u32 square = 0; square < ROWS / 64; square++)
            copy(square * SQUARE_BYTES + part * (SQUARE_BYTES / PARTS), row + 64 * square, term + part * (STEP_TERMS / PARTS));
        } else {
          copy(part * (ROWS / PARTS * ROW_BYTES), term, row + part * apart);
        }
      }
    }
  }
}

// Describes the k'th quarter of the terms in a factor's part of a stage.
template <bool TRANSPOSED>
DEVICE u64 quarter(u32 address, int k) {
  if constexpr (TRANSPOSED) return matrix_descriptor(address, SQUARE_BYTES) + k * (SQUARE_BYTES / 4 >> 4);
  else return matrix_descriptor(address) + k * (ROW_BYTES / 4 >> 4);
}

// One warp's share of a team's work: 16 rows of each of its warpgroup's 64-row tiles.
struct Warp {
  const Sizes& sizes;
  const TensorMap &staged, &c;
  const Vectors& vectors;
  u32 shared, lane, team, first_row;
  Stages ring;
  // Only the full barriers of the slots are used.
  Ring<SLOTS, SLOT_BYTES> slots;
  u32 turn_phase;
  // The tile is computed from `corner`, but what lies before `own` is for its neighbours to store.
  Corner corner, own;
  TileVectors tile_vectors;

  using Sums = Sum[GROUP_TILES][WIDTH / 2];

  DEVICE Warp(const Sizes& sizes, const TensorMap& staged, const TensorMap& c, const Vectors& vectors, u32 shared, u32 warp)
      : sizes(sizes),
        staged(staged),
        c(c),
        vectors(vectors),
        shared(shared),
        lane(threadIdx.x % 32),
        team(warp / TEAM_WARPS),
        first_row(warp % TEAM_WARPS / 4 * GROUP_TILES * 64 + warp % 4 * 16),
        ring{shared, shared + BARRIERS_AT},
        slots{shared + SLOTS_AT + warp * SLOTS * SLOT_BYTES, shared + SLOT_BARRIERS_AT + 16 * warp * SLOTS},
        turn_phase(team == 0) {
    ring.skip(team * sizes.steps);
  }

  DEVICE void run(u32 tile) {
    own = sizes.corner(tile), corner = sizes.moved_in(own);
    tile_vectors.fetch(vectors, corner.row + first_row, corner.column, sizes.rows, sizes.columns);
    if constexpr (TEAMS > 1) {
      request_first_slots();
      barrier_wait(shared + TURNS_AT + 8 * team, turn_phase);
      turn_phase ^= 1;
    }
    Sums sums;
    if constexpr (PROMOTE) multiply_and_promote(sums);
    else multiply(sums);
    if constexpr (TEAMS > 1) ring.skip((TEAMS - 1) * sizes.steps);
    store(sums);
  }

  DEVICE void await_stage(u32 step) {
    barrier_wait(ring.full(), ring.phase);
    if constexpr (TEAMS > 1) barrier_arrive_if(lane == 0 && step == sizes.steps - 1, shared + TURNS_AT + 8 * ((team + 1) % TEAMS));
  }

  DEVICE void release_if(bool condition, u32 barrier) const {
    if constexpr (CLUSTER == 1) barrier_arrive_if(condition && lane == 0, barrier);
    else barrier_arrive_in_block_if(condition && lane < CLUSTER, barrier, lane % CLUSTER);
  }

  DEVICE u64 a_quarter(int t, int k) const { return quarter<TRANSPOSED_A>(ring.data() + (first_row / 64 + t) * SQUARE_BYTES, k); }
  DEVICE u64 b_quarter(int k) const { return quarter<TRANSPOSED_B>(ring.data() + A_BYTES, k); }

  // A lone team asks for the staged matrix a few steps into a tile, by when the last tile's results have left the slots.
  DEVICE void after_step(u32 step) {
    if (TEAMS == 1 && step == minimum(3u, sizes.steps / 2)) request_first_slots();
  }

  DEVICE void multiply(Sums& sums) {
    u32 last = 0;
    UNROLL for (int t = 0; t < GROUP_TILES; t++) pin(sums[t]);
#pragma unroll 1
    for (u32 step = 0; step < sizes.steps; step++, ring.advance()) {
      await_stage(step);
      mma_begin();
      UNROLL for (int k = 0; k < 4; k++) {
        UNROLL for (int t = 0; t < GROUP_TILES; t++) WGMMA(sums[t], a_quarter(t, k), b_quarter(k), step + k);
      }
      mma_commit();
      mma_wait<1>();
      release_if(step > 0, last);
      last = ring.empty();
      after_step(step);
    }
    mma_wait<0>();
    release_if(true, last);
    UNROLL for (int t = 0; t < GROUP_TILES; t++) pin(sums[t]);
  }

  // The tensor cores keep only some 14 bits of a sum of eight-bit floats, so each step's is added to the total apart.
  DEVICE void multiply_and_promote(Sums& sums) {
    UNROLL for (int t = 0; t < GROUP_TILES; t++) {
      UNROLL for (int i = 0; i < WIDTH / 2; i++) sums[t][i] = 0;
    }
#pragma unroll 1
    for (u32 step = 0; step < sizes.steps; step++, ring.advance()) {
      await_stage(step);
      UNROLL for (int t = 0; t < GROUP_TILES; t++) {
        Sum part[WIDTH / 2];
        pin(part);
        mma_begin();
        UNROLL for (int k = 0; k < 4; k++) WGMMA(part, a_quarter(t, k), b_quarter(k), k);
        mma_commit();
        mma_wait<0>();
        pin(part);
        if (t == GROUP_TILES - 1) release_if(true, ring.empty());
        UNROLL for (int i = 0; i < WIDTH / 2; i++) sums[t][i] += part[i];
        pin(sums[t]);
      }
      after_step(step);
    }
  }

  DEVICE Corner slot_corner(int n) const {
    return {corner.row + first_row + n % GROUP_TILES * 64, corner.column + n / GROUP_TILES * SLOT_COLUMNS};
  }

  // Asks for the staged matrix's part of the tile's n'th slot, which is some way ahead of the current one.
  DEVICE void request_slot(int n, u32 ahead) const {
    auto slot = slots;
    slot.skip(ahead);
    barrier_expect(slot.full(), SLOT_BYTES);
    load_2d(slot.data(), staged, slot.full(), slot_corner(n).column, slot_corner(n).row);
  }

  DEVICE void request_first_slots() const {
    if constexpr (STAGED) {
      if (lane == 0) {
        wait_for_stores<0>();
        UNROLL for (int n = 0; n < TILE_SLOTS; n++) {
          if (n < SLOTS) request_slot(n, n);
          else prefetch_2d(staged, slot_corner(n).column, slot_corner(n).row);
        }
      }
      __syncwarp();
    }
  }

  // Narrower rows have a narrower swizzle.
  DEVICE u32 in_slot(u32 row, u32 column) const {
    const u32 offset = row * SLOT_ROW_BYTES + column * sizeof(Result);
    return slots.data() + (offset ^ (offset >> 3 & (SLOT_ROW_BYTES - 16)));
  }

  DEVICE u32 square(int within) const { return in_slot(lane % 16, within + lane / 16 * 8); }

  // Fills the n'th slot's 16 columns from `within`. The fragment comes with those of a staged matrix of halves.
  template <class To = Result>
  DEVICE void fill_square(const Sum* sums, int n, int within, u32 (&fragment)[4], const Others (&others)[SLOT_COLUMNS / 8][2]) const {
    UNROLL for (int right = 0; right < 2; right++) {
      const int column = within + 8 * right, at = n / GROUP_TILES * SLOT_COLUMNS + column;
      const Columns first = tile_vectors.columns(at), partner = Epilogue::GATED ? tile_vectors.columns(at + TILE_COLUMNS) : first;
      UNROLL for (int lower = 0; lower < 2; lower++) {
        u32& word = fragment[2 * right + lower];
        Result* const place = at_shared<Result>(in_slot(lane / 4 + 8 * lower, column + lane % 4 * 2));
        Pack<To, 2> staged = {};
        if constexpr (sizeof(To) == 2) staged = {To{u16(word)}, To{u16(word >> 16)}};
        else if constexpr (STAGED) staged = load<2>(place);
        const auto results = finished(sums + at / 2 + 2 * lower, tile_vectors.rows[n % GROUP_TILES][lower], first, partner, staged,
                                      others[column / 8][lower], tile_vectors.zero_c);
        if constexpr (sizeof(Result) == 2) memcpy(&word, &results, 4);
        else ::store(place, results);
      }
    }
    if constexpr (sizeof(Result) == 2) store_fragment(square(within), fragment);
  }

  DEVICE void store(const Sums& sums) {
    UNROLL for (int n = 0; n < TILE_SLOTS; n++, slots.advance()) {
      const Corner at = slot_corner(n);
      Others others[SLOT_COLUMNS / 8][2];
      UNROLL for (int i = 0; i < SLOT_COLUMNS / 4; i++)
        others[i / 2][i % 2] = vectors.epilogue.read<2>(minimum(at.row + i % 2 * 8 + lane / 4, sizes.rows - 1),
                                                        minimum(at.column + i / 2 * 8 + lane % 4 * 2, sizes.columns - 2));
      u32 fragments[SLOT_COLUMNS / 16][4] = {};
      if constexpr (STAGED) {
        barrier_wait(slots.full(), slots.phase);
        if constexpr (sizeof(Result) == 2) {
          UNROLL for (int i = 0; i < SLOT_COLUMNS / 16; i++) load_fragment(fragments[i], square(16 * i));
        }
      } else {
        wait_for_stores<SLOTS - 1>();
        __syncwarp();
      }
      UNROLL for (int i = 0; i < SLOT_COLUMNS / 16; i++) fill_square(sums[n % GROUP_TILES], n, 16 * i, fragments[i], others);
      fence_async_proxy();
      __syncwarp();
      if (lane == 0) {
        store_2d(c, slots.data(), at.column, at.row < own.row || at.column < own.column ? sizes.rows : at.row);
        if (STAGED && n > 0 && n - 1 + SLOTS < TILE_SLOTS) {
          wait_for_stores<1>();
          request_slot(n - 1 + SLOTS, SLOTS - 1);
        }
      }
      __syncwarp();
    }
  }
};

extern "C" __global__ void __launch_bounds__(THREADS, 1)
    product(MAP a, MAP b, MAP staged, MAP c, const __grid_constant__ Sizes sizes, const u32* offsets, const Code* zero,
            const u32* row_sums, const Scale* scale, const Bias* bias, const Result* zero_c EPILOGUE_PARAMETERS) {
  const u32 shared = aligned_shared_memory();
  // Going through a shuffle tells the compiler that the value is the same across the warp.
  const u32 warp = shuffle(threadIdx.x / 32, 0);
  if (threadIdx.x < STAGES) {
    barrier_init(shared + BARRIERS_AT + 16 * threadIdx.x, 2);
    barrier_init(shared + BARRIERS_AT + 16 * threadIdx.x + 8, TEAM_WARPS * CLUSTER);
  }
  if (threadIdx.x < TEAMS) barrier_init(shared + TURNS_AT + 8 * threadIdx.x, TEAM_WARPS);
  if (STAGED && threadIdx.x < WARPS * SLOTS) barrier_init(shared + SLOT_BARRIERS_AT + 16 * threadIdx.x, 1);
  if (threadIdx.x == THREADS - 1) prefetch(a), prefetch(b), prefetch(c);
  fence_async_proxy();
  if constexpr (CLUSTER > 1) publish_barriers(), sync_cluster();
  __syncthreads();
  let_next_kernel_start();

  if (warp >= WARPS) {
    give_registers<WARPS>();
    if (threadIdx.x == WARPS * 32) {
      wait_for_previous_kernel();
      copy_factor<TILE_ROWS, TRANSPOSED_A, CLUSTER_COLUMNS, (CLUSTER_COLUMNS > 1)>(a, {shared, shared + BARRIERS_AT}, sizes, &Corner::row, TILE_ROWS / 2);
    } else if (threadIdx.x == WARPS * 32 + 32) {
      if constexpr (!CONSTANT) wait_for_previous_kernel();
      copy_factor<WIDTH, TRANSPOSED_B, Epilogue::GATED ? 2 : CLUSTER_ROWS, (CLUSTER_ROWS > 1)>(
          b, {shared + A_BYTES, shared + BARRIERS_AT}, sizes, &Corner::column, Epilogue::GATED ? sizes.columns : WIDTH / 2);
    }
    __syncwarp();
    if constexpr (CLUSTER > 1) sync_cluster();
  } else {
    take_registers<WARPS>();
    const Vectors vectors{offsets, zero, row_sums, scale, bias, zero_c, EPILOGUE};
    Warp self(sizes, staged, c, vectors, shared, warp);
    wait_for_previous_kernel();
    for (u32 tile = first_tile() + self.team * clusters(); tile < sizes.tiles(); tile += TEAMS * clusters()) self.run(tile);
    // Shared memory must outlast the stores that read it, and the other blocks' arrivals at its barriers.
    wait_for_stores<0>();
    if constexpr (CLUSTER > 1) sync_cluster();
  }
}
