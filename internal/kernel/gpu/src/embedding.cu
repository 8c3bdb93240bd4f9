// The table has ROWS rows of WIDTH, and there are COUNT indices.

DEVICE Index thread_index() { return block_index() * THREADS + threadIdx.x; }

DEVICE bool in_table(i64 row) { return u64(row) < u64(ROWS); }

constexpr Index PACKS = WIDTH / VEC;

using Values = Pack<f32, VEC>;

template <class U> DEVICE void add_row(Values& sum, const U* rows, Index row, Index column) {
  Values v = widen(load<VEC>(rows + (row * WIDTH + column)));
  UNROLL for (int j = 0; j < VEC; j++) sum[j] += v[j];
}

KERNEL(THREADS) look_up(const T* table, const Key* indices, T* y) {
  Index i = thread_index() / PACKS, column = thread_index() % PACKS * VEC;
  if (i >= COUNT) return;
  Key row = indices[i];
  store(y + (i * WIDTH + column), in_table(row) ? load<VEC>(table + (Index(row) * WIDTH + column)) : Pack<T, VEC>{});
}

// In scan, each row of the table looks through all the indices.
KERNEL(THREADS) scan(const T* __restrict__ dy, const Key* __restrict__ indices, T* dtable) {
  Index row = thread_index() / PACKS, column = thread_index() % PACKS * VEC;
  if (row >= ROWS) return;
  Values sum = {};
  for (Index i = 0; i < COUNT; i++) {
    if (indices[i] == i64(row)) add_row(sum, dy, i, column);
  }
  store(dtable + (row * WIDTH + column), narrow<T>(sum));
}
