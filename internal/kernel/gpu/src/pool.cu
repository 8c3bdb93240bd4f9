// A team reduces the windows of VEC adjacent channels at one output pixel. It is a single thread unless windows are
// large.

using Window = Team<THREADS, LANES, STRIDE>;

KERNEL(THREADS) pool(const T* __restrict__ x, T* __restrict__ y) {
  const Index EACH = (TAPS + LANES - 1) / LANES;
  constexpr int BURST = EXACT_OR(EACH <= 9 ? EACH : 8, 4);  // loads in flight
  const f32 neutral = MAX ? -infinity() : 0;
  let_next_kernel_start();
  bool wanted = Window::job() < JOBS;
  if (LANES == 1 && !wanted) return;
  Site site(CHANNELS, OUT_PIXELS, Window::job() * VEC);
  Point corner = Point::corner(site.pixel);

  Pack<f32, VEC> result = splat<VEC>(neutral);
  Index count = 0;
  ROLLED for (Index first = 0; first < EACH; first += BURST) {
    Pack<T, VEC> packs[BURST];
    UNROLL for (int i = 0; i < BURST; i++) {
      Index tap = (first + i) * LANES + Window::lane();
      Point at = corner.tap(tap);
      bool exists = wanted && tap < TAPS, inside = exists && at.inside();
      packs[i] = splat<VEC>(narrow<T>(neutral));
      if (inside) packs[i] = load<VEC>(x + element(CHANNELS, IN_PIXELS, site.image, site.channel, at.pixel()));
      count += COUNT_PADDING ? exists && at.inside_padding() : inside;
    }
    UNROLL for (int i = 0; i < BURST; i++) {
      Pack<f32, VEC> v = widen(packs[i]);
      UNROLL for (int j = 0; j < VEC; j++) result[j] = MAX ? maximum(result[j], v[j]) : result[j] + v[j];
    }
  }

  if constexpr (MAX) {
    UNROLL for (int j = 0; j < VEC; j++) result[j] = Window::largest(result[j]);
  } else {
    f32 share = 1 / maximum(Window::sum(f32(count)), 1.f);
    UNROLL for (int j = 0; j < VEC; j++) result[j] = Window::sum(result[j]) * share;
  }
  if (wanted && Window::lane() == 0) store(y + Window::job() * VEC, narrow<T>(result));
}
