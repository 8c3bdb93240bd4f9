// Sums down the ROWS of a table with COLUMNS, each of which gives WIDTH adjacent results.
//
// SPLITS teams share a column. If that is more than one, they leave their sums in the workspace, as
// [SPLITS, COLUMNS, WIDTH], for a second kernel to add in a fixed order.

constexpr Index RESULTS = Index(COLUMNS) * WIDTH;

template <class Add> DEVICE void sum_columns(T* out, f32* partials, Add add) {
  using Column = Team<THREADS, LANES, STRIDE>;
  Index job = Column::job();
  bool wanted = job < Index(SPLITS) * COLUMNS;
  f32 sums[WIDTH] = {};
  if (wanted) {
    Index row = job / COLUMNS * LANES + Column::lane();
    constexpr Index APART = Index(SPLITS) * LANES;
    ROLLED for (; row + (BURST - 1) * APART < ROWS; row += BURST * APART) {
      UNROLL for (int i = 0; i < BURST; i++) add(sums, job % COLUMNS, row + i * APART);
    }
    if constexpr (BURST > 1) {
      ROLLED for (; row < ROWS; row += APART) add(sums, job % COLUMNS, row);
    }
  }
  UNROLL for (int i = 0; i < WIDTH; i++) {
    f32 sum = Column::sum(sums[i]);
    if (!wanted || Column::lane() != 0) continue;
    if constexpr (SPLITS > 1) {
      partials[job * WIDTH + i] = sum;
    } else {
      out[job * WIDTH + i] = narrow<T>(sum);
    }
  }
}

DEVICE void merge_columns(T* out, const f32* partials) {
  using Result = Team<THREADS, MERGE_LANES, THREADS / MERGE_LANES>;
  bool wanted = Result::job() < RESULTS;
  f32 sum = 0;
  _Pragma("unroll 4") for (Index split = Result::lane(); wanted && split < SPLITS; split += MERGE_LANES) {
    sum += partials[split * RESULTS + Result::job()];
  }
  sum = Result::sum(sum);
  if (wanted && Result::lane() == 0) out[Result::job()] = narrow<T>(sum);
}

// COLUMN_KERNELS defines both kernels from PARAMETERS, which end with out, and add_row(sums, column, row, inputs...).
#define COLUMN_KERNELS(name, ...)                                                                                     \
  KERNEL(THREADS) name(PARAMETERS, f32* __restrict__ partials) {                                                      \
    sum_columns(out, partials, [&](f32(&sums)[WIDTH], Index column, Index row) { add_row(sums, column, row, __VA_ARGS__); }); \
  }                                                                                                                   \
  KERNEL(THREADS) name##_merge(PARAMETERS, const f32* __restrict__ partials) { merge_columns(out, partials); }
