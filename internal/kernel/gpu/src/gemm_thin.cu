// Each result is the sum of a team's shares of its terms.
KERNEL(THREADS) gemm_thin(PARAMETERS) {
  using Workers = Team<THREADS, LANES, STRIDE>;
  Index job = Workers::job(), batch = job / N / M, m = job / N % M, n = job % N;
  Number sum{};
  if (batch < BATCH) {
    Offsets start = offsets(batch);
    _Pragma("unroll 4") for (Index k = Workers::lane(); k + 1 <= K; k += LANES) {
      sum = sum + element_of_a(a + start.a, m, k) * element_of_b(b + start.b, k, n);
    }
  }
  sum = combine<THREADS, LANES, STRIDE>(sum, [](Number x, Number y) { return x + y; });
  if (batch < BATCH && Workers::lane() == 0) OUTPUT(batch, m, n, splat<1>(sum));
}
