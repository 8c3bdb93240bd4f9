// Reading whole rows of A, and their norm. See joined.Norm.
//
//   NORM, CENTRED, EPSILON              whether there is a norm, and its kind
//   NormScale, NORM_SCALE               the type of its scale, and whether it has one
//   NormOffset, NORM_OFFSET             the same for its offset

constexpr int THREADS = 32 * WARPS;

// sync_workers is a barrier for the first WARPS warps.
DEVICE void sync_workers() { asm volatile("bar.sync 1, %0;" ::"n"(THREADS) : "memory"); }

// team_sum adds the numbers of TEAM successive threads, which are whole warps. Each USE has its own memory.
template <int TEAM, int USE> DEVICE f32 team_sum(f32 x) {
  UNROLL for (int mask = 1; mask < 32; mask *= 2) x += shuffle_xor(x, mask);
  if constexpr (TEAM > 32) {
    __shared__ Pack<f32, TEAM / 32> posted[THREADS / TEAM];
    posted[threadIdx.x / TEAM][threadIdx.x % TEAM / 32] = x;
    sync_workers();
    const Pack<f32, TEAM / 32> all = posted[threadIdx.x / TEAM];
    x = all[0];
    UNROLL for (int i = 1; i < TEAM / 32; i++) x += all[i];
  }
  return x;
}

// Row is a thread's share of a row that TEAM threads hold, eight terms at a time. Zeros fill it out to LENGTH.
template <int TEAM, int LENGTH> struct Row {
  static constexpr int EACH = (LENGTH / 8 + TEAM - 1) / TEAM;
  Words<T, 8> x[EACH] = {};
  Pack<NormScale, 8> scales[EACH] = {};
  Pack<NormOffset, 8> offsets[EACH] = {};

  static DEVICE u32 place(int i) { return (threadIdx.x % TEAM + i * TEAM) * 8; }
  static DEVICE bool before(int i, int end) { return (i + 1) * TEAM * 8 <= end || place(i) < end; }

  DEVICE void read_vectors([[maybe_unused]] const NormScale* scale, [[maybe_unused]] const NormOffset* offset) {
    UNROLL for (int i = 0; i < EACH; i++) {
      if (NORM_SCALE && before(i, K)) scales[i] = load<8>(scale + place(i));
      if (NORM_OFFSET && before(i, K)) offsets[i] = load<8>(offset + place(i));
    }
  }

  template <int POWER> DEVICE f32 moment(f32 centre) const {
    f32 sums[2] = {};
    UNROLL for (int i = 0; i < EACH; i++) UNROLL for (int e = 0; e < 8; e++) {
      const f32 v = widen(x[i].pack[e]) - centre;
      if (before(i, K)) sums[e % 2] += POWER == 1 ? v : v * v;
    }
    return team_sum<TEAM, POWER>(sums[0] + sums[1]) * (1.0f / K);
  }

  DEVICE void normalise() {
    const f32 mean = CENTRED ? moment<1>(0) : 0, factor = rsqrtf(moment<2>(mean) + EPSILON);
    UNROLL for (int i = 0; i < EACH; i++) {
      Pack<f32, 8> y = widen(x[i].pack);
      UNROLL for (int e = 0; e < 8; e++) {
        y[e] = (y[e] - mean) * factor;
        if constexpr (NORM_SCALE) y[e] *= widen(scales[i][e]);
        if constexpr (NORM_OFFSET) y[e] += widen(offsets[i][e]);
      }
      if (before(i, K)) x[i].pack = narrow<T>(y);
    }
  }

  DEVICE void read(const T* row) {
    UNROLL for (int i = 0; i < EACH; i++) {
      if (before(i, K)) x[i].pack = load<8>(row + place(i));
    }
    if constexpr (NORM) normalise();
  }

  template <class Visit> DEVICE void each(Visit visit) const {
    UNROLL for (int i = 0; i < EACH; i++) {
      if (before(i, LENGTH)) visit(place(i), x[i].words);
    }
  }
};

// Each block normalises a row, for a product that does not keep A whole.
KERNEL(THREADS) streamed_norm(const T* a, T* normalised, const NormScale* scale, const NormOffset* offset) {
  let_next_kernel_start();
  Row<THREADS, NORM && !RESIDENT ? K : 8> row;
  if constexpr (!CONSTANT) wait_for_previous_kernel();
  row.read_vectors(scale, offset);
  if constexpr (CONSTANT) wait_for_previous_kernel();
  row.read(a + blockIdx.x * K);
  row.each([&](u32 k, Pairs terms) { store((u32*)(normalised + blockIdx.x * K + k), terms); });
}
