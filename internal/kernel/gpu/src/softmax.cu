// A team normalises one row of [outer, COUNT, INNER] along the middle axis. Each lane takes EACH packs, which stay in
// registers if CACHED, and are otherwise read three times.

using Row = Team<THREADS, LANES, STRIDE>;

KERNEL(THREADS) softmax(const T* x, T* y) {
  Index row = Row::job(), start = row / INNER * COUNT * INNER + row % INNER;
  auto along = [&](Index i) { return (i * LANES + Row::lane()) * VEC; };
  auto inside = [&](Index i) { return row < ROWS && along(i) < COUNT; };
  auto read = [&](Index i) {
    return inside(i) ? load<VEC>(x + (start + along(i) * INNER)) : splat<VEC>(narrow<T>(-infinity()));
  };

  [[maybe_unused]] constexpr int UNROLLED = CACHED ? EACH : 4;
  Pack<f32, VEC> cache[CACHED ? EACH : 1];
  if constexpr (CACHED) {
    Pack<T, VEC> packs[CACHED ? EACH : 1];
    UNROLL for (int i = 0; i < EACH; i++) packs[i] = read(i);
    UNROLL for (int i = 0; i < EACH; i++) cache[i] = widen(packs[i]);
  }

  f32 top = -infinity();
#pragma unroll UNROLLED
  for (Index i = 0; i < EACH; i++) {
    Pack<f32, VEC> v = CACHED ? cache[i] : widen(read(i));
    UNROLL for (int j = 0; j < VEC; j++) top = maximum(top, v[j]);
  }
  top = Row::largest(top);

  f32 sum = 0;
#pragma unroll UNROLLED
  for (Index i = 0; i < EACH; i++) {
    Pack<f32, VEC> v = CACHED ? cache[i] : widen(read(i));
    UNROLL for (int j = 0; j < VEC; j++) {
      f32 power = expf(v[j] - top);
      sum += power;
      if constexpr (CACHED && !LOG) cache[i][j] = power;
    }
  }
  sum = Row::sum(sum);

  f32 norm = LOG ? logf(sum) : 1 / sum;
#pragma unroll UNROLLED
  for (Index i = 0; i < EACH; i++) {
    Pack<f32, VEC> v = CACHED ? cache[i] : widen(read(i));
    UNROLL for (int j = 0; j < VEC; j++) v[j] = LOG ? v[j] - top - norm : (CACHED ? v[j] : expf(v[j] - top)) * norm;
    if (inside(i)) store(y + (start + along(i) * INNER), narrow<T>(v));
  }
}
