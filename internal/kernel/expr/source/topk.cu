// Ranks the lines of [OUTER, LENGTH, INNER].

constexpr Key TOP_BIT = Key(1) << (8 * sizeof(Key) - 1);

// ordered returns a key that sorts as x does, with NaN last and the two zeros alike.
template <class W> DEVICE Key ordered(W x) {
  if constexpr (is_float<W>) {
    if (x != x) return Key(~0ull);
    union {
      W number;
      Key bits;
    } both{x == 0 ? W(0) : x};
    Key bits = both.bits;
    return bits & TOP_BIT ? ~bits : bits | TOP_BIT;
  } else {
    return is_signed<W> ? Key(x) ^ TOP_BIT : Key(x);
  }
}

struct Ranking {
  const T* x;
  T* values;
  i64* positions;

  static DEVICE Index element(Index line, Index length, Index i) { return (line / INNER * length + i) * INNER + line % INNER; }

  DEVICE Key key(Index line, u32 at) const {
    Key k = ordered(widen(x[element(line, LENGTH, at)]));
    return SMALLEST ? k : ~k;
  }

  DEVICE void emit(Index line, Index rank, Item item) const {
    values[element(line, KEEP, rank)] = x[element(line, LENGTH, item.at)];
    positions[element(line, KEEP, rank)] = item.at;
  }
};

KERNEL(THREADS) sort_lines([[maybe_unused]] const T* x, [[maybe_unused]] T* values, [[maybe_unused]] i64* positions) {
  if constexpr (IN_ONE_BLOCK) sort_block(Ranking{x, values, positions}, nullptr);
}

KERNEL(THREADS) sort_tiles([[maybe_unused]] const T* x, [[maybe_unused]] T* values, [[maybe_unused]] i64* positions,
                           [[maybe_unused]] u8* workspace, [[maybe_unused]] u64 to) {
  if constexpr (!IN_ONE_BLOCK) sort_block(Ranking{x, values, positions}, workspace + to);
}

KERNEL(THREADS) merge_runs(const T* x, T* values, i64* positions, u8* workspace, u64 from, u64 to, u64 runs, u64 width) {
  merge(Ranking{x, values, positions}, workspace + from, workspace + to, Index(runs), Index(width));
}
