}  // namespace pairs

// A product of two eight-bit factors on the matrix units. Go gives it SUMMING_LANES, and whether it needs the
// sums OF_ROWS of A and OF_COLUMNS.
//
// The units take signed integers, so an unsigned code loses 128, as does its zero point. The zero points then come out
// of the result with the help of each factor's own sums, which a first kernel leaves in the workspace.

template <class Byte> constexpr u32 OFFSET = is_same<Byte, u8> ? 128 : 0;

struct Workspace {
  // padding stands for what lies outside an image.
  Pack<Term, RUN> padding;
  u32 columns[Index(BATCH) * N], rows[Index(BATCH) * M];
};

KERNEL(THREADS) quantized_mma_sums(PARAMETERS, Workspace* __restrict__ workspace) {
  if constexpr (INTEGERS) {
    constexpr Index COLUMNS = OF_COLUMNS ? Index(BATCH) * N : 0, ROWS = OF_ROWS ? Index(BATCH) * M : 0;
    using Line = Team<THREADS, SUMMING_LANES, 1>;
    const Operands o = OPERANDS;
    Index line = minimum<Index>(Line::job(), COLUMNS + ROWS - 1), row = line - COLUMNS;
    u32 sum = 0;
    for (Index k = Line::lane() * RUN; k < K; k += SUMMING_LANES * RUN) {
      if (line + 1 <= COLUMNS) {
        Run run = o.run_of_b(line, k);
        UNROLL for (int i = 0; i < RUN; i++) sum += run[i];
      } else {
        auto terms = o.terms_of_a<RUN>(row / M, row % M, k);
        UNROLL for (int i = 0; i < RUN; i++) sum += terms[i];
      }
    }
    UNROLL for (int mask = 1; mask < SUMMING_LANES; mask *= 2) sum += shuffle_xor(sum, mask);
    if (Line::lane() == 0 && Line::job() == line) (line + 1 <= COLUMNS ? workspace->columns[line] : workspace->rows[row]) = sum;
    if (ZERO_A && block_index() == 0 && threadIdx.x == 0) workspace->padding = splat<RUN>(*zero_a);
  }
}

struct RowOfA {
  static constexpr bool ALONG_K = true;
  static constexpr int VEC = pairs::CHUNK;
  struct Data {
    const Term *a, *padding;
  } data;
  Index batch, line;

  DEVICE RowOfA(Data data, Index batch, Index line) : data(data), batch(batch), line(line) {}
  DEVICE Source<f16, VEC> find(Index pair) const {
    Place place = place_in_a(batch, line, 2 * pair);
    return {(const f16*)(place.inside || !ZERO_A ? data.a + place.at : data.padding), place.inside || ZERO_A};
  }
};

struct RowOfB {
  static constexpr bool ALONG_K = true;
  static constexpr int VEC = pairs::CHUNK;
  const f16* start;

  DEVICE RowOfB(const u8* b, Index batch, Index line) : start((const f16*)(b + (batch * N + line) * K)) {}
  DEVICE Source<f16, VEC> find(Index pair) const { return {start + pair, true}; }
};

struct Unit {
  static DEVICE void add(pairs::Tile& sums, pairs::Operand left, pairs::Operand right) { pairs::mma_bytes<Term, Code>(sums, left, right); }
};

// corrected turns the units' sum into the problem's. Rows and columns are counted through the whole batch.
DEVICE Sum corrected(const Operands& o, const Workspace* workspace, f32 raw, Index row, Index column) {
  if constexpr (INTEGERS) {
    // The zeros that fill the last step lose 128 too.
    constexpr u32 FILLED = (2 * STEP - K % (2 * STEP)) % (2 * STEP);
    u32 of_a = (ZERO_A ? u32(widen(*o.zero_a)) : 0) - OFFSET<Term>, of_b = (ZERO ? u32(widen(o.zero[column])) : 0) - OFFSET<Code>;
    u32 sum = __float_as_uint(raw) - FILLED * OFFSET<Term> * OFFSET<Code>;
    if constexpr (OF_ROWS) sum -= of_b * workspace->rows[row];
    if constexpr (OF_COLUMNS) sum -= of_a * (workspace->columns[column] + u32(K) * of_b);
    return sum;
  } else {
    return raw * widen(o.scale[column]);
  }
}

RESIDENT_KERNEL(pairs::THREADS, RESIDENT) quantized_mma(PARAMETERS, const Workspace* __restrict__ workspace) {
  const Operands o = OPERANDS;
  const RowOfA::Data rows{a, (const Term*)workspace};
  pairs::multiply<RowOfA, RowOfB, Unit>(rows, b, M, N, [&](Index batch, Index m, Index n, Pack<f32, OUT_VEC> sums) {
    Pack<Wide<Result>, OUT_VEC> results;
    UNROLL for (int i = 0; i < OUT_VEC; i++) {
      Index column = batch * N + n + i;
      results[i] = o.rescaled(corrected(o, workspace, sums[i], batch * M + m, column), column);
    }
    store(c + place_in_c(batch, m, n), narrow<Result>(results));
  });
}
