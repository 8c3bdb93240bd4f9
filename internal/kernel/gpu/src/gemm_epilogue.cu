// The epilogue alone, over the sums that a vendor's library left in C.
KERNEL(THREADS) gemm_epilogue(PARAMETERS) {
  Index i = (block_index() * THREADS + threadIdx.x) * VEC, batch = i / N / M, n = i % N;
  if (batch >= BATCH) return;
  Index at = Output::place(batch, i / N % M, n);
  OUTPUT.finish(at, n, widen(load<VEC>(c + at)));
}
