// A layer of a few rows, whose time is that of reading its weights. See joined.Layer.
//
//   M, K, COLUMNS             the rows of A, their length, and the columns of the result
//   BLOCKS, PASSES, BOX       Each block takes up to PASSES boxes of BOX columns, one after another
//   PANELS, STAGES            A stage has so many panels of 128 bytes from each row of weights, and a ring so many stages
//   AHEAD                     the stages beyond the ring that are brought into the cache meanwhile
//   WARPS, ROW_WARPS, TILES   ROW_WARPS warps, with TILES tiles of 16 rows each, cover a box. Such sets share a stage's terms
//   RESIDENT                  whether all of A stays in shared memory. If not, each stage has its part
//   SPREAD                    whether the instruction's spare columns keep four runs of terms apart. See add_runs
//   Scale, SCALE, GROUP       the type of the scales, whether there are any, and the codes that share one
//   REGISTERS, HOARD          the most registers of a thread, and whether to take them all
//   Bias, BIAS, RESIDUAL, CONSTANT, SHARED_BYTES
//
// One more warp fills the ring, and begins while earlier kernels still run. The weights are the matrix instruction's tall
// factor, and A is its eight columns. Warps leave their partial sums in shared memory, where they are added in a fixed order.

#define ROLLED _Pragma("unroll 1")

DEVICE constexpr int ceil_div(int a, int b) { return (a + b - 1) / b; }
DEVICE constexpr int least(int a, int b) { return a < b ? a : b; }
DEVICE constexpr int greatest(int a, int b) { return a > b ? a : b; }

// A gate's partners are the second side of the weights, and of a panel's lines.
constexpr int SIDES = Epilogue::GATED ? 2 : 1, SIDE_LINES = ceil_div(BOX, 8) * 8, LINES = SIDES * SIDE_LINES;
// The last tiles may reach past the lines, into memory that holds something else. Those sums are dropped.
constexpr int OVERHANG = 16 * TILES * ROW_WARPS - LINES;
constexpr int BANDS = ceil_div(M, 8), PARTS = WARPS / ROW_WARPS, BOXES = ceil_div(COLUMNS, BOX);
// A slab is the 32 terms of which each lane takes eight.
constexpr int STAGE_TERMS = PANELS * ROW_BYTES * 8 / BITS, WARP_TERMS = STAGE_TERMS / PARTS, SLAB = 32;
// A run is the successive terms that one lane takes.
constexpr int RUN = SPREAD ? 32 : 8;
static_assert(!SPREAD || BITS == 4 && M <= 2 && RESIDENT);
constexpr int STEPS = ceil_div(K, STAGE_TERMS);

// A stage has a window of each row's scales and zero points, which is whole words.
constexpr int GROUPS = ceil_div(K, GROUP), WINDOW = greatest(STAGE_TERMS / GROUP, 4);
constexpr bool GROUPED = GROUPS > 1, NARROW_STAGE = STAGE_TERMS < i64(WINDOW) * GROUP;
// A lane sums its part of FOLD terms under one scale. With several bands it has registers for only one fold at a time.
constexpr int FOLD = SPREAD ? 4 * RUN : GROUPED ? least(GROUP, WARP_TERMS) : WARP_TERMS;
constexpr int FOLDS = SPREAD || BANDS > 1 ? 1 : WARP_TERMS / FOLD;
// The padding spreads a tile's lines over the banks.
template <class E> constexpr int PITCH = WINDOW * sizeof(E) + (WINDOW * sizeof(E) > 16 ? 16 : 0);

