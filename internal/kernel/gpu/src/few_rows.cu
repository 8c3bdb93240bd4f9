// A layer of a few rows of f32, whose time is that of reading its weights. See joined.Layer.
//
//   M, K, COLUMNS             the rows of A, their length, and the columns of the result
//   THREADS, LANES, STRIDE    the Team that makes a column
//   DEPTH                     the packs of a row of weights that a lane reads at once
//   NORM, CENTRED, EPSILON    whether there is a norm, and its kind
//   NORM_LANES                the threads that normalise a row
//   NORM_SCALE, NORM_OFFSET, BIAS, RESIDUAL, CONSTANT

constexpr int VEC = 4, WAYS = Epilogue::GATED ? 2 : 1, STEP = DEPTH * LANES * VEC;

using Workers = Team<THREADS, LANES, STRIDE>;
using Terms = Pack<f32, VEC>;

// terms_of returns a lane's i'th pack of the step that starts at first, or zeros past the end of the row.
DEVICE Terms terms_of(const f32* row, u32 first, int i) {
  u32 k = first + (i * LANES + Workers::lane()) * VEC;
  return Source<f32, VEC>{row + k, K % STEP == 0 || k < K}.read();
}

// Weights are a lane's share of a step, for a column and for its partner in a gate.
struct Weights {
  Terms at[WAYS][DEPTH];

  DEVICE Weights(const f32* b, Index column, u32 first) {
    UNROLL for (int way = 0; way < WAYS; way++) UNROLL for (int i = 0; i < DEPTH; i++) {
      at[way][i] = terms_of(b + (way * COLUMNS + column) * K, first, i);
    }
  }

  DEVICE void add_dots(f32 (&sums)[M][WAYS], const f32* rows, u32 first) const {
    UNROLL for (int m = 0; m < M; m++) UNROLL for (int i = 0; i < DEPTH; i++) {
      Terms x = terms_of(rows + m * K, first, i);
      UNROLL for (int way = 0; way < WAYS; way++) UNROLL for (int e = 0; e < VEC; e++) sums[m][way] += x[e] * at[way][i][e];
    }
  }
};

// Norm is a thread's part in normalising A, which each block does for itself.
struct Norm {
  using Row = Team<THREADS, NORM_LANES, 1>;
  static constexpr int EACH = NORM ? (K / VEC + NORM_LANES - 1) / NORM_LANES : 1;
  Terms scales[EACH], offsets[EACH];

  template <class Visit> static DEVICE void each(Visit visit) {
    UNROLL for (int i = 0; i < EACH; i++) {
      u32 k = (i * NORM_LANES + Row::lane()) * VEC;
      if (k < K) visit(i, k);
    }
  }

  DEVICE Norm(const f32* scale, const f32* offset) {
    each([&](int i, u32 k) {
      if (NORM_SCALE) scales[i] = load<VEC>(scale + k);
      if (NORM_OFFSET) offsets[i] = load<VEC>(offset + k);
    });
  }

  template <int POWER> static DEVICE f32 moment(const Terms (&x)[EACH], f32 centre) {
    f32 sum = 0;
    each([&](int i, u32) {
      UNROLL for (int e = 0; e < VEC; e++) sum += POWER == 1 ? x[i][e] : (x[i][e] - centre) * (x[i][e] - centre);
    });
    return Row::sum(sum) / K;
  }

  // apply returns the rows in shared memory.
  DEVICE const f32* apply(const f32* a) const {
    __shared__ Terms rows[NORM ? M * K / VEC : 1];
    u32 m = threadIdx.x / NORM_LANES;
    Terms x[EACH];
    each([&](int i, u32 k) { x[i] = load<VEC>(a + minimum<u32>(m, M - 1) * K + k); });
    f32 mean = CENTRED ? moment<1>(x, 0) : 0, factor = rsqrtf(moment<2>(x, mean) + EPSILON);
    each([&](int i, u32 k) {
      UNROLL for (int e = 0; e < VEC; e++) {
        x[i][e] = (x[i][e] - mean) * factor;
        if (NORM_SCALE) x[i][e] *= scales[i][e];
        if (NORM_OFFSET) x[i][e] += offsets[i][e];
      }
      if (m < M) rows[(m * K + k) / VEC] = x[i];
    });
    __syncthreads();
    return rows[0].at;
  }
};

// No pointer is restricted, or the compiler could read through it before the wait.
RESIDENT_KERNEL(THREADS, 2)
few_rows(const f32* a, const f32* b, f32* c, const f32* bias, const f32* residual, const f32* scale, const f32* offset EPILOGUE_PARAMETERS) {
  let_next_kernel_start();
  Index column = minimum<Index>(Workers::job(), COLUMNS - 1), row = minimum<u32>(Workers::lane(), M - 1);
  if (!CONSTANT) wait_for_previous_kernel();
  Weights early(b, column, 0);
  Norm norm(scale, offset);
  Pack<f32, 1> results[WAYS];
  UNROLL for (int way = 0; way < WAYS; way++) results[way][0] = BIAS ? bias[way * COLUMNS + column] : 0;
  if (CONSTANT) wait_for_previous_kernel();

  f32 kept = RESIDUAL ? residual[row * COLUMNS + column] : 0, sums[M][WAYS] = {};
  Epilogue::Operands<1> operands = EPILOGUE.read<1>(row, column);
  if constexpr (NORM) a = norm.apply(a);
  early.add_dots(sums, a, 0);
  ROLLED for (u32 first = STEP; first < K; first += STEP) Weights(b, column, first).add_dots(sums, a, first);

  UNROLL for (int m = 0; m < M; m++) UNROLL for (int way = 0; way < WAYS; way++) {
    f32 sum = Workers::sum(sums[m][way]);
    if (m == row) results[way][0] += sum;
  }
  if (RESIDUAL) results[0][0] += kept;
  if (Workers::job() < COLUMNS && Workers::lane() < M) c[row * COLUMNS + column] = Epilogue::apply(results[0], results[WAYS - 1], operands)[0];
}
