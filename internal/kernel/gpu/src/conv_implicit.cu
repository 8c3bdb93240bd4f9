// A convolution as one product for each group: patches by filters under NHWC, and filters by patches under NCHW,
// so that a row of the result is adjacent in memory.

// Patches is the factor whose lines are the windows of every output pixel of every image.
struct Patches {
  static constexpr bool ALONG_K = NHWC;
  static constexpr int VEC = X_VEC;
  const T* x;
  Index image, first_channel;
  Point corner;

  DEVICE Patches(const T* x, Index group, Index line)
      : x(x), image(line / OUT_PIXELS), first_channel(group * GROUP_IN), corner(Point::corner(line % OUT_PIXELS)) {}
  DEVICE Source<T, VEC> find(Index k) const { return gather<VEC>(x, image, first_channel, corner, k); }
};

using Filters = Matrix<GROUP_OUT, true, W_VEC, false>;

template <class Pass> DEVICE void solve(Pass pass, PARAMETERS) {
  auto emit = [&](Index group, Index m, Index n, Pack<f32, OUT_VEC> values) {
    Index line = NHWC ? m : n, channel = group * GROUP_OUT + (NHWC ? n : m);
    Index at = NHWC ? line * OUT_CHANNELS + channel
                    : element<OUT_CHANNELS, OUT_PIXELS>(line / OUT_PIXELS, channel, line % OUT_PIXELS);
    finish(values, bias, residual, y, channel, at);
  };
  if constexpr (NHWC) {
    pass.template run<Patches, Filters>(x, w, emit);
  } else {
    pass.template run<Filters, Patches>(w, x, emit);
  }
}

PRODUCT_KERNELS(conv_implicit)
