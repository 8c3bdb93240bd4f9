DEVICE f32 scale_of(const P* scale, Index channel) { return SCALE ? widen(scale[channel]) : 1; }

// Standard holds the statistics of a slice's channels.
struct Standard {
  Pack<f32, N> mean, inverse;

  DEVICE Standard(Slice slice, const f32* means, const f32* inverses) {
    UNROLL for (int j = 0; j < N; j++) mean[j] = means[slice.row(j)], inverse[j] = inverses[slice.row(j)];
  }

  DEVICE f32 of(Values x, int j) const { return (x[j] - mean[j % N]) * inverse[j % N]; }
};

KERNEL(COLUMN_THREADS) slice_sums(OPERANDS) {
  Slice slice;
  Standard standard(slice, means, inverses);
  Pack<f32, N> products = {}, sums = {};
  slice.each<2>(dy, x, [&](Index, Values g, Values v) {
    UNROLL for (int j = 0; j < VEC; j++) products[j % N] += g[j] * standard.of(v, j), sums[j % N] += g[j];
  });
  slice.post(products, sums, partials);
}

KERNEL(THREADS) combine(OPERANDS) {
  Index row = Row::job();
  Pair group = averages(row, partials, [&](Index channel) { return scale_of(scale, channel); });
  if (row < ROWS && Row::lane() == 0) group_pairs(partials)[row] = group;
}

KERNEL(COLUMN_THREADS) slice_apply(OPERANDS) {
  Slice slice;
  Standard standard(slice, means, inverses);
  Pack<f32, N> factor, slope, shift;
  UNROLL for (int j = 0; j < N; j++) {
    Pair group = group_pairs(partials)[slice.row(j)];
    factor[j] = scale_of(scale, slice.channel + j), slope[j] = group.first, shift[j] = group.second;
  }
  slice.each<2>(dy, x, [&](Index at, Values g, Values v) {
    UNROLL for (int j = 0; j < VEC; j++) {
      g[j] = (g[j] * factor[j % N] - shift[j % N] - standard.of(v, j) * slope[j % N]) * standard.inverse[j % N];
    }
    store(dx + at, narrow<T>(g));
  });
}
