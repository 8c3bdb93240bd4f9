// Each thread writes the values of one run of B.
KERNEL(THREADS) quantized_decode(PARAMETERS, T* __restrict__ values) {
  Index i = (block_index() * THREADS + threadIdx.x) * RUN;
  if (i >= Index(BATCH) * N * K) return;
  Run run = OPERANDS.run_of_b(i / K, i % K);
  Pack<Sum, RUN> weights;
  UNROLL for (int e = 0; e < RUN; e++) weights[e] = run[e];
  store(values + i, narrow<T>(weights));
}
