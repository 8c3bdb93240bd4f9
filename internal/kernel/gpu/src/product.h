// The main loop of a matrix product, [M, K] by [K, N], for each of BATCH problems.
//
// A block of 16 by 16 threads computes a tile of TILE_M by TILE_N, STEP terms at a time. While it multiplies one slice
// of each factor out of shared memory, the next is on its way there through registers.
//
// Where tiles are too few to fill the device, SPLITS blocks share the terms of each. They leave their sums in the
// workspace, as [SPLITS, BATCH, M, N], for a second kernel to add in a fixed order.
//
// A factor is a type whose values stand for one line: a row of the left matrix or a column of the right one. It has
//   Factor(data, batch, line) and read(k), which returns VEC elements, and
//   ALONG_K, which says whether those are successive terms of the line or one term of successive lines.

using Real = Wide<T>;

constexpr int THREADS = 256;
constexpr int QUAD = 4;          // adjacent lines that a thread takes, in one read of shared memory
constexpr int BAND = 16 * QUAD;  // lines between a thread's quads

// Matrix is a factor that lies in memory as [LINES, K] or as [K, LINES].
template <Index LINES, bool ALONG, int WIDTH, bool SHARED> struct Matrix {
  static constexpr bool ALONG_K = ALONG;
  static constexpr int VEC = WIDTH;
  const T* start;

  DEVICE Matrix(const T* data, Index batch, Index line)
      : start(data + ((SHARED ? 0 : batch * LINES * K) + (ALONG_K ? line * K : line))) {}
  DEVICE Pack<T, VEC> read(Index k) const { return load<VEC>(start + (ALONG_K ? k : k * LINES)); }
};

// Stage carries slices of a factor to shared memory, where they are [STEP, TILE].
template <class Factor, Index LINES, int TILE> struct Stage {
  static constexpr int VEC = Factor::VEC, PACKS = TILE * STEP / (THREADS * VEC);
  static constexpr int ACROSS = (Factor::ALONG_K ? STEP : TILE) / VEC;  // threads that read adjacent packs
  // The padding spreads a transposing write over the banks.
  using Slice = Real[STEP][TILE + QUAD];

  const T* data;
  Index batch, first;
  Pack<T, VEC> held[PACKS];

  static DEVICE u32 minor() { return threadIdx.x % ACROSS * VEC; }
  static DEVICE u32 major(int i) { return threadIdx.x / ACROSS + i * (THREADS / ACROSS); }
  static DEVICE u32 line(int i) { return Factor::ALONG_K ? major(i) : minor(); }
  static DEVICE u32 term(int i) { return Factor::ALONG_K ? minor() : major(i); }

  DEVICE void fetch(Index step) {
    UNROLL for (int i = 0; i < PACKS; i++) {
      // Lines past the edge repeat the last, since their results are dropped.
      Index l = first + line(i), k = step * STEP + term(i);
      if (LINES % TILE != 0) l = minimum<Index>(l, LINES - (Factor::ALONG_K ? 1 : VEC));
      Factor factor(data, batch, l);
      held[i] = K % STEP == 0 || k < K ? factor.read(k) : Pack<T, VEC>{};
    }
  }

  DEVICE void post(Slice& slice) const {
    UNROLL for (int i = 0; i < PACKS; i++) {
      if constexpr (Factor::ALONG_K) {
        UNROLL for (int j = 0; j < VEC; j++) slice[term(i) + j][line(i)] = widen(held[i][j]);
      } else {
        store(&slice[term(i)][line(i)], widen(held[i]));
      }
    }
  }
};