constexpr int PANEL_BYTES = LINES * ROW_BYTES, A_PANEL_BYTES = (RESIDENT ? M : 8 * BANDS) * ROW_BYTES;
constexpr int A_PANELS = STAGE_TERMS / ROW_ELEMENTS, A_BYTES = A_PANELS * A_PANEL_BYTES;
constexpr int A_AT = PANELS * PANEL_BYTES, STAGE_BYTES = A_AT + (RESIDENT ? 0 : A_BYTES);
constexpr int ZEROS_AT = LINES * PITCH<Scale>, WINDOW_BYTES = GROUPED ? ZEROS_AT + (ZERO ? LINES * PITCH<Zero> : 0) : 0;
constexpr int SUMS_PITCH = PASSES * LINES | 8, SUMS_BYTES = ceil_div(PARTS * M * SUMS_PITCH * 4, ROW_BYTES) * ROW_BYTES;
// After a lone pass the sums take the place of the ring.
constexpr int RING_BYTES = greatest(STAGES * STAGE_BYTES, PASSES == 1 ? SUMS_BYTES : 0);
constexpr int RESIDENT_AT = RING_BYTES, WINDOWS_AT = RESIDENT_AT + (RESIDENT ? STEPS * A_BYTES : 0);
constexpr int SUMS_AT = PASSES == 1 ? 0 : WINDOWS_AT + STAGES * WINDOW_BYTES;
constexpr int BARRIERS_AT = WINDOWS_AT + STAGES * WINDOW_BYTES + (PASSES == 1 ? 0 : SUMS_BYTES);
static_assert(OVERHANG >= 0 && 1024 + BARRIERS_AT + 16 * STAGES <= SHARED_BYTES);

using Stages = Ring<STAGES, STAGE_BYTES>;

// Work is a block's share.
struct Work {
  u32 shared, first_column, passes;

  DEVICE u32 windows(const Stages& ring) const { return shared + WINDOWS_AT + ring.stage * WINDOW_BYTES; }
  DEVICE Stages ring() const { return {shared, shared + BARRIERS_AT}; }

  // Lines beyond the weights repeat the last row, since their sums are dropped.
  DEVICE u32 row_of_line(u32 pass, u32 line) const {
    return line / SIDE_LINES * COLUMNS + minimum<u32>(first_column + pass * BOX + line % SIDE_LINES, COLUMNS - 1);
  }
};

// load_once tells the cache to give these lines up before others.
DEVICE void load_once(u32 to, const TensorMap& map, u32 barrier, int x, int y) {
  u64 policy;
  asm("createpolicy.fractional.L2::evict_first.b64 %0;" : "=l"(policy));
  asm volatile("cp.async.bulk.tensor.2d.shared::cluster.global.mbarrier::complete_tx::bytes.L2::cache_hint [%0], [%1, {%3, %4}], [%2], %5;"
               ::"r"(to), "l"(&map), "r"(barrier), "r"(x), "r"(y), "l"(policy) : "memory");
}

DEVICE bool barrier_passed(u32 barrier, u32 phase) {
  u32 passed;
  asm volatile("{ .reg .pred p; mbarrier.test_wait.parity.shared::cta.b64 p, [%1], %2; selp.u32 %0, 1, 0, p; }"
               : "=r"(passed) : "r"(barrier), "r"(phase) : "memory");
  return passed;
}

DEVICE bool elected() {
  u32 chosen;
  asm volatile("{ .reg .pred p; elect.sync _|p, 0xffffffff; selp.u32 %0, 1, 0, p; }" : "=r"(chosen));
  return chosen;
}

// Filler is the warp that fills the ring. Its turns go through the steps of each pass.
struct Filler {
  const Work& work;
  const TensorMap &weights, &terms;
  const Scale* scale;
  const Zero* zero;

  template <class E> DEVICE void copy_windows(u32 to, const E* from, u32 turn) const {
    constexpr int ALIGNED = (WINDOW | GROUPS) * sizeof(E) | 16, PIECE = ALIGNED & -ALIGNED, ACROSS = WINDOW * sizeof(E) / PIECE;
    const u32 first = turn % STEPS * STAGE_TERMS / GROUP / WINDOW * WINDOW;
    UNROLL for (int done = 0; done < LINES * ACROSS; done += 32) {
      const u32 i = done + threadIdx.x % 32, line = i / ACROSS, group = first + i % ACROSS * (PIECE / sizeof(E));
      const bool exists = group < GROUPS;
      if (line >= LINES) continue;
      asm volatile("cp.async.ca.shared.global.L2::128B [%0], [%1], %2, %3;" ::"r"(to + line * PITCH<E> + i % ACROSS * PIECE),
                   "l"(from + (u64(work.row_of_line(turn / STEPS, line)) * GROUPS + (exists ? group : 0))), "n"(PIECE), "r"(exists ? PIECE : 0)
                   : "memory");
    }
  }

