// What convolutions and their gradients share.

constexpr Index IN_CHANNELS = Index(GROUPS) * GROUP_IN, OUT_CHANNELS = Index(GROUPS) * GROUP_OUT;

// gather finds what the k'th weight of a filter multiplies. first_channel is where the filter's group starts.
template <int VEC> DEVICE Source<T, VEC> gather(const T* x, Index image, Index first_channel, Point corner, Index k) {
  Point at = corner.tap(NHWC ? k / GROUP_IN : k % TAPS);
  Index channel = first_channel + (NHWC ? k % GROUP_IN : k / TAPS);
  Index i = element(IN_CHANNELS, IN_PIXELS, image, channel, at.pixel());
  return {x + i, at.inside()};
}
