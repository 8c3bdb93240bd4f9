// Max pooling that also writes the index of each winner.

KERNEL(THREADS) pool_indexed(const T* __restrict__ x, T* __restrict__ y, i64* __restrict__ indices) {
  bool wanted = Window::job() < JOBS;
  Site site(CHANNELS, OUT_PIXELS, Window::job() * VEC);
  Winners best = elect(x, site.image, site.channel, site.pixel, wanted);
  if (!wanted || Window::lane() != 0) return;
  Pack<i64, VEC> found;
  UNROLL for (int j = 0; j < VEC; j++) {
    Point at = Point::corner(site.pixel).tap(best.tap[j]);
    Index pixel = COLUMN_MAJOR ? (at.w * IN_H + at.h) * IN_D + at.d : at.pixel();
    found[j] = best.tap[j] == TAPS ? -1 : i64((site.image * CHANNELS + site.channel + j) * IN_PIXELS + pixel);
  }
  store(y + Window::job() * VEC, narrow<T>(best.value));
  store(indices + Window::job() * VEC, found);
}