  template <class Visit> DEVICE void each_box(u32 turn, Visit visit) const {
    UNROLL for (int side = 0; side < SIDES; side++) UNROLL for (int panel = 0; panel < PANELS; panel++) {
      visit(panel * PANEL_BYTES + side * SIDE_LINES * ROW_BYTES, (turn % STEPS * PANELS + panel) * ROW_ELEMENTS,
            side * COLUMNS + work.first_column + turn / STEPS * BOX);
    }
  }

  DEVICE void warm_weights(u32 turn) const {
    if (elected()) each_box(turn, [&](u32, int x, int y) { prefetch_2d(weights, x, y); });
  }

  DEVICE void fetch_weights(const Stages& ring, u32 turn) const {
    if (elected()) {
      barrier_expect(ring.full(), (PANELS * SIDES * BOX + (RESIDENT ? 0 : A_PANELS * M)) * ROW_BYTES);
      each_box(turn, [&](u32 at, int x, int y) { load_once(ring.data() + at, weights, ring.full(), x, y); });
    }
    if constexpr (GROUPED) {
      copy_windows(work.windows(ring), scale, turn);
      if constexpr (ZERO) copy_windows(work.windows(ring) + ZEROS_AT, zero, turn);
      asm volatile("cp.async.mbarrier.arrive.noinc.shared::cta.b64 [%0];" ::"r"(ring.full()) : "memory");
    }
  }

  DEVICE void fetch_terms(const Stages& ring, u32 turn) const {
    if (!RESIDENT && elected()) {
      UNROLL for (int panel = 0; panel < A_PANELS; panel++) {
        load_2d(ring.data() + A_AT + panel * A_PANEL_BYTES, terms, ring.full(), turn % STEPS * STAGE_TERMS + panel * ROW_ELEMENTS, 0);
      }
    }
  }

  DEVICE bool waiting() const { return !__any_sync(~0u, barrier_passed(work.ring().empty(), 0)); }

  // A full ring's worth of copies would queue ahead of the few loads that the running kernel waits for. So until its own
  // block has begun, the filler lets each stage land before it asks for many more.
  DEVICE void give_way(u32 turn) const {
    constexpr u32 IN_FLIGHT = 2;
    Stages landing = work.ring();
    landing.stage = turn - IN_FLIGHT;
    if (turn >= IN_FLIGHT && waiting()) barrier_wait(landing.full(), 0);
  }

  DEVICE void run() const {
    const u32 turns = work.passes * STEPS, early = minimum<u32>(turns, STAGES);
    if constexpr (!RESIDENT) prefetch(terms);
    if constexpr (!CONSTANT) wait_for_previous_kernel();
    Stages ring = work.ring();
    ROLLED for (u32 turn = 0; turn < early; turn++, ring.advance()) {
      if constexpr (CONSTANT && RESIDENT) give_way(turn);
      fetch_weights(ring, turn);
      if constexpr (!CONSTANT) fetch_terms(ring, turn);
    }
    if constexpr (CONSTANT && !RESIDENT) {
      wait_for_previous_kernel();
      Stages again = work.ring();
      ROLLED for (u32 turn = 0; turn < early; turn++, again.advance()) fetch_terms(again, turn);
    }
    ROLLED for (u32 turn = early; turn < minimum<u32>(turns, early + AHEAD) && waiting(); turn++) warm_weights(turn);
    ROLLED for (u32 turn = early; turn < turns; turn++, ring.advance()) {
      barrier_wait(ring.empty(), ring.phase ^ 1);
      fetch_weights(ring, turn);
      fetch_terms(ring, turn);
    }
    if constexpr (GROUPED) asm volatile("cp.async.wait_all;" ::: "memory");
  }
};

// A lane's sums in a tile: two rows of A for one line of weights, and then for the line eight further on.
using Sums = Pack<f32, 4>;

DEVICE void mma(Sums& sums, const Pairs (&weights)[2], Pairs terms, int half) {
  asm("mma.sync.aligned.m16n8k16.row.col.f32." PTX_TYPE "." PTX_TYPE ".f32 {%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};"
      : "+f"(sums[0]), "+f"(sums[1]), "+f"(sums[2]), "+f"(sums[3])
      : "r"(weights[0][2 * half]), "r"(weights[1][2 * half]), "r"(weights[0][2 * half + 1]), "r"(weights[1][2 * half + 1]),
        "r"(terms[2 * half]), "r"(terms[2 * half + 1]));
}

