KERNEL(THREADS)
normalize(const T* x, const P* __restrict__ given_scale, const P* __restrict__ given_offset, Result* y, f32* means, f32* inverses,
          const Added* residual, T* sum EPILOGUE_PARAMETERS) {
  let_next_kernel_start();
  const P *scale = given_scale, *offset = given_offset;
  if constexpr (OVERLAPS) {
    scale = after_wait(scale, SCALE ? CHANNELS : 0), offset = after_wait(offset, OFFSET ? CHANNELS : 0);
    wait_for_previous_kernel();
  }
  Share share{Row::job()};
  Strip xs(x, share);
  StripOf<Added> residuals(residual, RESIDUAL ? share : Share{ROWS});
  auto input = [&](Index i) {
    Values v = xs[i];
    if constexpr (RESIDUAL) {
      Values addend = residuals[i];
      UNROLL for (int j = 0; j < VEC; j++) v[j] += addend[j];
    }
    return SUM ? widen(narrow<T>(v)) : v;
  };
  auto average = [&](f32 about, bool squared) {
    f32 total = 0;
    each_pack([&](Index i) {
      Values v = input(i);
      f32 part = 0;
      UNROLL for (int j = 0; j < VEC; j++) part += (v[j] - about) * (squared ? v[j] - about : 1);
      total += share.has(i) ? part : 0;
    });
    return Row::sum(total) * f32(1.0 / COUNT);
  };

  f32 mean = 0;
  if constexpr (CENTRED) {
    // Summing about one of the values keeps a large mean from swamping the rest, and makes that of equal values exact.
    f32 pivot = share.row < ROWS ? widen(x[share.element(0)]) + (RESIDUAL ? widen(residual[share.element(0)]) : 0) : 0;
    pivot = fabsf(pivot) < infinity() ? pivot : 0;
    mean = pivot + average(pivot, false);
  }
  f32 inverse = rsqrtf(average(mean, true) + EPSILON);
  if (share.row >= ROWS) return;
  if (STATISTICS && share.leads()) {
    if constexpr (CENTRED) means[share.row] = mean;
    inverses[share.row] = inverse;
  }

  each_pack([&](Index i) {
    Values v = input(i);
    Values factor = SCALE ? parameters(scale, share, i) : Values{}, addend = OFFSET ? parameters(offset, share, i) : Values{};
    if constexpr (SUM) share.write(sum, i, v);
    UNROLL for (int j = 0; j < VEC; j++) {
      v[j] = (v[j] - mean) * inverse;
      if constexpr (SCALE) v[j] *= factor[j];
      if constexpr (OFFSET) v[j] += addend[j];
    }
    if (share.has(i)) v = Epilogue::apply(v, v, EPILOGUE.read<VEC>(share.offset(i) / CHANNELS, share.offset(i) % CHANNELS));
    share.write(y, i, v);
  });
}
