// Scales Y's COUNT real numbers, in place.
KERNEL(THREADS) fft_scale(const T*, T* y) {
  Index i = (block_index() * THREADS + threadIdx.x) * VEC;
  if (i >= COUNT) return;
  Pack<T, VEC> values = load<VEC>(y + i);
  UNROLL for (int j = 0; j < VEC; j++) values[j] *= T(SCALE);
  store(y + i, values);
}
