// Access to a vector of N elements, VEC at a time from element i. VEC is 1 unless the elements are adjacent.

// The last pack may be short. It reads as if zeros followed.
template <Index INC> DEVICE Pack<Number, VEC> read_pack(const T* v, Index i) {
  if (N % VEC == 0 || i + VEC <= N) return widen(load<VEC>(v + i * INC));
  Pack<Number, VEC> values{};
  UNROLL for (int j = 0; j < N % VEC; j++) values[j] = widen(v[i + j]);
  return values;
}

template <Index INC> DEVICE void write_pack(T* v, Index i, Pack<Number, VEC> values) {
  if (N % VEC == 0 || i + VEC <= N) return store(v + i * INC, narrow<T>(values));
  UNROLL for (int j = 0; j < N % VEC; j++) v[i + j] = narrow<T>(values[j]);
}
