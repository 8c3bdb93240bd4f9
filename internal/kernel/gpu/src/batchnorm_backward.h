// The passes of the backward direction.

#define PARAMETERS                                                                                           \
  const T *dy, const T *x, const f32 *scale, const f32 *offset, const f32 *mean, const f32 *variance,        \
      const T *y, T *dx, f32 *dscale, f32 *doffset, const T *dy2, const u8 *mask, T *dresidual
#define OPERANDS Operands{dy, x, scale, offset, mean, variance, y, dx, dscale, doffset, dy2, mask, dresidual}

struct Operands {
  const T *dy, *x;
  const f32 *scale, *offset, *mean, *variance;
  const T* y;
  T* dx;
  f32 *dscale, *doffset;
  const T* dy2;
  const u8* mask;
  T* dresidual;
};

// Total sums the gradient, and its product with the centred input.
struct Total {
  f32 sum, product;

  DEVICE void merge(Total other) { sum += other.sum, product += other.product; }

  DEVICE void finish(const Operands& o, Index channel) const {
    o.dscale[channel] = product * inverse_deviation(o.variance[channel]);
    o.doffset[channel] = sum;
  }
};

// Gradient finds the gradient before the activation, which both passes need.
struct Gradient {
  static constexpr bool RECOMPUTE = !SAVED_OUTPUT && !MASK && !is_same<Activation, Identity>;
  struct Input {
    Packed dy, x, y, dy2;
    u32 mask;
  };

  Operands o;
  Normalizer normalizer;

  DEVICE Gradient(const Operands& o, Place place) : o(o), normalizer(o, place.column, RECOMPUTE) {}

  DEVICE Input read(Index at) const {
    return {load<VEC>(o.dy + at), load<VEC>(o.x + at), SAVED_OUTPUT ? load<VEC>(o.y + at) : Packed{},
            DY2 ? load<VEC>(o.dy2 + at) : Packed{}, MASK ? o.mask[at / VEC] : 0u};
  }

  DEVICE Values gradient(const Input& input, Values centered) const {
    Values g = widen(input.dy), y = widen(RECOMPUTE ? normalizer.output(centered) : input.y);
    UNROLL for (int i = 0; i < VEC; i++) {
      if constexpr (DY2) g[i] += widen(input.dy2[i]);
      g[i] = MASK ? (input.mask >> i & 1 ? g[i] : 0) : Activation::grad(g[i], y[i]);
    }
    return g;
  }
};

// With a residual, SumPass stores the gradient, and sums the very values that ApplyPass will read back.
struct SumPass : Gradient {
  PerChannel sum{}, product{};

  DEVICE SumPass(const Operands& o, Place place, Index) : Gradient(o, place) {}

  DEVICE void use(const Input& input, Index at) {
    Values centered = normalizer.center(input.x), g = gradient(input, centered);
    if constexpr (RESIDUAL) {
      Packed rounded = narrow<T>(g);
      store(o.dresidual + at, rounded);
      g = widen(rounded);
    }
    UNROLL for (int i = 0; i < VEC; i++) {
      sum[owner(i)] += g[i];
      product[owner(i)] += g[i] * centered[i];
    }
  }

  DEVICE Total total(int c) const { return {sum[c], product[c]}; }
};

struct ApplyPass : Gradient {
  // The gradient loses the line that fits it best, as a function of the centred input.
  PerChannel intercept, slope;

  DEVICE ApplyPass(const Operands& o, Place place) : Gradient(o, place) {
    Index channel = place.column * OWNED;
    PerChannel variance = load<OWNED>(o.variance + channel);
    intercept = load<OWNED>(o.doffset + channel);
    slope = load<OWNED>(o.dscale + channel);
    UNROLL for (int c = 0; c < OWNED; c++) {
      intercept[c] *= 1 / population();
      slope[c] *= inverse_deviation(variance[c]) * (1 / population());
    }
  }

  DEVICE Input read(Index at) const {
    return RESIDUAL ? Input{load<VEC>(o.dresidual + at), load<VEC>(o.x + at), {}, {}, 0} : Gradient::read(at);
  }

  DEVICE void use(const Input& input, Index at) const {
    Values centered = normalizer.center(input.x), g = RESIDUAL ? widen(input.dy) : gradient(input, centered);
    UNROLL for (int i = 0; i < VEC; i++) {
      g[i] = normalizer.gain[owner(i)] * (g[i] - intercept[owner(i)] - centered[i] * slope[owner(i)]);
    }
    store(o.dx + at, narrow<T>(g));
  }
};