// multiply calls emit(split * BATCH + batch, m, n, values) for each run of OUT_VEC sums along a row.
template <class Left, class Right, class Emit> DEVICE void multiply(const T* left, const T* right, Emit emit) {
  constexpr Index DOWN = (Index(M) + TILE_M - 1) / TILE_M, ACROSS = (Index(N) + TILE_N - 1) / TILE_N;
  constexpr int ROWS = TILE_M / 16, COLUMNS = TILE_N / 16;
  Index block = block_index(), part = block / (DOWN * ACROSS);
  if (part >= Index(SPLITS) * BATCH) return;
  Index batch = SPLITS > 1 ? part % BATCH : part;
  Index top = block / ACROSS % DOWN * TILE_M, edge = block % ACROSS * TILE_N;
  // 32 threads cover 4 by 8 in a zigzag, so that neighbours share each read of shared memory.
  u32 t = threadIdx.x;
  u32 row = ((t & 1) | (t >> 3 & 2) | (t >> 4 & 12)) * QUAD, column = ((t >> 1 & 7) | (t >> 2 & 8)) * QUAD;

  Real sums[ROWS][COLUMNS] = {};
  if constexpr (!EMPTY) {
    constexpr Index STEPS = (Index(K) + STEP - 1) / STEP, SHARE = (STEPS + SPLITS - 1) / SPLITS;
    Index first = SPLITS > 1 ? part / BATCH * SHARE : 0, end = minimum(first + SHARE, STEPS);
    Stage<Left, M, TILE_M> a{left, batch, top, {}};
    Stage<Right, N, TILE_N> b{right, batch, edge, {}};
    struct alignas(16) Slices {
      typename decltype(a)::Slice left;
      typename decltype(b)::Slice right;
    };
    __shared__ Slices slices[2];
    a.fetch(first), b.fetch(first);
    ROLLED for (Index step = first; step < end; step++) {
      // One barrier is enough: these slices were last read before the previous one.
      Slices& now = slices[step % 2];
      a.post(now.left), b.post(now.right);
      __syncthreads();
      if (step + 1 < end) a.fetch(step + 1), b.fetch(step + 1);
      UNROLL for (int k = 0; k < STEP; k++) {
        Pack<Real, QUAD> u[ROWS / QUAD], v[COLUMNS / QUAD];
        UNROLL for (int i = 0; i < ROWS / QUAD; i++) u[i] = load<QUAD>(&now.left[k][row + i * BAND]);
        UNROLL for (int j = 0; j < COLUMNS / QUAD; j++) v[j] = load<QUAD>(&now.right[k][column + j * BAND]);
        UNROLL for (int i = 0; i < ROWS; i++) {
          UNROLL for (int j = 0; j < COLUMNS; j++) sums[i][j] += u[i / QUAD][i % QUAD] * v[j / QUAD][j % QUAD];
        }
      }
    }
  }

  UNROLL for (int i = 0; i < ROWS; i++) {
    UNROLL for (int j = 0; j < COLUMNS; j += OUT_VEC) {
      Index m = top + row + i / QUAD * BAND + i % QUAD, n = edge + column + j / QUAD * BAND + j % QUAD;
      Pack<Real, OUT_VEC> values;
      UNROLL for (int e = 0; e < OUT_VEC; e++) values[e] = sums[i][j + e];
      if ((M % TILE_M == 0 || m < M) && (N % TILE_N == 0 || n < N)) emit(part, m, n, values);
    }
  }
}

// Multiply and Merge are the two passes. Between them, run calls emit(batch, m, n, values) once for each run of results.
struct Multiply {
  Real* partials;

  template <class Left, class Right, class Emit> DEVICE void run(const T* left, const T* right, Emit emit) const {
    if constexpr (SPLITS == 1) {
      multiply<Left, Right>(left, right, emit);
    } else {
      multiply<Left, Right>(left, right, [&](Index part, Index m, Index n, Pack<Real, OUT_VEC> sums) {
        store(partials + ((part * M + m) * N + n), sums);
      });
    }
  }
};

struct Merge {
  const Real* partials;

  template <class, class, class Emit> DEVICE void run(const T*, const T*, Emit emit) const {
    if constexpr (SPLITS > 1) {
      constexpr Index RESULTS = Index(BATCH) * M * N;
      Index i = (block_index() * THREADS + threadIdx.x) * OUT_VEC;
      if (i >= RESULTS) return;
      Pack<Real, OUT_VEC> sums{};
      _Pragma("unroll 8") for (Index split = 0; split < SPLITS; split++) {
        Pack<Real, OUT_VEC> part = load<OUT_VEC>(partials + (split * RESULTS + i));
        UNROLL for (int e = 0; e < OUT_VEC; e++) sums[e] += part[e];
      }
      emit(i / N / M, i / N % M, i % N, sums);
    }
  }
};

// PRODUCT_KERNELS defines both kernels from PARAMETERS, their names in ARGUMENTS, and solve(pass, PARAMETERS).
#define PRODUCT_KERNELS(name)                                                                  \
  RESIDENT_KERNEL(THREADS, RESIDENT) name(PARAMETERS, Real* __restrict__ partials) {           \
    solve(Multiply{partials}, ARGUMENTS);                                                      \
  }                                                                                            \
  KERNEL(THREADS) name##_merge(PARAMETERS, const Real* __restrict__ partials) { solve(Merge{partials}, ARGUMENTS); }
