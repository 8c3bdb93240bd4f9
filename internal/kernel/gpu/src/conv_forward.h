// What the forward convolutions share.

#define PARAMETERS                                                                                           \
  const T *__restrict__ x, const T *__restrict__ w, const T *__restrict__ bias,                              \
      const T *__restrict__ residual, T *__restrict__ y
#define ARGUMENTS x, w, Output{bias, residual, y}

struct Output {
  const T *__restrict__ bias, *__restrict__ residual;
  T* __restrict__ y;

  static DEVICE Index filter(Index line) { return line; }

  // operator() completes and stores VEC outputs that are adjacent in memory.
  template <int VEC> DEVICE void operator()(Pack<f32, VEC> v, Index, Index channel, Index at) const {
    if constexpr (BIAS) {
      constexpr int DISTINCT = NHWC ? VEC : 1;
      Pack<f32, DISTINCT> b = widen(load<DISTINCT>(bias + channel));
      UNROLL for (int i = 0; i < VEC; i++) v[i] += b[i % DISTINCT];
    }
    if constexpr (RESIDUAL) {
      Pack<f32, VEC> r = widen(load<VEC>(residual + at));
      UNROLL for (int i = 0; i < VEC; i++) v[i] += r[i];
    }
    UNROLL for (int i = 0; i < VEC; i++) v[i] = Activation::apply(v[i]);
    store(y + at, narrow<T>(v));
  }
};
