// What the kernels for a batch of strided matrix products share.

#define PARAMETERS                                                                                        \
  const T *__restrict__ a, const T *__restrict__ b, T *__restrict__ c, const T *__restrict__ bias,        \
      const T *__restrict__ residual, Part alpha_re, Part alpha_im, Part beta_re, Part beta_im
#define OUTPUT Output{c, bias, residual, number(alpha_re, alpha_im), number(beta_re, beta_im)}

// Offsets are where the matrices of one product start.
struct Offsets {
  Index a, b, c;
};

template <int AXIS = sizeof(COUNTS) / sizeof(i64) - 1> DEVICE Offsets offsets([[maybe_unused]] Index batch) {
  if constexpr (AXIS == 0) {
    return {0, 0, 0};
  } else {
    constexpr Index COUNT = COUNTS[AXIS], A = STRIDES_A[AXIS], B = STRIDES_B[AXIS], C = STRIDES_C[AXIS];
    Offsets outer = offsets<AXIS - 1>(batch / COUNT);
    Index i = AXIS == 1 ? batch : batch % COUNT;
    return {outer.a + i * A, outer.b + i * B, outer.c + i * C};
  }
}

DEVICE Number element_of_a(const T* a, Index m, Index k) {
  return conjugate_if<CONJUGATE_A>(widen(a[TRANSPOSE_A ? k * LEADING_A + m : m * LEADING_A + k]));
}

DEVICE Number element_of_b(const T* b, Index k, Index n) {
  return conjugate_if<CONJUGATE_B>(widen(b[TRANSPOSE_B ? n * LEADING_B + k : k * LEADING_B + n]));
}

DEVICE f32 complement_of_erf(f32 x) { return erfcf(x); }
DEVICE f64 complement_of_erf(f64 x) { return erfc(x); }

template <class V> DEVICE V activate(V x) {
  // In the order of blasdriver.Activation.
  enum { IDENTITY, RELU, RELU6, SIGMOID, TANH, GELU, GELU_TANH, SILU };
  if constexpr (!is_complex<V>) {
    switch (ACTIVATION) {
      case RELU: return Relu::apply(x);
      case RELU6: return Relu6::apply(x);
      case SIGMOID: return Sigmoid::apply(x);
      case TANH: return Tanh::apply(x);
      case GELU: return sizeof(T) == 2 ? Gelu::apply(x) : x * (V(0.5) * complement_of_erf(x * V(-0.70710678118654752)));
      case GELU_TANH: return x * Sigmoid::apply(V(1.5957691216057307) * x * (1 + V(0.044715) * x * x));
      case SILU: return x * Sigmoid::apply(x);
    }
  }
  return x;
}

// Output stores results, VEC at a time along a row.
struct Output {
  T* c;
  const T *bias, *residual;
  Number alpha, beta;

  static DEVICE Index place(Index batch, Index m, Index n) { return offsets(batch).c + m * LEADING_C + n; }

  // finish applies the epilogue.
  template <int VEC> DEVICE void finish(Index at, [[maybe_unused]] Index n, Pack<Number, VEC> v) const {
    if constexpr (BIAS) add(v, widen(load<VEC>(bias + n)));
    if constexpr (RESIDUAL) add(v, widen(load<VEC>(residual + at)));
    UNROLL for (int i = 0; i < VEC; i++) v[i] = activate(v[i]);
    store(c + at, narrow<T>(v));
  }

  // operator() takes a product's sums.
  template <int VEC> DEVICE void operator()(Index batch, Index m, Index n, Pack<Number, VEC> v) const {
    Index at = place(batch, m, n);
    if constexpr (!UNSCALED) {
      Pack<Number, VEC> old{};
      if (!is_zero(beta)) old = widen(load<VEC>(c + at));
      UNROLL for (int i = 0; i < VEC; i++) v[i] = scaled(alpha, v[i]) + scaled(beta, old[i]);
    }
    finish(at, n, v);
  }

  template <int VEC> static DEVICE void add(Pack<Number, VEC>& v, Pack<Number, VEC> w) {
    UNROLL for (int i = 0; i < VEC; i++) v[i] = v[i] + w[i];
  }
};