// The instruction's eight rows and columns are taken in this order, so that lanes which read together meet different banks.
DEVICE u32 reversed(u32 i) { return __brev(i) >> 29; }

// settled keeps the compiler from working a number out again in each turn of a loop.
DEVICE u32 settled(u32 x) {
  return shuffle(x, threadIdx.x);
}

// in_panels is the place of a byte of a line, among panels of BYTES.
template <int BYTES> DEVICE u32 in_panels(u32 line, u32 byte) { return byte / ROW_BYTES * BYTES + swizzled(line, byte % ROW_BYTES / 16) + byte % 16; }

// further moves along a line, by a distance that has no bit in common with the byte.
template <int BYTES> DEVICE u32 further(u32 address, u32 bytes) { return (address ^ bytes % ROW_BYTES) + bytes / ROW_BYTES * BYTES; }

// Multiplier is one of the warps that empty the ring.
struct Multiplier {
  // With one tile, two chains of instructions hide each other's latency.
  static constexpr int CHAINS = TILES * BANDS == 1 && !GROUPED ? 2 : 1;
  const Work& work;
  const u32 lane = threadIdx.x % 32, part = threadIdx.x / 32 / ROW_WARPS;
  const u32 first_line = threadIdx.x / 32 % ROW_WARPS * TILES * 16 + reversed(lane / 4), first_term = part * WARP_TERMS + lane % 4 * RUN;
  const u32 row_of_a = SPREAD ? lane / 4 % 2 : reversed(lane / 4);
  // These are the lane's places in a stage, and in its windows.
  const u32 my_weights = settled(in_panels<PANEL_BYTES>(first_line, first_term * BITS / 8));
  const u32 my_terms = settled(in_panels<A_PANEL_BYTES>(minimum<u32>(row_of_a, RESIDENT ? M - 1 : 7), 2 * first_term));
  const u32 first_group = NARROW_STAGE ? 0 : first_term / GROUP;
  const u32 my_scales = GROUPED ? settled(first_line * PITCH<Scale> + first_group * sizeof(Scale)) : 0;
  const u32 my_zeros = GROUPED ? settled(ZEROS_AT + first_line * PITCH<Zero> + first_group * sizeof(Zero)) : 0;
  Sums sums[TILES][BANDS][CHAINS];
  Origin origins[TILES][2];
  // These stay 0 in the lanes whose column is not for their run.
  Pairs run_terms[RUN / 8] = {};

  static DEVICE constexpr bool exists(int band, int e) { return 8 * band + e % 2 * (SPREAD ? 1 : 4) < M; }

  template <class E> DEVICE Pack<E, FOLDS> window(u32 mine, u32 group, int tile, int i) const {
    return load<FOLDS>(at_shared<E>(mine + (16 * tile + 8 * i) * PITCH<E>) + group);
  }

  DEVICE void add_slab(Sums (&to)[TILES][BANDS][CHAINS], u32 weights, u32 a, int slab) const {
    Pairs terms[BANDS];
    UNROLL for (int band = 0; band < BANDS; band++) {
      terms[band] = *at_shared<Pairs>(further<A_PANEL_BYTES>(a, 2 * SLAB * slab) + 8 * band * ROW_BYTES);
      if constexpr (!RESIDENT) terms[band] = in_order_of_codes(terms[band]);
    }
    const u32 at = further<PANEL_BYTES>(weights, SLAB * BITS / 8 * slab);
    UNROLL for (int tile = 0; tile < TILES; tile++) {
      Pairs pairs[2];
      UNROLL for (int i = 0; i < 2; i++) pairs[i] = decoded(*at_shared<Codes>(at + (16 * tile + 8 * i) * ROW_BYTES), origins[tile][i]);
      UNROLL for (int half = 0; half < 2; half++) UNROLL for (int band = 0; band < BANDS; band++) {
        mma(to[tile][band][half % CHAINS], pairs, terms[band], half);
      }
    }
  }

