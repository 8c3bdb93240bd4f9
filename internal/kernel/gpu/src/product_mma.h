// The main loop of product.h on the tile layer. Go gives it TILE_M, TILE_N, STEP, WARPS_M, WARPS_N and STAGES.
//
// A block of WARPS_M by WARPS_N warps computes a tile of TILE_M by TILE_N, STEP terms at a time. Shared memory is a ring
// of STAGES slices of each factor, all but one of which are on their way. A warp reads the operands of the next 16 terms
// while it multiplies the last, across the barrier too.

#define LOOP_NAME(name) mma_##name

using Real = f32;

constexpr int THREADS = WARPS_M * WARPS_N * LANES, WARP_M = TILE_M / WARPS_M, WARP_N = TILE_N / WARPS_N;
using Share = Sums<WARP_M, WARP_N>;

// Feed carries a factor's slices to shared memory, where they lie as they do in global memory.
template <class Factor, class Data, int TILE> struct Feed {
  static constexpr bool ALONG_K = Factor::ALONG_K;
  using Stage = Slice<ALONG_K ? TILE : STEP, ALONG_K ? STEP : TILE>;
  Data data;
  Index batch, first, lines, terms;
  Copier<Stage, THREADS, Factor::VEC> copier;

  DEVICE void start(Stage& stage, Index term) {
    copier.start(stage, [&](u32 row, u32 column) {
      // Lines past the edge repeat the last, since their results are dropped.
      Index line = minimum<Index>(first + (ALONG_K ? row : column), lines - (ALONG_K ? 1 : Factor::VEC));
      Index k = term + (ALONG_K ? column : row);
      auto source = Factor(data, batch, line).find(k);
      source.exists &= (K % STEP == 0 ? term : k) < terms;
      return source;
    });
  }
};

// Strip is 16 rows of a warp's sums, on their way from the lanes that computed them to lanes that store whole packs.
struct alignas(16) Strip {
  static constexpr int ACROSS = WARP_N / OUT_VEC, PACKS = 16 * ACROSS;
  f32 sums[16][WARP_N + (RUN == 2 ? 8 : 4)];

  DEVICE void post(const Share& share, int down) {
    sync_lanes();
    UNROLL for (int i = 0; i < LANE_ROWS; i++) UNROLL for (int j = 0; j < Share::COLUMNS; j += RUN) {
      store(&sums[lane_row(i)][Share::column(j)], share.run(down * LANE_ROWS + i, j));
    }
    sync_lanes();
  }

  template <class Emit> DEVICE void take(u32 first, Emit emit) const {
    u32 row = (first + lane()) / ACROSS, column = (first + lane()) % ACROSS * OUT_VEC;
    if (PACKS % LANES == 0 || row < 16) emit(row, column, load<OUT_VEC>(&sums[row][column]));
  }
};

// Place is the work of this block. Blocks go down a band of tiles before they go across, so that those which run
// together share both factors in the cache.
struct Place {
  Index part, top, edge;

  DEVICE Place(Index rows, Index columns) {
    constexpr Index BAND = 8;
    Index down = (rows + TILE_M - 1) / TILE_M, across = (columns + TILE_N - 1) / TILE_N;
    Index tile = block_index() % (down * across), first = tile / (BAND * across) * BAND;
    Index height = minimum(down - first, BAND), within = tile - first * across;
    part = block_index() / (down * across), top = (first + within % height) * TILE_M, edge = within / height * TILE_N;
  }
};

