// A convolution as one product for each group: patches by filters under NHWC, and filters by patches under NCHW,
// so that a row of the result is adjacent in memory.

// Patches is the factor whose lines are the windows of every output pixel of every image.
struct Patches {
  static constexpr bool ALONG_K = NHWC;
  static constexpr int VEC = X_VEC;
  // Where they fit a word, outside has a bit for each of the window's planes, rows and columns that lies in the padding.
  // A line then takes two registers, and a term one test.
  static constexpr bool SMALL = SIZE_D + SIZE_H + SIZE_W <= 32;
  const T* x;
  Point corner;
  Index start;
  u32 outside = 0;

  DEVICE Patches(const T* x, Index group, Index line)
      : x(x), corner(Point::corner(line % OUT_PIXELS)),
        start(settled(element(IN_CHANNELS, IN_PIXELS, line / OUT_PIXELS, group * GROUP_IN, corner.pixel()))) {
    if constexpr (SMALL) {
      UNROLL for (int i = 0; i < SIZE_W; i++) outside |= u32(OVERHANG_W && corner.w + i * DILATION_W >= IN_W) << i;
      UNROLL for (int i = 0; i < SIZE_H; i++) outside |= u32(OVERHANG_H && corner.h + i * DILATION_H >= IN_H) << (SIZE_W + i);
      UNROLL for (int i = 0; i < SIZE_D; i++) outside |= u32(OVERHANG_D && corner.d + i * DILATION_D >= IN_D) << (SIZE_W + SIZE_H + i);
      outside = settled(outside);
    }
  }

  DEVICE Source<T, VEC> find(Index k) const {
    Index tap = NHWC ? k / GROUP_IN : k % TAPS, channel = NHWC ? k % GROUP_IN : k / TAPS;
    const T* at = x + (start + element(IN_CHANNELS, IN_PIXELS, 0, channel, Point{}.tap(tap).pixel()));
    if constexpr (SMALL) {
      u32 places = 1u << tap % SIZE_W | 1u << (SIZE_W + tap / SIZE_W % SIZE_H) | 1u << (SIZE_W + SIZE_H + tap / SIZE_W / SIZE_H % SIZE_D);
      return {at, (outside & places) == 0};
    } else {
      return {at, corner.tap(tap).inside()};
    }
  }
};

struct Filters : Matrix<GROUP_OUT, true, W_VEC, false> {
  DEVICE Filters(const T* w, Index group, Index line) : Matrix(w, group, Output::filter(line)) {}
};

template <class Pass> DEVICE void solve(Pass pass, const T* __restrict__ x, const T* __restrict__ w, Output output) {
  auto emit = [&](Index group, Index m, Index n, Pack<f32, OUT_VEC> values) {
    Index line = NHWC ? m : n, channel = group * GROUP_OUT + (NHWC ? n : m);
    Index at = NHWC ? line * OUT_CHANNELS + channel
                    : element(OUT_CHANNELS, OUT_PIXELS, line / OUT_PIXELS, channel, line % OUT_PIXELS);
    output(values, line, channel, at);
  };
  if constexpr (NHWC) {
    pass.template run<Patches, Filters>(x, w, emit);
  } else {
    pass.template run<Filters, Patches>(w, x, emit);
  }
}

PRODUCT_KERNELS(conv_implicit)
