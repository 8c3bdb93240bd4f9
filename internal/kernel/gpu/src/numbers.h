// Arithmetic that reads alike for real and complex numbers.

template <class V> constexpr bool is_complex = is_same<V, c64> || is_same<V, c128>;

// A complex product has the four terms of the schoolbook, with no rescue of infinities, as in the vendors' libraries.
#define COMPLEX_ARITHMETIC(C, R)                                                                     \
  DEVICE C operator+(C a, C b) { return {a.re + b.re, a.im + b.im}; }                                \
  DEVICE C operator-(C a, C b) { return {a.re - b.re, a.im - b.im}; }                                \
  DEVICE C operator*(C a, C b) { return {a.re * b.re - a.im * b.im, a.re * b.im + a.im * b.re}; }    \
  DEVICE C operator*(C a, R b) { return {a.re * b, a.im * b}; }                                      \
  DEVICE C conjugate(C a) { return {a.re, -a.im}; }                                                  \
  DEVICE R conjugate(R a) { return a; }                                                              \
  DEVICE R real_part(C a) { return a.re; }                                                           \
  DEVICE R real_part(R a) { return a; }                                                              \
  DEVICE R imaginary_part(C a) { return a.im; }                                                      \
  DEVICE R imaginary_part(R) { return 0; }

COMPLEX_ARITHMETIC(c64, f32)
COMPLEX_ARITHMETIC(c128, f64)

// Number is the type in which the elements compute, and Part is that of its real part.
using Number = Wide<T>;
using Part = decltype(real_part(Number()));

// number drops the imaginary part if V has none.
template <class V = Number> DEVICE V number(Part re, [[maybe_unused]] Part im) {
  if constexpr (is_complex<V>) {
    return {re, im};
  } else {
    return re;
  }
}

template <bool CONJUGATE, class V> DEVICE V conjugate_if(V x) { return CONJUGATE ? conjugate(x) : x; }

DEVICE bool is_zero(Number x) { return real_part(x) == 0 && imaginary_part(x) == 0; }

// scaled is a product in which a factor of 0 hides NaN, and one of 1 leaves an infinite complex number as it is.
DEVICE Number scaled(Number factor, Number x) {
  return is_zero(factor) ? Number{} : imaginary_part(factor) == 0 ? x * real_part(factor) : factor * x;
}

// combine is Team's reduction for any type, in a fixed order. The whole block must call it, and every lane gets the result.
template <int THREADS, int LANES, int STRIDE, class V, class Op> DEVICE V combine(V x, [[maybe_unused]] Op op) {
  if constexpr (LANES > 1) {
    __shared__ V posted[THREADS];
    u32 lane = Team<THREADS, LANES, STRIDE>::lane();
    posted[threadIdx.x] = x;
    __syncthreads();
    UNROLL for (u32 half = LANES / 2; half > 0; half /= 2) {
      if (lane < half) posted[threadIdx.x] = x = op(x, posted[threadIdx.x + half * STRIDE]);
      __syncthreads();
    }
    x = posted[threadIdx.x - lane * STRIDE];
    __syncthreads();
  }
  return x;
}