  // add_groups scales each group's sums, and not its weights.
  DEVICE void add_groups(u32 weights, u32 a, u32 windows, u32 group) {
    Pack<Scale, FOLDS> scales[TILES][2];
    [[maybe_unused]] Pack<Zero, FOLDS> zeros[TILES][2];
    UNROLL for (int tile = 0; tile < TILES; tile++) UNROLL for (int i = 0; i < 2; i++) {
      scales[tile][i] = window<Scale>(windows + my_scales, group, tile, i);
      if constexpr (ZERO) zeros[tile][i] = window<Zero>(windows + my_zeros, group, tile, i);
    }
    UNROLL for (int fold = 0; fold < FOLDS; fold++) {
      if constexpr (ZERO) {
        UNROLL for (int tile = 0; tile < TILES; tile++) UNROLL for (int i = 0; i < 2; i++) origins[tile][i] = origin_at(zeros[tile][i][fold]);
      }
      Sums unscaled[TILES][BANDS][CHAINS] = {};
      UNROLL for (int slab = 0; slab < FOLD / SLAB; slab++) add_slab(unscaled, weights, a, fold * FOLD / SLAB + slab);
      UNROLL for (int tile = 0; tile < TILES; tile++) UNROLL for (int band = 0; band < BANDS; band++) UNROLL for (int e = 0; e < 4; e++) {
        if (exists(band, e)) sums[tile][band][0][e] += unscaled[tile][band][0][e] * widen(scales[tile][e / 2][fold]);
      }
    }
  }

  // add_runs takes four runs, each within a group. Columns 2i and 2i + 1 of the instruction have A's terms for run i, and
  // zeros for the others. So a lane gets the sums of the codes that it read, and reads one scale for 32 codes.
  DEVICE void add_runs(u32 weights, u32 a, u32 windows, u32 group) {
    UNROLL for (int slab = 0; slab < RUN / 8; slab++) {
      if (lane / 8 == lane % 4 && row_of_a < M) run_terms[slab] = *at_shared<Pairs>(M == 1 ? a + 16 * slab : a ^ 16 * slab);
    }
    UNROLL for (int tile = 0; tile < TILES; tile++) {
      Pack<Codes, RUN / 8> codes[2];
      UNROLL for (int i = 0; i < 2; i++) {
        codes[i] = *at_shared<Pack<Codes, RUN / 8>>(weights + (16 * tile + 8 * i) * ROW_BYTES);
        if constexpr (ZERO) origins[tile][i] = origin_at(window<Zero>(windows + my_zeros, group, tile, i)[0]);
      }
      Sums unscaled = {};
      UNROLL for (int slab = 0; slab < RUN / 8; slab++) {
        const Pairs pairs[2] = {decoded(codes[0][slab], origins[tile][0]), decoded(codes[1][slab], origins[tile][1])};
        UNROLL for (int half = 0; half < 2; half++) mma(unscaled, pairs, run_terms[slab], half);
      }
      UNROLL for (int e = 0; e < 4; e++) {
        if (exists(0, e)) sums[tile][0][0][e] += unscaled[e] * widen(window<Scale>(windows + my_scales, group, tile, e / 2)[0]);
      }
    }
  }

  DEVICE void leave_sums(u32 pass) const {
    f32* mine = at_shared<f32>(work.shared + SUMS_AT) + part * M * SUMS_PITCH + pass * LINES + first_line;
    UNROLL for (int tile = 0; tile < TILES; tile++) UNROLL for (int band = 0; band < BANDS; band++) UNROLL for (int e = 0; e < 4; e++) {
      if (!exists(band, e)) continue;
      const u32 row = SPREAD ? lane % 4 * 2 + e % 2 : 8 * band + e % 2 * 4 + reversed(lane % 4 * 2);
      f32 sum = sums[tile][band][0][e] + (CHAINS > 1 ? sums[tile][band][CHAINS - 1][e] : -0.0f);
      if constexpr (SPREAD) UNROLL for (int mask = 1; mask < 4; mask *= 2) sum += shuffle_xor(sum, mask);
      const u32 down = 16 * tile + e / 2 * 8;
      if (row < M && (!OVERHANG || first_line + down < LINES)) mine[row * SUMS_PITCH + down] = sum;
    }
  }

