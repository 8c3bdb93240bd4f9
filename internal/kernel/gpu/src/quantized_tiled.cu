// A block of 16 by 16 threads computes SIDE by SIDE results, STEP terms at a time. It decodes each slice into shared memory.
KERNEL(THREADS) quantized_tiled(PARAMETERS) {
  constexpr int STEP = 16, QUAD = 4, BAND = 16 * QUAD, EACH = SIDE / 16;
  const Index DOWN = (Index(M) + SIDE - 1) / SIDE, ACROSS = (Index(N) + SIDE - 1) / SIDE;
  // The padding spreads a transposing write over the banks.
  __shared__ Pack<Sum, QUAD> left[STEP][SIDE / QUAD + 1], right[STEP][SIDE / QUAD + 1];
  const Operands o = OPERANDS;
  Index block = block_index(), batch = block / (DOWN * ACROSS);
  if (batch >= BATCH) return;
  Index top = block / ACROSS % DOWN * SIDE, edge = block % ACROSS * SIDE;
  u32 row = threadIdx.x / 16, column = threadIdx.x % 16;

  Sum sums[EACH][EACH] = {};
  ROLLED for (Index first = 0; first + 1 <= K; first += STEP) {
    UNROLL for (u32 done = 0; done < SIDE * STEP; done += THREADS * RUN) {
      u32 place = done + threadIdx.x * RUN, line = place / STEP, term = place % STEP;
      // Lines past the edge repeat the last, since their results are dropped.
      Pack<Sum, RUN> terms{}, weights{};
      if (first + term + 1 <= K) {
        terms = o.terms_of_a<RUN>(batch, minimum<Index>(top + line, M - 1), first + term);
        Run run = o.run_of_b(batch * N + minimum<Index>(edge + line, N - 1), first + term);
        UNROLL for (int e = 0; e < RUN; e++) weights[e] = run[e];
      }
      UNROLL for (int e = 0; e < RUN; e++) {
        left[term + e][line / QUAD][line % QUAD] = terms[e];
        right[term + e][line / QUAD][line % QUAD] = weights[e];
      }
    }
    __syncthreads();
    UNROLL for (int k = 0; k < STEP; k++) {
      Pack<Sum, QUAD> u[EACH / QUAD], v[EACH / QUAD];
      UNROLL for (int i = 0; i < EACH / QUAD; i++) u[i] = left[k][row + 16 * i], v[i] = right[k][column + 16 * i];
      UNROLL for (int i = 0; i < EACH; i++) {
        UNROLL for (int j = 0; j < EACH; j++) sums[i][j] += u[i / QUAD][i % QUAD] * v[j / QUAD][j % QUAD];
      }
    }
    __syncthreads();
  }

  UNROLL for (int i = 0; i < EACH; i++) {
    UNROLL for (int j = 0; j < EACH; j++) {
      Index m = top + row * QUAD + i / QUAD * BAND + i % QUAD, n = edge + column * QUAD + j / QUAD * BAND + j % QUAD;
      if (m < M && n < N) o.finish(batch, m, n, sums[i][j]);
    }
  }
}
