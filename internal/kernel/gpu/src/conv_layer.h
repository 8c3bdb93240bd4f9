// What the convolutions that are written for NHWC share. Their operands are a layer's.
//
// They start while the kernel before is still running. Until they have waited for it, they read only filters and a bias
// that are CONSTANT.

#define PARAMETERS const T *x, const T *w, const T *bias, const T *residual, T *y, void *, void * EPILOGUE_PARAMETERS

DEVICE void wait_for_filters() {
  if constexpr (!CONSTANT) wait_for_previous_kernel();
}

struct Result {
  const T* residual;
  T* y;
  Epilogue epilogue;

  // finish takes sums that have their bias, and returns the results before they are rounded. Pixels are numbered through all images.
  template <int N> DEVICE Pack<f32, N> finish(Pack<f32, N> v, int pixel, u32 channel) const {
    i64 at = i64(pixel) * OUT_CHANNELS + channel;
    Pack<f32, N> added = RESIDUAL ? widen(load<N>(residual + at)) : v;
    UNROLL for (int j = 0; j < N; j++) v[j] = Activation::apply(RESIDUAL ? v[j] + added[j] : v[j]);
    v = Epilogue::apply(v, v, epilogue.read<N>(pixel, channel));
    store(y + at, narrow<T>(v));
    return v;
  }
};
