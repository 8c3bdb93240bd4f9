// What conv_implicit.cu needs to be a layer, in place of conv_forward.h. A PRODUCT is a convolution of images of one
// pixel, whose result comes before its bias and residual.

#define PARAMETERS const T *__restrict__ x, const T *__restrict__ w, T *third, T *fourth, T *fifth, void *, void * EPILOGUE_PARAMETERS
#define ARGUMENTS x, w, PRODUCT ? Output{fourth, fifth, third, EPILOGUE} : Output{third, fourth, fifth, EPILOGUE}

struct Output {
  static constexpr int WAYS = Epilogue::GATED ? 2 : 1;
  static constexpr Index COLUMNS = OUT_CHANNELS / WAYS;
  const T *__restrict__ bias, *__restrict__ residual;
  T* __restrict__ y;
  Epilogue epilogue;

  // A gate's halves take turns, so that a pack of sums has their partners.
  static DEVICE Index filter(Index line) { return line % WAYS * COLUMNS + line / WAYS; }

  template <int VEC> DEVICE void operator()(Pack<f32, VEC> v, Index pixel, Index channel, Index) const {
    constexpr int N = VEC / WAYS;
    Index column = channel / WAYS, at = pixel * COLUMNS + column;
    Pack<f32, N> sums[WAYS];
    UNROLL for (int way = 0; way < WAYS; way++) {
      UNROLL for (int i = 0; i < N; i++) sums[way][i] = v[i * WAYS + way];
      if constexpr (BIAS) add(sums[way], bias + (way * COLUMNS + column));
    }
    if constexpr (RESIDUAL) add(sums[0], residual + at);
    store(y + at, narrow<T>(Epilogue::apply(sums[0], sums[WAYS - 1], epilogue.read<N>(pixel, column))));
  }

  template <int N> static DEVICE void add(Pack<f32, N>& sums, const T* from) {
    Pack<f32, N> addends = widen(load<N>(from));
    UNROLL for (int i = 0; i < N; i++) sums[i] += addends[i];
  }
};