  DEVICE void run([[maybe_unused]] const Zero* zero) {
    Stages ring = work.ring();
    ROLLED for (u32 pass = 0; pass < work.passes; pass++) {
      UNROLL for (int tile = 0; tile < TILES; tile++) {
        UNROLL for (auto& band : sums[tile]) UNROLL for (Sums& chain : band) chain = {};
        UNROLL for (int i = 0; i < 2; i++) {
          origins[tile][i] = origin_at(ZERO && !GROUPED ? zero[work.row_of_line(pass, minimum<u32>(first_line + 16 * tile + 8 * i, LINES - 1))] : Zero{});
        }
      }
      ROLLED for (u32 step = 0; step < STEPS; step++, ring.advance()) {
        const u32 weights = ring.data() + my_weights, a = (RESIDENT ? work.shared + RESIDENT_AT + step * A_BYTES : ring.data() + A_AT) + my_terms;
        barrier_wait(ring.full(), ring.phase);
        if constexpr (GROUPED) {
          const u32 group = NARROW_STAGE ? (step * STAGE_TERMS + first_term) / GROUP % WINDOW : 0;
          ROLLED for (u32 k = 0; k < WARP_TERMS; k += FOLDS * FOLD) {
            const u32 codes = further<PANEL_BYTES>(weights, k * BITS / 8), terms = further<A_PANEL_BYTES>(a, 2 * k);
            if constexpr (SPREAD) add_runs(codes, terms, work.windows(ring), group + k / GROUP);
            else add_groups(codes, terms, work.windows(ring), group + k / GROUP);
          }
        } else {
          UNROLL for (int slab = 0; slab < WARP_TERMS / SLAB; slab++) add_slab(sums, weights, a, slab);
        }
        __syncwarp();
        barrier_arrive_if(lane == 0, ring.empty());
      }
      if constexpr (PASSES == 1) sync_workers();
      leave_sums(pass);
    }
  }
};

template <class E> DEVICE void warm(const E* p, u32 count) {
  constexpr u32 LINE = 128 / sizeof(E);
  for (u32 i = threadIdx.x * LINE; i < count; i += THREADS * LINE) asm volatile("prefetch.global.L2 [%0];" ::"l"(p + i));
}

// Finisher makes a thread's EACH results of their partial sums.
struct Finisher {
  static constexpr int WIDTH = PASSES * BOX, EACH = ceil_div(M * WIDTH, THREADS);
  // So many results' operands are read together, and the first so many before the sums are made.
  static constexpr int AT_ONCE = least(EACH, 4);
  const Work& work;
  T* c;
  const Bias* bias;
  const T* residual;
  const Scale* scale;
  Epilogue epilogue;

  struct Operands {
    Scale scale[SIDES];
    Bias bias[SIDES];
    T residual;
    Epilogue::Operands<1> rest;
  } operands[AT_ONCE];

  template <class Visit> DEVICE void each_result(int first, Visit visit) {
    UNROLL for (int i = 0; i < AT_ONCE; i++) {
      const u32 result = (first + i) * THREADS + threadIdx.x;
      const u32 row = result / WIDTH, within = result % WIDTH, column = work.first_column + within;
      if (row < M && within < work.passes * BOX && column < COLUMNS) visit(operands[i], row, within, column);
    }
  }

  DEVICE void warm_vectors() const {
    const u32 count = minimum<u32>(work.passes * BOX, COLUMNS - work.first_column);
    UNROLL for (int side = 0; side < SIDES; side++) {
      if constexpr (SCALE && !GROUPED) warm(scale + side * COLUMNS + work.first_column, count);
      if constexpr (BIAS) warm(bias + side * COLUMNS + work.first_column, count);
    }
  }

  DEVICE void read(int first) {
    each_result(first, [&](Operands& o, u32 row, u32, u32 column) {
      UNROLL for (int side = 0; side < SIDES; side++) {
        if constexpr (SCALE && !GROUPED) o.scale[side] = scale[side * COLUMNS + column];
        if constexpr (BIAS) o.bias[side] = bias[side * COLUMNS + column];
      }
      if constexpr (RESIDUAL) o.residual = residual[row * COLUMNS + column];
      o.rest = epilogue.read<1>(row, column);
    });
  }

