// A filter gradient as one product for each group, whose terms are the output pixels of every image.

#define PARAMETERS const T *__restrict__ dy, const T *__restrict__ x, T *__restrict__ dw
#define ARGUMENTS dy, x, dw

// Gradients is the factor whose lines are the filters of a group.
struct Gradients {
  static constexpr bool ALONG_K = !NHWC;
  static constexpr int VEC = DY_VEC;
  const T* dy;
  Index filter;

  DEVICE Gradients(const T* dy, Index group, Index line) : dy(dy), filter(group * GROUP_OUT + line) {}
  DEVICE Source<T, VEC> find(Index k) const {
    return {dy + element(OUT_CHANNELS, OUT_PIXELS, k / OUT_PIXELS, filter, k % OUT_PIXELS), true};
  }
};

// Inputs is the factor whose lines are what each weight of a filter multiplies.
struct Inputs {
  static constexpr bool ALONG_K = !NHWC;
  static constexpr int VEC = X_VEC;
  const T* x;
  Index first_channel, weight;

  DEVICE Inputs(const T* x, Index group, Index line) : x(x), first_channel(group * GROUP_IN), weight(line) {}
  DEVICE Source<T, VEC> find(Index k) const {
    return gather<VEC>(x, k / OUT_PIXELS, first_channel, Point::corner(k % OUT_PIXELS), weight);
  }
};

template <class Pass> DEVICE void solve(Pass pass, PARAMETERS) {
  pass.template run<Gradients, Inputs>(dy, x, [&](Index group, Index m, Index n, Pack<f32, OUT_VEC> values) {
    store(dw + ((group * GROUP_OUT + m) * (GROUP_IN * TAPS) + n), narrow<T>(values));
  });
}

PRODUCT_KERNELS(conv_filter_implicit)
