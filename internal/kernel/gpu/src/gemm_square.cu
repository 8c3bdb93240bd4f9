// A block of 16 by 16 threads computes SIDE by SIDE results, 16 terms at a time. With UPPER or LOWER, it keeps to
// that triangle.
KERNEL(256) gemm_square(PARAMETERS) {
  constexpr int STEP = 16, EACH = SIDE / STEP;
  constexpr Index DOWN = (Index(M) + SIDE - 1) / SIDE, ACROSS = (Index(N) + SIDE - 1) / SIDE;
  Index block = block_index(), batch = block / (DOWN * ACROSS), top = block / ACROSS % DOWN * SIDE, edge = block % ACROSS * SIDE;
  if (batch >= BATCH || (UPPER && top > edge) || (LOWER && top < edge)) return;
  u32 x = threadIdx.x % STEP, y = threadIdx.x / STEP;
  Offsets start = offsets(batch);

  __shared__ Number left[STEP][SIDE + 1], right[STEP][SIDE + 1];
  Number sums[EACH][EACH] = {};
  for (Index first = 0; first + 1 <= K; first += STEP) {
    UNROLL for (int i = 0; i < SIDE; i += STEP) {
      // Adjacent threads read adjacent elements.
      u32 m = i + (TRANSPOSE_A ? x : y), k = TRANSPOSE_A ? y : x;
      left[k][m] = top + m < M && first + k + 1 <= K ? element_of_a(a + start.a, top + m, first + k) : Number{};
      u32 n = i + (TRANSPOSE_B ? y : x), l = TRANSPOSE_B ? x : y;
      right[l][n] = edge + n < N && first + l + 1 <= K ? element_of_b(b + start.b, first + l, edge + n) : Number{};
    }
    __syncthreads();
    // Unrolled in full, double-precision complex products spill registers on AMD.
    _Pragma("unroll 2") for (int k = 0; k < STEP; k++) {
      UNROLL for (int i = 0; i < EACH; i++) {
        UNROLL for (int j = 0; j < EACH; j++) sums[i][j] = sums[i][j] + left[k][y + i * STEP] * right[k][x + j * STEP];
      }
    }
    __syncthreads();
  }

  UNROLL for (int i = 0; i < EACH; i++) {
    UNROLL for (int j = 0; j < EACH; j++) {
      Index m = top + y + i * STEP, n = edge + x + j * STEP;
      if (m < M && n < N && !(UPPER && m > n) && !(LOWER && m < n)) OUTPUT(batch, m, n, splat<1>(sums[i][j]));
    }
  }
}
