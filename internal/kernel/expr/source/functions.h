// The operations that are too long for their row of the table. Each mirrors its Go version.

template <class T> constexpr bool is_float = is_same<T, f32> || is_same<T, f64>;
template <class T> constexpr bool is_signed = T(-1) < T(1);

template <class T> DEVICE bool op_negative(T x) {
  if constexpr (is_signed<T>) return x < 0;
  else return false;
}

template <class T> DEVICE T op_abs(T x) { return op_negative(x) ? T(-u64(x)) : x; }
DEVICE f32 op_abs(f32 x) { return fabsf(x); }
DEVICE f64 op_abs(f64 x) { return fabs(x); }

// The least integer over -1 overflows, which C++ leaves undefined.
template <class T> DEVICE T op_div(T x, T y) {
  if constexpr (is_float<T>) return x / y;
  else return y == 0 ? T(0) : is_signed<T> && y == T(-1) ? T(-u64(x)) : T(x / y);
}

template <class T> DEVICE T op_rem(T x, T y) { return y == 0 || (is_signed<T> && y == T(-1)) ? T(0) : T(x % y); }
DEVICE f32 op_rem(f32 x, f32 y) { return fmodf(x, y); }
DEVICE f64 op_rem(f64 x, f64 y) { return fmod(x, y); }

template <class T> DEVICE T op_mod(T x, T y) {
  T r = op_rem(x, y);
  return r != 0 && op_negative(r) != op_negative(y) ? T(r + y) : r;
}

template <class T> DEVICE T op_pow(T x, T y) {
  if (op_negative(y)) {
    if (x != 1 && x != T(-1)) return 0;
    y &= 1;
  }
  u64 result = 1;
  for (u64 base = u64(x); y != 0; base *= base, y >>= 1) {
    if (y & 1) result *= base;
  }
  return T(result);
}
DEVICE f32 op_pow(f32 x, f32 y) { return powf(x, y); }
DEVICE f64 op_pow(f64 x, f64 y) { return pow(x, y); }

template <class T> DEVICE T op_clamp(T x, T low, T high) { return minimum(maximum(x, low), high); }

DEVICE f32 op_exp(f32 x) { return expf(x); }
DEVICE f64 op_exp(f64 x) { return exp(x); }

template <class T> DEVICE T op_gelu_slope(T x) {
  return normal_cdf(x) + x * op_exp(T(-0.5) * x * x) * T(0.39894228040143268);
}

constexpr f64 GELU_LINEAR = 1.5957691216057307, GELU_CUBIC = 0.044715 * GELU_LINEAR;

template <class T> DEVICE T op_gelu_gate(T x) { return Sigmoid::apply(x * (T(GELU_LINEAR) + T(GELU_CUBIC) * x * x)); }

// s is the gate.
template <class T> DEVICE T op_gelu_tanh_slope(T x, T s) {
  return s == 0 || s == 1 ? s : s + x * s * (1 - s) * (T(GELU_LINEAR) + T(3 * GELU_CUBIC) * x * x);
}

template <class T> DEVICE T op_silu_slope(T x) {
  T s = Sigmoid::apply(x);
  return s * (1 + x * (1 - s));
}

template <class T> DEVICE T op_philox(T seed, T sequence, T counter) {
  u32 c0 = u32(counter), c1 = u32(counter >> 32), c2 = u32(sequence), c3 = u32(sequence >> 32);
  u32 key0 = u32(seed), key1 = u32(seed >> 32);
  UNROLL for (int round = 0; round < 10; round++) {
    u64 a = u64(0xd2511f53u) * c0, b = u64(0xcd9e8d57u) * c2;
    c0 = u32(b >> 32) ^ c1 ^ key0, c1 = u32(b), c2 = u32(a >> 32) ^ c3 ^ key1, c3 = u32(a);
    key0 += 0x9e3779b9u, key1 += 0xbb67ae85u;
  }
  return T(c1) << 32 | c0;
}

template <class To, class From> DEVICE Wide<To> op_cast(From x) {
  if constexpr (is_same<To, bool>) {
    return x != 0;
  } else if constexpr (is_float<Wide<To>>) {
    return widen(narrow<To>(Wide<To>(x)));
  } else if constexpr (is_float<From>) {
    constexpr To high = To(~0ull >> (64 - 8 * sizeof(To) + is_signed<To>)), low = To(~u64(high));
    return x != x ? To(0) : x <= From(low) ? low : x >= From(high) ? high : To(x);
  } else {
    return To(x);
  }
}
