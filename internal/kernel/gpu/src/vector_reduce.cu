// A reduction is a state, of which all zeros stands for no elements. It has
//   of(x, y, index) for one element, a + b for two states, and result().

DEVICE f32 absolute(f32 x) { return fabsf(x); }
DEVICE f64 absolute(f64 x) { return fabs(x); }
DEVICE f32 root(f32 x) { return sqrtf(x); }
DEVICE f64 root(f64 x) { return sqrt(x); }
DEVICE Part magnitude(Number x) { return absolute(real_part(x)) + absolute(imaginary_part(x)); }

template <class V> struct Sum {
  V sum;

  static DEVICE Sum of(Number x, [[maybe_unused]] Number y, Index) {
    if constexpr (DOT) {
      return {number<V>(real_part(conjugate_if<CONJUGATE>(x) * y), imaginary_part(conjugate_if<CONJUGATE>(x) * y))};
    } else {
      return {number<V>(magnitude(x), 0)};
    }
  }
  DEVICE Sum operator+(Sum b) const { return {sum + b.sum}; }
  DEVICE V result() const { return sum; }
};

// Norm is Blue's: the parts whose squares might underflow or overflow are scaled by a power of two and summed apart.
struct Norm {
  static constexpr bool SINGLE = is_same<Part, f32>;
  static constexpr Part SMALL = Part(SINGLE ? 0x1p-63 : 0x1p-511), GROW = Part(SINGLE ? 0x1p86 : 0x1p563);
  static constexpr Part LARGE = Part(SINGLE ? 0x1p44 : 0x1p486), SHRINK = Part(SINGLE ? 0x1p-76 : 0x1p-538);
  Part small, middle, large;

  static DEVICE Norm square(Part x) {
    Part size = absolute(x), grown = x * GROW, shrunk = x * SHRINK;
    if (size < SMALL) return {grown * grown, 0, 0};
    if (size > LARGE) return {0, 0, shrunk * shrunk};
    return {0, x * x, 0};
  }
  static DEVICE Norm of(Number x, Number, Index) {
    return is_complex<Number> ? square(real_part(x)) + square(imaginary_part(x)) : square(real_part(x));
  }
  DEVICE Norm operator+(Norm b) const { return {small + b.small, middle + b.middle, large + b.large}; }
  DEVICE Part result() const {
    if (large > 0) return root(large + middle * SHRINK * SHRINK) / SHRINK;
    return middle == 0 ? root(small) / GROW : root(middle + small / GROW / GROW);
  }
};

struct Largest {
  Part size;
  Index count;  // of the elements up to and including the winner

  static DEVICE Largest of(Number x, Number, Index i) { return {magnitude(x), i + 1}; }
  DEVICE Largest operator+(Largest b) const {
    bool nan = size != size, other_nan = b.size != b.size;
    // Taking 1 away puts an empty state after every index.
    bool loses = nan != other_nan ? other_nan : nan || size == b.size ? b.count - 1 < count - 1 : b.size > size;
    return {loses ? b.size : size, loses ? b.count : count};
  }
  DEVICE i64 result() const { return i64(count) - 1; }
};

template <class R> DEVICE auto empty_state() {
  if constexpr (SEARCH) {
    return Largest{};
  } else if constexpr (NORM) {
    return Norm{};
  } else {
    return Sum<Wide<R>>{};
  }
}

using State = decltype(empty_state<Result>());

DEVICE State of_block(State mine) {
  return combine<THREADS, THREADS, 1>(mine, [](State a, State b) { return a + b; });
}

// The zeros that follow a short pack change no result: they add nothing, and lose every tie.
KERNEL(THREADS) reduce(const T* __restrict__ x, const T* __restrict__ y, Result* result, State* states) {
  State state{};
  _Pragma("unroll 4") for (Index i = (block_index() * THREADS + threadIdx.x) * VEC; i + 1 <= N; i += BLOCKS * THREADS * VEC) {
    Pack<Number, VEC> u = read_pack<INC_X>(x, i), v{};
    if constexpr (DOT) v = read_pack<INC_Y>(y, i);
    UNROLL for (int j = 0; j < VEC; j++) state = state + State::of(u[j], v[j], i + j);
  }
  state = of_block(state);
  if (threadIdx.x > 0) return;
  if constexpr (BLOCKS > 1) {
    states[blockIdx.x] = state;
  } else {
    *result = narrow<Result>(state.result());
  }
}

KERNEL(THREADS) reduce_blocks(const T*, const T*, Result* result, const State* states) {
  State state{};
  for (u32 i = threadIdx.x; i < BLOCKS; i += THREADS) state = state + states[i];
  state = of_block(state);
  if (threadIdx.x == 0) *result = narrow<Result>(state.result());
}
