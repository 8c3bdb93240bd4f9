// The gradient of pooling. A thread gathers, for VEC adjacent channels of one input pixel, from each window that holds it.
// With NOTED, an earlier kernel has left each window's winning tap in the workspace; otherwise it is found again.

#define PARAMETERS const T *__restrict__ dy, const T *__restrict__ x, T *__restrict__ dx, Tap *__restrict__ notes

KERNEL(THREADS) pool_note(PARAMETERS) {
  if constexpr (NOTED) {
    bool wanted = Window::job() < JOBS;
    Site site(CHANNELS, OUT_PIXELS, Window::job() * VEC);
    Winners best = elect(x, site.image, site.channel, site.pixel, wanted);
    Pack<Tap, VEC> taps;
    UNROLL for (int j = 0; j < VEC; j++) taps[j] = Tap(best.tap[j]);
    if (wanted && Window::lane() == 0) store(notes + Window::job() * VEC, taps);
  }
}

DEVICE f32 divisor(const Reader& r) {
  if (COUNT_PADDING) return f32(r.d.taps_below(PADDED_D) * r.h.taps_below(PADDED_H) * r.w.taps_below(PADDED_W));
  return f32(r.d.taps_inside() * r.h.taps_inside() * r.w.taps_inside());
}

KERNEL(THREADS) pool_grad(PARAMETERS) {
  Index job = block_index() * THREADS + threadIdx.x;
  if (job >= INPUT_JOBS) return;
  Site site(CHANNELS, IN_PIXELS, job * VEC);
  Point at{site.pixel / IN_W / IN_H, site.pixel / IN_W % IN_H, site.pixel % IN_W};
  Pack<f32, VEC> sums{};
  constexpr int BURST = EXACT_OR(WINDOW_TURNS <= 4 && (NOTED || !MAX) ? WINDOW_TURNS : 1, 1);
  ROLLED for (Index first = 0; first < WINDOW_TURNS; first += BURST) {
    Pack<T, VEC> gradients[BURST];
    Pack<Tap, VEC> winners[BURST] = {};
    UNROLL for (int i = 0; i < BURST; i++) {
      Reader r(at, first + i);
      Index from = element(CHANNELS, OUT_PIXELS, site.image, site.channel, r.pixel());
      gradients[i] = r.reads() ? load<VEC>(dy + from) : Pack<T, VEC>{};
      if constexpr (NOTED) {
        if (r.reads()) winners[i] = load<VEC>(notes + from);
      } else if constexpr (MAX) {
        if (!r.reads()) continue;
        Winners best = elect(x, site.image, site.channel, r.pixel(), true);
        UNROLL for (int j = 0; j < VEC; j++) winners[i][j] = Tap(best.tap[j]);
      }
    }
    UNROLL for (int i = 0; i < BURST; i++) {
      Reader r(at, first + i);
      f32 share = MAX || !r.reads() ? 1 : 1 / divisor(r);
      UNROLL for (int j = 0; j < VEC; j++) sums[j] += !MAX || winners[i][j] == r.tap() ? widen(gradients[i][j]) * share : 0;
    }
  }
  store(dx + job * VEC, narrow<T>(sums));
}
