// Copies half spectra, [batch, DEPTH, HEIGHT, LENGTH / 2 + 1], and scales them. The first column, and the last for an
// even LENGTH, should be its own conjugate when reversed. The copy keeps just the part of it that is.
KERNEL(THREADS) fft_spectrum(const T* __restrict__ x, const void*, T* __restrict__ copy) {
  constexpr Index WIDTH = LENGTH / 2 + 1;
  Index first = (block_index() * THREADS + threadIdx.x) * VEC;
  if (first >= COUNT) return;
  Pack<T, VEC> values = load<VEC>(x + first);
  UNROLL for (int j = 0; j < VEC; j++) {
    Index column = (first + j) % WIDTH, row = (first + j) / WIDTH;
    if (column == 0 || 2 * column == LENGTH) {
      Index h = row % HEIGHT, d = row / HEIGHT % DEPTH, signal = row / HEIGHT / DEPTH;
      Index opposite = (signal * DEPTH + (DEPTH - d) % DEPTH) * HEIGHT + (HEIGHT - h) % HEIGHT;
      values[j] = opposite == row ? T{values[j].re, 0} : (values[j] + conjugate(x[opposite * WIDTH + column])) * Part(0.5);
    }
    values[j] = values[j] * Part(SCALE);
  }
  store(copy + first, values);
}
