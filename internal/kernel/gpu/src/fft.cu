// The steps of a Fourier transform along the middle axis of [outer, n, inner]. Sizes are arguments, so that one
// compilation serves every transform. T is a complex type.

// A step makes count values or butterflies. Its source has n along the axis. sign is 1 for a forward transform and -1
// for an inverse one. The source and the target are apart, unless this is a transform's only step.
#define STEP(name)                                                                                                   \
  KERNEL(THREADS) name(const T* source, T* target, [[maybe_unused]] const T* filter, u64 count, u64 n, u64 m, u64 inner, \
                       [[maybe_unused]] Part sign, Part scale)

// Place is a thread's position in [outer, length, inner].
struct Place {
  Index flat, inner, outer, k, lane;

  DEVICE Place(u64 length, u64 inner) : flat(block_index() * THREADS + threadIdx.x), inner(Index(inner)) {
    Index line = flat / this->inner;
    outer = line / Index(length), k = line % Index(length), lane = flat % this->inner;
  }
  // at is the index of element i of the same line, in an array with another length.
  DEVICE Index at(u64 length, Index i) const { return (outer * Index(length) + i) * inner + lane; }
};

// turn returns e to the power of -iπx.
DEVICE c64 turn(f32 x) { return {cospif(x), -sinpif(x)}; }
DEVICE c128 turn(f64 x) { return {cospi(x), -sinpi(x)}; }

DEVICE T mirrored(T x, Part sign) { return {x.re, x.im * sign}; }

// Roots holds the R'th roots of unity, clockwise. The compiler sums their series.
template <int R> struct Roots {
  Part re[R] = {}, im[R] = {};

  __device__ constexpr Roots() {
    for (int k = 0; k < R; k++) {
      // Whole quarter turns are exact, and leave an angle at which the series loses nothing.
      int quarters = (8 * k + R) / (2 * R);
      f64 angle = -1.5707963267948966 * (4 * k - quarters * R) / R, c = 1, s = 0;
      for (int i = 24; i > 0; i--) {
        f64 next = 1 - s * angle / i;
        s = c * angle / i, c = next;
      }
      for (int i = 0; i < quarters; i++) {
        f64 next = s;
        s = -c, c = next;
      }
      re[k] = Part(c), im[k] = Part(s);
    }
  }
};

// butterfly is a forward transform of R values in registers.
template <int R> DEVICE void butterfly(T (&v)[R]) {
  constexpr Roots<R> roots;
  if constexpr (R % 2 == 0) {
    T even[R / 2], odd[R / 2];
    UNROLL for (int k = 0; k < R / 2; k++) even[k] = v[2 * k], odd[k] = v[2 * k + 1];
    butterfly(even), butterfly(odd);
    UNROLL for (int k = 0; k < R / 2; k++) {
      T turned = k == 0 ? odd[k] : odd[k] * T{roots.re[k], roots.im[k]};
      v[k] = even[k] + turned, v[k + R / 2] = even[k] - turned;
    }
  } else {
    T sums[R];
    UNROLL for (int k = 0; k < R; k++) {
      sums[k] = v[0];
      UNROLL for (int j = 1; j < R; j++) sums[k] = sums[k] + v[j] * T{roots.re[j * k % R], roots.im[j * k % R]};
    }
    UNROLL for (int k = 0; k < R; k++) v[k] = sums[k];
  }
}

// stockham joins transforms of length done, R at a time. An inverse transform is a forward one between conjugations.
template <int R> DEVICE void stockham(const T* source, T* target, u64 count, u64 n, Index done, u64 inner, Part sign, Part scale) {
  Index apart = Index(n) / R;
  Place p(apart, inner);
  if (p.flat >= count) return;
  Index phase = p.k % done;
  T v[R];
  UNROLL for (int j = 0; j < R; j++) v[j] = mirrored(source[p.at(n, p.k + j * apart)], sign);
  if (phase != 0) {
    UNROLL for (int j = 1; j < R; j++) v[j] = v[j] * turn(2 * Part(j * phase) / Part(R * done));
  }
  butterfly(v);
  UNROLL for (int j = 0; j < R; j++) target[p.at(n, (p.k - phase) * R + phase + j * done)] = mirrored(v[j], sign) * scale;
}

// For these, m is the length of the transforms that the source holds.
#define RADIX(R) \
  STEP(fft_radix##R) { stockham<R>(source, target, count, n, Index(m), inner, sign, scale); }
RADIX(2) RADIX(3) RADIX(4) RADIX(5) RADIX(7) RADIX(8)

// The other steps make a target that has m along the axis, one value for each thread.
#define EACH_VALUE(p)                 \
  Place p(m, inner);                  \
  if (p.flat >= count) return

STEP(fft_from_real) {
  EACH_VALUE(p);
  target[p.flat] = {reinterpret_cast<const Part*>(source)[p.at(n, p.k)] * scale, 0};
}

STEP(fft_to_real) {
  EACH_VALUE(p);
  reinterpret_cast<Part*>(target)[p.flat] = source[p.at(n, p.k)].re * scale;
}

// fft_resize drops the half of a real signal's spectrum that repeats, or restores it.
STEP(fft_resize) {
  EACH_VALUE(p);
  target[p.flat] = (p.k < n ? source[p.at(n, p.k)] : conjugate(source[p.at(n, Index(m) - p.k)])) * scale;
}

// Bluestein's algorithm turns a transform of any length into a longer convolution with a chirp.
DEVICE T chirp(u64 k, u64 length, Part sign) { return turn(sign * Part(k * k % (2 * length)) / Part(length)); }

// fft_chirp multiplies by the chirp, on the way to the longer length or back from it.
STEP(fft_chirp) {
  EACH_VALUE(p);
  target[p.flat] = p.k < n ? source[p.at(n, p.k)] * chirp(p.k, minimum(n, m), sign) * scale : T{};
}

// fft_filter makes what a signal of length n is convolved with. It has no source.
KERNEL(THREADS) fft_filter(const T*, T* target, const T*, u64 count, u64 n, u64 m, u64 inner, Part sign, Part scale) {
  EACH_VALUE(p);
  u64 distance = minimum<u64>(p.k, m - p.k);
  target[p.flat] = distance < n ? chirp(distance, n, -sign) * scale : T{};
}

STEP(fft_multiply) {
  EACH_VALUE(p);
  target[p.flat] = source[p.at(n, p.k)] * filter[p.k] * scale;
}