  DEVICE void finish(int first) {
    each_result(first, [&](Operands& o, u32 row, u32 within, u32 column) {
      const f32* parts = at_shared<f32>(work.shared + SUMS_AT) + row * SUMS_PITCH + within / BOX * LINES + within % BOX;
      f32 sums[SIDES] = {};
      UNROLL for (int side = 0; side < SIDES; side++) {
        UNROLL for (int part = 0; part < PARTS; part++) sums[side] += parts[part * M * SUMS_PITCH + side * SIDE_LINES];
        sums[side] *= 1 / UNIT;
        if constexpr (SCALE && !GROUPED) sums[side] *= widen(o.scale[side]);
        if constexpr (BIAS) sums[side] += widen(o.bias[side]);
      }
      if constexpr (RESIDUAL) sums[0] += widen(o.residual);
      c[row * COLUMNS + column] = narrow<T>(Epilogue::apply<1>({sums[0]}, {sums[SIDES - 1]}, o.rest)[0]);
    });
  }

  DEVICE void run() {
    finish(0);
    ROLLED for (int first = AT_ONCE; first < EACH; first += AT_ONCE) {
      read(first);
      finish(first);
    }
  }
};

constexpr int TEAM = THREADS / (M > 2 ? 4 : M);
using KeptRow = Row<TEAM, RESIDENT ? STEPS * STAGE_TERMS : 8>;

// keep puts A in shared memory, as the panels that the copy engine would make of it.
DEVICE void keep(KeptRow& row, const T* a, u32 to) {
  const u32 line = threadIdx.x / TEAM;
  row.read(a + minimum<u32>(line, M - 1) * K);
  row.each([&](u32 k, Pairs terms) {
    if (line < M) *at_shared<Pairs>(to + in_panels<A_PANEL_BYTES>(line, 2 * k)) = in_order_of_codes(terms);
  });
  sync_workers();
}

#if __CUDACC_VER_MAJOR__ * 100 + __CUDACC_VER_MINOR__ >= 1204
#define BOUNDS __maxnreg__(REGISTERS)
// No launch takes this branch, but the assembler gives a kernel that has it all the registers that it may have.
DEVICE void hoard_registers() {
  if (HOARD && gridDim.y > 1) asm volatile("setmaxnreg.inc.sync.aligned.u32 %0;" ::"n"(REGISTERS));
}
#else
#define BOUNDS __launch_bounds__(THREADS + 32, 2)
DEVICE void hoard_registers() {}
#endif

extern "C" __global__ void BOUNDS
    streamed(MAP weights, MAP terms, const T* a, T* c, const Bias* bias, const T* residual, const Scale* scale, const Zero* zero,
             const NormScale* norm_scale, const NormOffset* norm_offset EPILOGUE_PARAMETERS) {
  let_next_kernel_start();
  hoard_registers();
  const u32 first_box = u64(blockIdx.x) * BOXES / BLOCKS;
  const Work work{aligned_shared_memory(), first_box * BOX, u32(u64(blockIdx.x + 1) * BOXES / BLOCKS) - first_box};
  if (threadIdx.x < STAGES) {
    const Stages ring{work.shared, work.shared + BARRIERS_AT, threadIdx.x};
    barrier_init(ring.full(), GROUPED ? 33 : 1);
    barrier_init(ring.empty(), WARPS);
    fence_async_proxy();
  }
  if (threadIdx.x == THREADS) prefetch(weights);
  __syncthreads();
  if (shuffle(threadIdx.x / 32, 0) == WARPS) return Filler{work, weights, terms, scale, zero}.run();

  Finisher finisher{work, c, bias, residual, scale, EPILOGUE};
  Multiplier multiplier{work};
  [[maybe_unused]] KeptRow row;
  if constexpr (!CONSTANT) wait_for_previous_kernel();
  finisher.warm_vectors();
  if constexpr (RESIDENT) row.read_vectors(norm_scale, norm_offset);
  if constexpr (CONSTANT) wait_for_previous_kernel();
  finisher.read(0);
  if constexpr (RESIDENT) keep(row, a, work.shared + RESIDENT_AT);
  multiplier.run(zero);
  sync_workers();
  finisher.run();
}
