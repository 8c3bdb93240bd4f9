// A team of LANES threads, within a warp, computes ROWS by COLUMNS results. Each lane loads DEPTH runs of each column's
// codes, 16 bytes each where the shapes allow, and decodes them in registers. Teams that share codes are neighbours.
// If DEPTH is more than 1, DEPTH * LANES * RUN divides K.

// AMD's compiler would decode all the codes before it used any, and run out of registers. It keeps these in their order.
template <class V> DEVICE void in_order([[maybe_unused]] V& x) {
#ifdef __AMDGCN__
  asm volatile("" : "+v"(x));
#endif
}

// add_runs adds the products of one run of each column. It scales their sums, and not each weight.
DEVICE void add_runs(Sum (&sums)[ROWS][COLUMNS], Run (&runs)[COLUMNS], const Operands& o, Index batch, Index top, Index k) {
  constexpr int FEW = RUN < 16 / sizeof(T) ? RUN : 16 / sizeof(T);
  Sum unscaled[ROWS][COLUMNS] = {};
  UNROLL for (int first = 0; first < RUN; first += FEW) {
    Sum weights[COLUMNS][FEW];
    UNROLL for (int j = 0; j < COLUMNS; j++) {
      UNROLL for (int e = 0; e < FEW; e += 32 / BITS) in_order(runs[j].words[(first + e) * BITS / 32]);
      UNROLL for (int e = 0; e < FEW; e++) weights[j][e] = runs[j].centred(first + e);
    }
    UNROLL for (int i = 0; i < ROWS; i++) {
      Pack<Sum, FEW> terms = o.terms_of_a<FEW>(batch, minimum<Index>(top + i, M - 1), k + first);
      UNROLL for (int j = 0; j < COLUMNS; j++) {
        UNROLL for (int e = 0; e < FEW; e++) unscaled[i][j] += terms[e] * weights[j][e];
        in_order(unscaled[i][j]);
      }
    }
  }
  UNROLL for (int i = 0; i < ROWS; i++) {
    UNROLL for (int j = 0; j < COLUMNS; j++) sums[i][j] += unscaled[i][j] * runs[j].scale;
  }
}

RESIDENT_KERNEL(THREADS, ROWS > 2 ? 1 : 2) quantized_streamed(PARAMETERS) {
  const Index BANDS = (Index(M) + ROWS - 1) / ROWS, STRIPS = (Index(N) + COLUMNS - 1) / COLUMNS, STEP = LANES * RUN;
  using Workers = Team<THREADS, LANES, STRIDE>;
  const Operands o = OPERANDS;
  Index job = Workers::job(), batch = job / BANDS / STRIPS, top = job % BANDS * ROWS, edge = job / BANDS % STRIPS * COLUMNS;

  // Rows and columns past the edge repeat the last, since their results are dropped.
  Sum sums[ROWS][COLUMNS] = {};
  ROLLED for (Index k = Workers::lane() * RUN; batch < BATCH && k + 1 <= K; k += DEPTH * STEP) {
    Run runs[DEPTH][COLUMNS];
    UNROLL for (int d = 0; d < DEPTH; d++) {
      UNROLL for (int j = 0; j < COLUMNS; j++) runs[d][j] = o.run_of_b(batch * N + minimum<Index>(edge + j, N - 1), k + d * STEP);
    }
    UNROLL for (int d = 0; d < DEPTH; d++) add_runs(sums, runs[d], o, batch, top, k + d * STEP);
  }

  UNROLL for (int i = 0; i < ROWS; i++) {
    UNROLL for (int j = 0; j < COLUMNS; j++) {
      Sum sum = sums[i][j];
      UNROLL for (int mask = 1; mask < LANES; mask *= 2) sum += shuffle_xor(sum, mask);
      if (Workers::lane() == 0 && batch < BATCH && top + i < M && edge + j < N) o.finish(batch, top + i, edge + j, sum);
    }
  }
}
