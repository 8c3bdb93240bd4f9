// Walks POINTS points in order. If PACKED, they make whole packs that are linear in every view, and a thread takes
// REPEATS packs. Otherwise it takes as many points.

struct Run {
  Index i;

  template <int N, class View> DEVICE auto read(View v) const {
    Index first = View::offset(i), step = Index(SIZES[View::PLACE + AXIS_STRIDE]);
    Pack<typename View::Type, N> x;
    if constexpr (is_same<decltype(v.p), typename View::Type*>) {
      if (SIZES[View::PLACE + IS_WHOLE]) return load<N>(v.p + first);
    }
    UNROLL for (int k = 0; k < N; k++) x[k] = v.p[Index(first + k * step)];
    return x;
  }

  template <int N, class View> DEVICE void write(View v, Pack<typename View::Type, N> x) const {
    Index first = View::offset(i), step = Index(SIZES[View::PLACE + AXIS_STRIDE]);
    if (SIZES[View::PLACE + IS_WHOLE]) return store(v.p + first, x);
    UNROLL for (int k = 0; k < N; k++) v.p[Index(first + k * step)] = x[k];
  }
};

DEVICE void walk(const Operands& o) {
  _Pragma("unroll 1") for (int r = 0; r < REPEATS; r++) {
    Index i = (Index(blockIdx.x) * REPEATS + r) * THREADS + threadIdx.x;
    if (PACK > 1 && PACKED) {
      if (i < POINTS / PACK) commit(o, Run{i * PACK}, compute<PACK>(o, Run{i * PACK}));
    } else if (i < POINTS) {
      commit(o, Point{i}, compute<1>(o, Point{i}));
    }
  }
}
