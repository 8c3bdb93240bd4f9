// Each distribution turns a block of words into PER_BLOCK values. They are computed as F, which is f32 or f64.

using Block = Pack<u32, 4>;
using Drawn = Pack<T, PER_BLOCK>;

constexpr bool DOUBLE = is_same<F, f64>;
constexpr int DIGITS = DOUBLE ? 53 : 24;

// fraction returns the leading bits of element i's words, as a number from 0 up to 1.
template <int BITS> DEVICE F fraction(Block b, int i) {
  if constexpr (DOUBLE) return F((u64(b[2 * i + 1]) << 32 | b[2 * i]) >> (64 - BITS)) / F(1ull << BITS);
  else return F(b[i] >> (32 - BITS)) / F(1ull << BITS);
}

// interior is neither 0 nor 1, and 1 less it is exact.
DEVICE F interior(Block b, int i) { return fraction<DIGITS - 1>(b, i) + 1 / F(1ull << DIGITS); }

DEVICE f32 quantile(f32 p) { return normcdfinvf(p); }
DEVICE f64 quantile(f64 p) { return normcdfinv(p); }
DEVICE f32 power(f32 x) { return expf(x); }
DEVICE f64 power(f64 x) { return exp(x); }

// These are Box and Muller's transform.
DEVICE void normals(Block b, int i, f32& first, f32& second) {
  f32 radius = sqrtf(-2 * logf(f32(b[i] | 1) * 0x1p-32f));
  sincospif(2 * f32(fraction<DIGITS>(b, i + 1)), &second, &first);
  first *= radius, second *= radius;
}

DEVICE void normals(Block b, int i, f64& first, f64& second) {
  f64 radius = sqrt(-2 * log(f64(interior(b, i))));
  sincospi(2 * f64(fraction<DIGITS>(b, i + 1)), &second, &first);
  first *= radius, second *= radius;
}

DEVICE F place(F x) { return F(SHIFT) + F(SCALE) * x; }

DEVICE F bound(F x) { return minimum(maximum(x, F(LOWEST)), F(HIGHEST)); }

struct Bits {
  static DEVICE Drawn draw(Block b) {
    union {
      Block words;
      Drawn values;
    } both = {b};
    return both.values;
  }
};

// Elementwise draws each value with Kind::value.
template <class Kind> struct Elementwise {
  static DEVICE Drawn draw(Block b) {
    Drawn v;
    UNROLL for (int i = 0; i < PER_BLOCK; i++) v[i] = narrow<T>(Wide<T>(Kind::value(b, i)));
    return v;
  }
};

struct Uniform : Elementwise<Uniform> {
  static DEVICE F value(Block b, int i) { return bound(place(fraction<DIGITS>(b, i))); }
};

struct Normal : Elementwise<Normal> {
  static DEVICE F value(Block b, int i) {
    F first, second;
    normals(b, i / 2 * 2, first, second);
    return place(i % 2 ? second : first);
  }
};

struct LogNormal : Elementwise<LogNormal> {
  static DEVICE F value(Block b, int i) { return power(Normal::value(b, i)); }
};

struct TruncatedNormal : Elementwise<TruncatedNormal> {
  static DEVICE F value(Block b, int i) {
    // The smaller of the two tails is the more precise.
    F u = interior(b, i), below = F(BELOW) + u * F(WITHIN), above = F(ABOVE) + (1 - u) * F(WITHIN);
    F z = quantile(minimum(below, above));
    return bound(place(below < above ? z : -z));
  }
};

struct Bernoulli : Elementwise<Bernoulli> {
  static DEVICE bool value(Block b, int i) { return i64(b[i]) < THRESHOLD; }
};

KERNEL(THREADS) sample(const Generator* state, const u32* words, T* y, void*) {
  if (first_element() >= COUNT) return;
  Pack<T, N> all;
  UNROLL for (int i = 0; i < N; i += PER_BLOCK) {
    Index block = (first_element() + i) / PER_BLOCK;
    Drawn v = Distribution::draw(!GIVEN ? state->block(block) : block < BLOCKS ? load<4>(words + 4 * u64(block)) : Block{});
    UNROLL for (int j = 0; j < PER_BLOCK; j++) all[i + j] = v[j];
  }
  store_own(y, all);
}
