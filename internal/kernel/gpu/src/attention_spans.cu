// Go gives it T, THREADS, and the ROWS of KEYS that a mask has, which LANES threads each read VEC at a time, twice.
// PREFIXES, HIDDEN_BELOW and ABSORBING are as package joined has them.

template <class E, class Op> DEVICE E across_lanes(E x, Op op) {
  UNROLL for (int mask = 1; mask < LANES; mask *= 2) x = op(x, shuffle_xor(x, mask));
  return x;
}

using Row = Team<THREADS, LANES, 1>;

template <class Visit> DEVICE void each_entry(const T* row, i32 keys, Visit visit) {
  _Pragma("unroll 4") for (i32 key = Row::lane() * VEC; key < keys; key += LANES * VEC) {
    Pack<f32, VEC> entries = widen(load<VEC>(row + key));
    UNROLL for (int e = 0; e < VEC; e++) visit(key + e, entries[e]);
  }
}

KERNEL(THREADS) summarise(const T* mask, i32* spans) {
  let_next_kernel_start();
  wait_for_previous_kernel();
  const T* row = mask + minimum<Index>(Row::job(), ROWS - 1) * KEYS;
  i32 keys = KEYS;

  f32 top = -infinity();
  each_entry(row, keys, [&](i32, f32 x) { top = maximum(top, x); });
  top = across_lanes(top, [](f32 a, f32 b) { return maximum(a, b); });

  auto hidden = [&](f32 x) { return top - x >= f32(HIDDEN_BELOW); };
  i32 first = keys, end = 0, level = 0;
  each_entry(row, keys, [&](i32 key, f32 x) {
    if (PREFIXES ? x > -infinity() : !hidden(x)) first = minimum(first, key);
    if (!hidden(x)) end = key + 1;
    level += x == top;
  });
  first = across_lanes(first, [](i32 a, i32 b) { return minimum(a, b); });
  end = across_lanes(end, [](i32 a, i32 b) { return maximum(a, b); });
  level = across_lanes(level, [](i32 a, i32 b) { return a + b; });

  bool uneven = level != end - first || fabsf(top) >= f32(ABSORBING);
  Pack<i32, 4> span{{first, keys - end, uneven, i32(__float_as_uint(top == 0 ? 0 : top))}};
  if (!(top < infinity())) span = {{0, 0, 1, 0}};
  if (top == -infinity()) span = {{keys, 0, 0, 0}};
  if (Row::lane() == 0 && Row::job() < ROWS) store(spans + Row::job() * 4, span);
}
