// A team takes one row of COUNT elements. A row is runs of RUN adjacent elements, and INNER rows interleave their runs.
// Each lane takes EACH packs of VEC elements.

using Row = Team<THREADS, LANES, STRIDE>;
using Values = Pack<f32, VEC>;

// Share is where a lane's packs lie in a row, which may be past the last.
struct Share {
  Index row;

  static DEVICE Index column(Index i) { return (i * LANES + Row::lane()) * VEC; }

  DEVICE bool has(Index i) const { return row < ROWS && (EACH * LANES * VEC == COUNT || column(i) < COUNT); }

  DEVICE Index element(Index column) const {
    if (INNER == 1) return row * COUNT + column;
    return row / INNER * COUNT * INNER + row % INNER * RUN + column / RUN * RUN * INNER + column % RUN;
  }

  DEVICE Index offset(Index i) const { return element(column(i)); }

  DEVICE bool leads() const { return row < ROWS && Row::lane() == 0; }

  template <class E> DEVICE Pack<E, VEC> read(const E* x, Index i) const {
    return has(i) ? load<VEC>(x + offset(i)) : Pack<E, VEC>{};
  }

  template <class E> DEVICE void write(E* y, Index i, Values v) const {
    if (has(i)) store(y + offset(i), narrow<E>(v));
  }
};

template <class Visit> DEVICE void each_pack(Visit visit) {
  [[maybe_unused]] constexpr int UNROLLED = CACHED ? EACH : 4;
#pragma unroll UNROLLED
  for (Index i = 0; i < EACH; i++) visit(i);
}

// StripOf is a lane's share of an operand, padded with zeros. If CACHED it is read once, and otherwise at every use.
template <class E> struct StripOf {
  const E* x;
  Share share;
  Pack<E, VEC> packs[CACHED ? EACH : 1];

  DEVICE StripOf(const E* x, Share share) : x(x), share(share), packs{} {
    if constexpr (CACHED) {
      UNROLL for (int i = 0; i < EACH; i++) packs[i] = share.read(x, i);
    }
  }

  DEVICE Values operator[](Index i) const { return widen(CACHED ? packs[i] : share.read(x, i)); }
};

using Strip = StripOf<T>;
