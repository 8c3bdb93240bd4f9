// A filter gradient whose filters are short enough for registers. A column is VEC filters, and a row an output pixel.
// VEC is 1 unless each group has one channel and one filter.

#define PARAMETERS const T *__restrict__ dy, const T *__restrict__ x, T *__restrict__ out

DEVICE void add_row(f32 (&sums)[WIDTH], Index column, Index row, const T* dy, const T* x) {
  constexpr int K = WIDTH / VEC;
  Index filter = column * VEC, image = row / OUT_PIXELS, pixel = row % OUT_PIXELS;
  Pack<f32, VEC> g = widen(load<VEC>(dy + element(OUT_CHANNELS, OUT_PIXELS, image, filter, pixel)));
  Point corner = Point::corner(pixel);
  Pack<T, VEC> inputs[K];
  UNROLL for (int k = 0; k < K; k++) inputs[k] = gather<VEC>(x, image, filter / GROUP_OUT * GROUP_IN, corner, k).read();
  UNROLL for (int k = 0; k < K; k++) {
    UNROLL for (int j = 0; j < VEC; j++) sums[j * K + k] += g[j] * widen(inputs[k][j]);
  }
}

COLUMN_KERNELS(conv_filter_direct, dy, x)
