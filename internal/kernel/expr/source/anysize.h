// Views whose sizes come with the launch. Each has a record in SIZES, from its PLACE on: whether its packs are whole,
// the size and stride of its indexed axis, its offset, and the size and stride of each axis, innermost first.
// The outermost has a size of 0.

enum { IS_WHOLE, INDEXED_SIZE, INDEXED_STRIDE, VIEW_OFFSET, AXIS_SIZE, AXIS_STRIDE };

DEVICE Index offset_at(int place, Index i) {
  Index at = Index(SIZES[place + VIEW_OFFSET]);
  for (; SIZES[place + AXIS_SIZE] != 0; place += 2) {
    Index size = Index(SIZES[place + AXIS_SIZE]);
    at += i % size * Index(SIZES[place + AXIS_STRIDE]);
    i /= size;
  }
  return at + i * Index(SIZES[place + AXIS_STRIDE]);
}

template <class View, class I, int N> DEVICE auto fetch_at(View v, Pack<Index, N> at, Pack<I, N> index) {
  Pack<typename View::Element, N> x{};
  u64 size = SIZES[View::PLACE + INDEXED_SIZE];
  Index stride = Index(SIZES[View::PLACE + INDEXED_STRIDE]);
  UNROLL for (int k = 0; k < N; k++) {
    if (u64(index[k]) < size) x[k] = v.table[Index(at[k] + Index(index[k]) * stride)];
  }
  return x;
}

template <class View, class I, int N> DEVICE void put_at(View v, Pack<Index, N> at, Pack<I, N> index, Pack<typename View::Element, N> x) {
  u64 size = SIZES[View::PLACE + INDEXED_SIZE];
  Index stride = Index(SIZES[View::PLACE + INDEXED_STRIDE]);
  UNROLL for (int k = 0; k < N; k++) {
    if (u64(index[k]) < size) v.table[Index(at[k] + Index(index[k]) * stride)] = x[k];
  }
}
