// Where a quantised product finds its terms and puts its results, when its rows are the pixels of a convolution and its
// batch is the groups.

struct Place {
  Index at;
  bool inside;
};

DEVICE Place place_in_a(Index group, Index m, Index k) {
  constexpr Index CHANNELS = K / TAPS;
  Point at = Point::corner(m % OUT_PIXELS).tap(NHWC ? k / CHANNELS : k % TAPS);
  Index channel = group * CHANNELS + (NHWC ? k % CHANNELS : k / TAPS);
  return {element(BATCH * CHANNELS, IN_PIXELS, m / OUT_PIXELS, channel, at.pixel()), at.inside()};
}

DEVICE Index place_in_c(Index group, Index m, Index n) {
  return element(Index(BATCH) * N, OUT_PIXELS, m / OUT_PIXELS, group * N + n, m % OUT_PIXELS);
}
