// A convolution whose groups are too thin to fill a tile. A thread computes VEC channels at TRIPS pixels, and keeps
// their filters in registers if CACHED. VEC is 1 unless each output channel reads only the input channel of its number.

KERNEL(THREADS) conv_direct(PARAMETERS) {
  constexpr Index K = GROUP_IN * TAPS, SLOTS = (OUT_PIXELS + TRIPS - 1) / TRIPS;
  let_next_kernel_start();
  Index job = block_index() * THREADS + threadIdx.x;
  if (job >= JOBS) return;
  Site site(OUT_CHANNELS, SLOTS, job * VEC);
  Index first_channel = site.channel / GROUP_OUT * GROUP_IN;
  const T* filters = w + site.channel * K;

  constexpr int HELD = CACHED ? K : 1;
  Pack<f32, VEC> weights[HELD];  // [VEC, K], as in memory
  if constexpr (CACHED) {
    UNROLL for (int i = 0; i < HELD; i++) weights[i] = widen(load<VEC>(filters + i * VEC));
  }

  ROLLED for (int trip = 0; trip < TRIPS; trip++) {
    // Adjacent threads take adjacent channels under NHWC, and adjacent pixels under NCHW.
    Index pixel = NHWC ? site.pixel * TRIPS + trip : site.pixel + trip * SLOTS;
    if (pixel >= OUT_PIXELS) return;
    Point corner = Point::corner(pixel);
    Pack<f32, VEC> sums{};
    if constexpr (CACHED) {
      Pack<T, VEC> inputs[HELD];
      UNROLL for (int k = 0; k < HELD; k++) inputs[k] = gather<VEC>(x, site.image, first_channel, corner, k).read();
      UNROLL for (int k = 0; k < HELD; k++) {
        UNROLL for (int j = 0; j < VEC; j++) {
          sums[j] += widen(inputs[k][j]) * weights[(j * HELD + k) / VEC][(j * HELD + k) % VEC];
        }
      }
    } else {
      _Pragma("unroll 4") for (Index k = 0; k < K; k++) {
        sums[0] += widen(gather<1>(x, site.image, first_channel, corner, k).read()[0]) * widen(filters[k]);
      }
    }
    Output{bias, residual, y}(sums, pixel, site.channel, element(OUT_CHANNELS, OUT_PIXELS, site.image, site.channel, pixel));
  }
}
