// What the data gradients share. An input's gradient sums WINDOW_TURNS * GROUP_OUT terms, the filters varying fastest.

#define PARAMETERS const T *__restrict__ dy, const T *__restrict__ w, T *__restrict__ dx
#define ARGUMENTS dy, w, dx

// gradient finds DY for the k'th term of a place.
template <int VEC> DEVICE Source<T, VEC> gradient(const T* dy, Index image, Index group, Point at, Index k) {
  Reader reader(at, k / GROUP_OUT);
  Index i = element(OUT_CHANNELS, OUT_PIXELS, image, group * GROUP_OUT + k % GROUP_OUT, reader.pixel());
  return {dy + i, reader.reads()};
}

// weight finds W for the k'th term of a place, at a channel of the group. It is the same throughout a phase.
template <int VEC> DEVICE Source<T, VEC> weight(const T* w, Index group, Index channel, Point at, Index k) {
  Reader reader(at, k / GROUP_OUT);
  Index i = element(GROUP_IN, TAPS, group * GROUP_OUT + k % GROUP_OUT, channel, reader.tap());
  return {w + i, reader.tap_exists()};
}