template <class Left, class Right, class Unit = HalfUnit, class LeftData, class RightData, class Emit>
DEVICE void multiply(LeftData left, RightData right, Index rows, Index columns, Emit emit) {
  constexpr Index SHARE = ((Index(K) + STEP - 1) / STEP + SPLITS - 1) / SPLITS * STEP;
  constexpr int TURNS = STEP / 16;
  static_assert(TURNS % 2 == 0);
  Place place(rows, columns);
  if (place.part >= Index(SPLITS) * BATCH) return;
  Index batch = BATCH > 1 ? place.part % BATCH : 0, first = SPLITS > 1 ? place.part / BATCH * SHARE : 0;
  Index end = minimum<Index>(first + SHARE, K);
  Feed<Left, LeftData, TILE_M> a{left, batch, place.top, rows, end, {}};
  Feed<Right, RightData, TILE_N> b{right, batch, place.edge, columns, end, {}};
  struct Stage {
    typename decltype(a)::Stage left;
    typename decltype(b)::Stage right;
  };
  union Memory {
    Stage ring[STAGES];
    Strip strips[WARPS_M * WARPS_N];
  };
  Memory& memory = block_memory<Memory>();
  u32 row = warp() / WARPS_N * WARP_M, column = warp() % WARPS_N * WARP_N;

  Share share;
  Share::Lefts lefts[2];
  Share::Rights rights[2];
  auto read = [&](const Stage& stage, int turn) {
    lefts[turn % 2].read<!Left::ALONG_K>(stage.left, row, 16 * turn);
    rights[turn % 2].read<!Right::ALONG_K>(stage.right, column, 16 * turn);
  };
  UNROLL for (int i = 0; i < STAGES - 1; i++) {
    if (i > 0) cp_async_commit();
    a.start(memory.ring[i].left, first + i * STEP), b.start(memory.ring[i].right, first + i * STEP);
    a.copier.finish(memory.ring[i].left), b.copier.finish(memory.ring[i].right);
  }
  await_copies<STAGES - 2>();
  read(memory.ring[0], 0);
  u32 now = 0, spent = STAGES - 1;
  // A copy through registers has only until the next barrier, and so starts straight after one. Others are spread out.
  auto start_both = [&](Index term) { a.start(memory.ring[spent].left, term), b.start(memory.ring[spent].right, term); };
  if (!ASYNC) start_both(first + (STAGES - 1) * STEP);
  ROLLED for (Index term = first; term < end; term += STEP) {
    // The spent stage was last read before the previous barrier.
    Stage& refill = memory.ring[spent];
    UNROLL for (int turn = 0; turn < TURNS; turn++) {
      if (turn == TURNS - 1) {
        a.copier.finish(refill.left), b.copier.finish(refill.right);
        await_copies<STAGES - 2>();
        spent = now, now = now == STAGES - 1 ? 0 : now + 1;
        if (!ASYNC) start_both(term + STAGES * STEP);
      }
      read(memory.ring[now], (turn + 1) % TURNS);
      if (ASYNC && turn == 0) a.start(refill.left, term + (STAGES - 1) * STEP);
      if (ASYNC && turn == (STAGES > 2 && TURNS > 2 ? 1 : 0)) b.start(refill.right, term + (STAGES - 1) * STEP);
      share.add<Unit>(lefts[turn % 2], rights[turn % 2]);
    }
  }
  await_copies<0>();

  // With no test between them, the loads of a whole strip's epilogue are all in flight together.
  Strip& strip = memory.strips[warp()];
  Index top = place.top + row, edge = place.edge + column;
  if (OUT_VEC == CHUNK && top + WARP_M <= rows && edge + WARP_N <= columns) {
    UNROLL for (int down = 0; down < Share::DOWN; down++) {
      strip.post(share, down);
      UNROLL for (int pack = 0; pack < Strip::PACKS; pack += LANES) {
        strip.take(pack, [&](u32 m, u32 n, Pack<f32, OUT_VEC> values) { emit(place.part, top + 16 * down + m, edge + n, values); });
      }
    }
    return;
  }
  ROLLED for (int down = 0; down < Share::DOWN; down++) {
    UNROLL for (int i = 0; i < Share::DOWN; i++) {
      if (i == down) strip.post(share, i);
    }
    ROLLED for (int pack = 0; pack < Strip::PACKS; pack += LANES) {
      strip.take(pack, [&](u32 m, u32 n, Pack<f32, OUT_VEC> values) {
        if (top + 16 * down + m < rows && edge + n < columns) emit(place.part, top + 16 * down + m, edge + n, values);
      });
    }
  }
}
