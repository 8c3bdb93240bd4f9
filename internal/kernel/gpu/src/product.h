// A matrix product, [rows, K] by [K, columns], for each of BATCH problems. One of the main loops comes before this file.
// Its multiply calls emit(split * BATCH + batch, m, n, values) for each run of OUT_VEC sums along a row.
//
// Where tiles are too few to fill the device, SPLITS blocks share the terms of each. They leave their sums in the
// workspace, as [SPLITS, BATCH, rows, columns], for a second kernel to add in a fixed order.
//
// A factor is a type whose values stand for one line: a row of the left matrix or a column of the right one. It has
//   Factor(data, batch, line) and find(k), which returns the Source of VEC elements, and
//   ALONG_K, which says whether those are successive terms of the line or one term of successive lines.

// Matrix is a factor that lies in memory as [LINES, K] or as [K, LINES].
template <Index LINES, bool ALONG, int WIDTH, bool SHARED> struct Matrix {
  static constexpr bool ALONG_K = ALONG;
  static constexpr int VEC = WIDTH;
  const T* data;
  Index start;

  DEVICE Matrix(const T* data, Index batch, Index line)
      : data(data), start((SHARED ? 0 : batch * LINES * K) + (ALONG_K ? line * K : line)) {}
  DEVICE Source<T, VEC> find(Index k) const { return {data + (start + (ALONG_K ? k : k * LINES)), true}; }
};

// Multiply and Merge are the two passes. Between them, run calls emit(batch, m, n, values) once for each run of results.
struct Multiply {
  Real* partials;
  Index rows, columns;

  template <class Left, class Right, class Emit> DEVICE void run(const T* left, const T* right, Emit emit) const {
    if constexpr (SPLITS == 1) {
      multiply<Left, Right>(left, right, rows, columns, emit);
    } else {
      multiply<Left, Right>(left, right, rows, columns, [&](Index part, Index m, Index n, Pack<Real, OUT_VEC> sums) {
        store(partials + ((part * rows + m) * columns + n), sums);
      });
    }
  }
};

struct Merge {
  const Real* partials;
  Index rows, columns;

  template <class, class, class Emit> DEVICE void run(const T*, const T*, Emit emit) const {
    if constexpr (SPLITS > 1) {
      Index results = BATCH * rows * columns;
      Index i = (block_index() * THREADS + threadIdx.x) * OUT_VEC;
      if (i >= results) return;
      Pack<Real, OUT_VEC> sums{};
      _Pragma("unroll 8") for (Index split = 0; split < SPLITS; split++) {
        Pack<Real, OUT_VEC> part = load<OUT_VEC>(partials + (split * results + i));
        UNROLL for (int e = 0; e < OUT_VEC; e++) sums[e] += part[e];
      }
      emit(i / columns / rows, i / columns % rows, i % columns, sums);
    }
  }
};

// PRODUCT_KERNELS defines both kernels from PARAMETERS, and solve(pass, ARGUMENTS), whose ARGUMENTS are made of those.
#define PRODUCT_KERNELS(name) NAMED_KERNELS(LOOP_NAME(name), LOOP_NAME(name##_merge))
#define NAMED_KERNELS(first, second)                                                                \
  RESIDENT_KERNEL(THREADS, RESIDENT) first(PARAMETERS, Real* __restrict__ partials, u64 m, u64 n) { \
    solve(Multiply{partials, Index(m), Index(n)}, ARGUMENTS);                                       \
  }                                                                                                 \
  KERNEL(THREADS) second(PARAMETERS, const Real* __restrict__ partials, u64 m, u64 n) {             \
    solve(Merge{partials, Index(m), Index(n)}, ARGUMENTS);                                          \
  }
