#define OPERANDS \
  const T *x, const P *scale, const P *offset, T *y, f32 *means, f32 *inverses, void *, void * EPILOGUE_PARAMETERS, f32 *partials

// The sums are about a value near the mean, since squares about 0 would lose the variance beside a large one.
// The median of three of the group's values is near even if one of them is not.
DEVICE f32 pivot(const T* x, Index row) {
  const T* group = x + (row / GROUPS * POSITIONS * CHANNELS + row % GROUPS * WIDTH * REPEAT);
  auto at = [&](Index position, Index channel) { return widen(group[REPEAT > 1 ? channel * REPEAT + position : position * CHANNELS + channel]); };
  f32 a = at(POSITIONS / 7, 0), b = at(POSITIONS / 7 * 3, WIDTH / 2), c = at(POSITIONS - 1, WIDTH - 1);
  f32 median = maximum(minimum(a, b), minimum(maximum(a, b), c));
  return fabsf(median) < infinity() ? median : 0;
}

// The sums start at the end, which is the likeliest part to be in the cache, and so leave the start there for slice_apply.
KERNEL(COLUMN_THREADS) slice_sums(OPERANDS) {
  let_next_kernel_start();
  wait_for_previous_kernel();
  Slice slice(true);
  Pack<f32, N> pivots, sums = {}, squares = {};
  UNROLL for (int j = 0; j < N; j++) pivots[j] = pivot(x, slice.row(j));
  slice.each<1>(x, x, [&](Index, Values v, Values) {
    UNROLL for (int j = 0; j < VEC; j++) {
      f32 distance = v[j] - pivots[j % N];
      sums[j % N] += distance, squares[j % N] += distance * distance;
    }
  });
  slice.post(sums, squares, partials);
}

KERNEL(THREADS) combine(OPERANDS) {
  let_next_kernel_start();
  wait_for_previous_kernel();
  Index row = Row::job();
  auto [shift, square] = averages(row, partials, [](Index) { return 1.0f; });
  if (row >= ROWS || Row::lane() != 0) return;
  f32 mean = pivot(x, row) + shift, inverse = rsqrtf(maximum(square - shift * shift, 0.0f) + EPSILON);
  group_pairs(partials)[row] = {mean, inverse};
  if constexpr (STATISTICS) means[row] = mean, inverses[row] = inverse;
}

KERNEL(COLUMN_THREADS) slice_apply(OPERANDS) {
  let_next_kernel_start();
  wait_for_previous_kernel();
  Slice slice;
  Pack<f32, N> mean, factor, addend;
  UNROLL for (int j = 0; j < N; j++) {
    Pair group = group_pairs(partials)[slice.row(j)];
    mean[j] = group.first, factor[j] = group.second * (SCALE ? widen(scale[slice.channel + j]) : 1);
    addend[j] = OFFSET ? widen(offset[slice.channel + j]) : 0;
  }
  slice.each<1>(x, x, [&](Index at, Values v, Values) {
    UNROLL for (int j = 0; j < VEC; j++) v[j] = (v[j] - mean[j % N]) * factor[j % N] + addend[j % N];
    store(y + at, narrow<T>(Epilogue::apply(v, v, EPILOGUE.read<VEC>(at / CHANNELS, slice.channel))));
  });
}
