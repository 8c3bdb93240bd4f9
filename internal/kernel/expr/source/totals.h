// The states of reductions. Each has an identity, a commutative operator+ that merges two, a result, and the total of a pack.

template <class T> DEVICE T highest() {
  if constexpr (is_float<T>) return infinity();
  else return T(~0ull >> (64 - 8 * sizeof(T) + is_signed<T>));
}

template <class T> DEVICE T lowest() {
  if constexpr (is_float<T>) return -infinity();
  else return T(~u64(highest<T>()));
}

// exchange is shuffle_xor for numbers of any size.
template <class T> DEVICE T exchange(T x, int mask) { return T(shuffle_xor(+x, mask)); }

#define TOTAL(Name, start, merged)                                                    \
  template <class T> struct Name {                                                    \
    T x;                                                                              \
    static DEVICE Name identity() { return {start}; }                                 \
    DEVICE Name operator+(Name other) const { return {merged(x, other.x)}; }          \
    DEVICE Name exchanged(int mask) const { return {exchange(x, mask)}; }             \
    DEVICE T result() const { return x; }                                             \
    template <int N> static DEVICE Name of(Pack<T, N> all) {                          \
      UNROLL for (int k = N - 1; k > 0; k--) all[k / 2] = merged(all[k / 2], all[k]); \
      return {all[0]};                                                                \
    }                                                                                 \
  }

template <class T> DEVICE T wrapping_sum(T a, T b) {
  if constexpr (is_float<T>) return a + b;
  else return T(u64(a) + u64(b));
}

template <class T> DEVICE T wrapping_product(T a, T b) {
  if constexpr (is_float<T>) return a * b;
  else return T(u64(a) * u64(b));
}

TOTAL(ReduceSum, T(0), wrapping_sum);
TOTAL(ReduceProd, T(1), wrapping_product);
TOTAL(ReduceMax, lowest<T>(), maximum);
TOTAL(ReduceMin, highest<T>(), minimum);

template <bool LARGEST, class T, class Position> struct Extreme {
  T x;
  Position at;

  static DEVICE Extreme identity() { return {LARGEST ? lowest<T>() : highest<T>(), highest<Position>()}; }

  DEVICE Extreme operator+(Extreme other) const {
#ifdef __GFX9__
    // Each comparison takes two scalar registers, which run out if the scheduler interleaves the merges.
    __builtin_amdgcn_sched_barrier(0);
#endif
    bool nan = x != x, beats = (LARGEST ? x > other.x : x < other.x) | (nan & (other.x == other.x));
    bool stays = beats | ((nan | (x == other.x)) & (at < other.at));
    return {stays ? x : other.x, stays ? at : other.at};
  }

  DEVICE Extreme exchanged(int mask) const { return {exchange(x, mask), exchange(at, mask)}; }
  DEVICE Position result() const { return at; }

  // Finding the value first takes half the instructions that merging would.
  template <int N> static DEVICE Extreme of(const Pack<T, N>& all, const Pack<Position, N>& places) {
    Extreme best{LARGEST ? ReduceMax<T>::of(all).x : ReduceMin<T>::of(all).x, highest<Position>()};
    UNROLL for (int k = 0; k < N; k++) {
      best.at = (all[k] == best.x) | (all[k] != all[k]) ? minimum(best.at, places[k]) : best.at;
    }
    return best;
  }
};

template <class T, class Position> using ArgMax = Extreme<true, T, Position>;
template <class T, class Position> using ArgMin = Extreme<false, T, Position>;

// terms makes the totals of N points that lie in W rows: one point in each, or all in one.
template <class Total, int W, int N, class... T> DEVICE Pack<Total, W> terms(const Pack<T, N>&... x) {
  Pack<Total, W> totals;
  UNROLL for (int k = 0; k < W; k++) totals[k] = W == 1 ? Total::of(x...) : Total{x[k]...};
  return totals;
}

// absorb has no branch, since the compiler would move the loads of more into it, where they could not overlap.
template <class Total, int W> DEVICE void absorb(Pack<Total, W>& totals, const Pack<Total, W>& more, bool counts) {
  UNROLL for (int k = 0; k < W; k++) totals[k] = totals[k] + Total(counts ? Total(more[k]) : Total::identity());
}
