// A data gradient as one product for each phase of each group, arranged as in conv_implicit.cu.

// Gradients is the factor whose lines are the cells of every image.
struct Gradients {
  static constexpr bool ALONG_K = NHWC;
  static constexpr int VEC = DY_VEC;
  const T* dy;
  Index image, group;
  Point at;

  DEVICE Gradients(const T* dy, Index batch, Index line)
      : dy(dy), image(line / CELLS), group(batch / PHASES), at(place(batch % PHASES, line % CELLS)) {}
  DEVICE Source<T, VEC> find(Index k) const { return gradient<VEC>(dy, image, group, at, k); }
};

// Weights is the factor whose lines are the input channels of a group.
struct Weights {
  static constexpr bool ALONG_K = false;
  static constexpr int VEC = W_VEC;
  const T* w;
  Index group, channel;
  Point at;

  DEVICE Weights(const T* w, Index batch, Index line)
      : w(w), group(batch / PHASES), channel(line), at(place(batch % PHASES, 0)) {}
  DEVICE Source<T, VEC> find(Index k) const { return weight<VEC>(w, group, channel, at, k); }
};

template <class Pass> DEVICE void solve(Pass pass, PARAMETERS) {
  auto emit = [&](Index batch, Index m, Index n, Pack<f32, OUT_VEC> values) {
    Index line = NHWC ? m : n, channel = batch / PHASES * GROUP_IN + (NHWC ? n : m);
    Point at = place(batch % PHASES, line % CELLS);
    if (in_input(at)) store(dx + element(IN_CHANNELS, IN_PIXELS, line / CELLS, channel, at.pixel()), narrow<T>(values));
  };
  if constexpr (NHWC) {
    pass.template run<Gradients, Weights>(dy, w, emit);
  } else {
    pass.template run<Weights, Gradients>(w, dy, emit);
  }
}

PRODUCT_KERNELS(conv_data_implicit)
