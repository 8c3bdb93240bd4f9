// A bias gradient. A column is a pack of channels if those are adjacent, and otherwise one channel, whose rows are packs.

#define PARAMETERS const T *__restrict__ dy, T *__restrict__ out

DEVICE void add_row(f32 (&sums)[WIDTH], Index column, Index row, const T* dy) {
  constexpr Index RUN = INNER == 1 ? 1 : INNER / VEC;
  Pack<f32, VEC> g = widen(load<VEC>(dy + ((row / RUN * COLUMNS + column) * RUN + row % RUN) * VEC));
  UNROLL for (int j = 0; j < VEC; j++) sums[j % WIDTH] += g[j];
}

COLUMN_KERNELS(bias_grad, dy)
