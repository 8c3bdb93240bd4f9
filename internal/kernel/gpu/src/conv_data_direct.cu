// A data gradient whose groups are too thin to fill a tile. A thread computes VEC channels at TRIPS cells of one phase,
// and keeps their weights in registers if CACHED. VEC is 1 unless each group has one channel and one filter.

KERNEL(THREADS) conv_data_direct(PARAMETERS) {
  constexpr Index K = WINDOW_TURNS * GROUP_OUT, SLOTS = (CELLS + TRIPS - 1) / TRIPS;
  Index job = block_index() * THREADS + threadIdx.x;
  if (job >= JOBS) return;
  Site site(IN_CHANNELS, SLOTS * PHASES, job * VEC);
  Index group = site.channel / GROUP_IN, channel = site.channel % GROUP_IN;
  Index phase = site.pixel % PHASES, slot = site.pixel / PHASES;

  constexpr int HELD = CACHED ? K : 1;
  f32 weights[HELD][VEC];
  if constexpr (CACHED) {
    UNROLL for (int k = 0; k < HELD; k++) {
      UNROLL for (int j = 0; j < VEC; j++) weights[k][j] = widen(weight<1>(w, group + j, channel, place(phase, 0), k).read()[0]);
    }
  }

  ROLLED for (int trip = 0; trip < TRIPS; trip++) {
    Index cell = NHWC ? slot * TRIPS + trip : slot + trip * SLOTS;
    if (cell >= CELLS) return;
    Point at = place(phase, cell);
    if (!in_input(at)) continue;
    Pack<f32, VEC> sums{};
    if constexpr (CACHED) {
      Pack<T, VEC> gradients[HELD];
      UNROLL for (int k = 0; k < HELD; k++) gradients[k] = gradient<VEC>(dy, site.image, group, at, k).read();
      UNROLL for (int k = 0; k < HELD; k++) {
        UNROLL for (int j = 0; j < VEC; j++) sums[j] += widen(gradients[k][j]) * weights[k][j];
      }
    } else {
      _Pragma("unroll 4") for (Index k = 0; k < K; k++) {
        sums[0] += widen(gradient<1>(dy, site.image, group, at, k).read()[0]) * widen(weight<1>(w, group, channel, at, k).read()[0]);
      }
    }
    store(dx + element(IN_CHANNELS, IN_PIXELS, site.image, site.channel, at.pixel()), narrow<T>(sums));
  }
}
