// Which tap wins a window of max pooling: the first NaN, or else the first of the largest.

using Window = Team<THREADS, LANES, STRIDE>;

// Winners holds, for each of VEC adjacent channels, the largest value and its tap, which is TAPS if there is none.
struct Winners {
  Pack<f32, VEC> value;
  Pack<Index, VEC> tap;
};

// elect is called by the whole block if LANES is more than 1.
DEVICE Winners elect(const T* x, Index image, Index channel, Index pixel, bool wanted) {
  const Index EACH = (TAPS + LANES - 1) / LANES;
  constexpr int BURST = EXACT_OR(EACH <= 9 ? EACH : 4, 4);  // loads in flight
  Point corner = Point::corner(pixel);
  Winners best{splat<VEC>(-infinity()), splat<VEC>(TAPS)};
  ROLLED for (Index first = 0; first < EACH; first += BURST) {
    Pack<T, VEC> packs[BURST];
    bool inside[BURST];
    UNROLL for (int i = 0; i < BURST; i++) {
      Index tap = (first + i) * LANES + Window::lane();
      Point at = corner.tap(tap);
      inside[i] = wanted && tap < TAPS && at.inside();
      packs[i] = inside[i] ? load<VEC>(x + element(CHANNELS, IN_PIXELS, image, channel, at.pixel())) : Pack<T, VEC>{};
    }
    UNROLL for (int i = 0; i < BURST; i++) {
      UNROLL for (int j = 0; j < VEC; j++) {
        f32 v = widen(packs[i][j]), lead = best.value[j];
        bool wins = inside[i] & ((best.tap[j] == TAPS) | (!(v <= lead) & (lead == lead)));
        best.value[j] = wins ? v : lead;
        best.tap[j] = wins ? (first + i) * LANES + Window::lane() : best.tap[j];
      }
    }
  }
  if constexpr (LANES > 1) {
    static_assert(EXACT_OR(TAPS <= 1 << 24, true), "a team compares taps as f32");
    UNROLL for (int j = 0; j < VEC; j++) {
      f32 own = best.value[j], largest = Window::largest(own);
      best.tap[j] = Index(-Window::largest(-f32(own == largest || own != own ? best.tap[j] : TAPS)));
      best.value[j] = largest;
    }
  }
  return best;
}
