// The main loop of product.h in plain arithmetic. Go gives it M and N as constants, and TILE_M, TILE_N and STEP.
//
// A block of 16 by 16 threads computes a tile of TILE_M by TILE_N, STEP terms at a time. While it multiplies one slice
// of each factor out of shared memory, the next is on its way there through registers.

#define LOOP_NAME(name) name

using Real = Wide<T>;

constexpr int THREADS = 256;
constexpr int QUAD = 4;          // adjacent lines that a thread takes, in one read of shared memory
constexpr int BAND = 16 * QUAD;  // lines between a thread's quads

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
      held[i] = K % STEP == 0 || k < K ? factor.find(k).read() : Pack<T, VEC>{};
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

template <class Left, class Right, class Emit> DEVICE void multiply(const T* left, const T* right, Index, Index, Emit emit) {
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
