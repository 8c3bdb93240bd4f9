// The passes of the forward direction. Inference has only the second.

#define PARAMETERS                                                                                           \
  const T *x, const f32 *scale, const f32 *offset, f32 *mean, f32 *variance, T *y, const T *residual,        \
      f32 *running_mean, f32 *running_variance, u8 *mask, f32 momentum
#define OPERANDS Operands{x, scale, offset, mean, variance, y, residual, running_mean, running_variance, mask, momentum}

struct Operands {
  const T* x;
  const f32 *scale, *offset;
  f32 *mean, *variance;
  T* y;
  const T* residual;
  f32 *running_mean, *running_variance;
  u8* mask;
  f32 momentum;
};

// as_origin makes a value fit to measure others from.
DEVICE f32 as_origin(T x) { return fabsf(widen(x)) < infinity() ? widen(x) : 0; }

// Total describes some values of a channel. sum is of their distances from the channel's first value, which keeps
// its digits when the mean dwarfs the deviation. spread is of their squared distances from their own mean.
struct Total {
  f32 count, sum, spread;

  // This is Chan's formula. It adds only squares, so the variance cannot be negative.
  DEVICE void merge(Total other) {
    if (count > 0 && other.count > 0) {
      f32 gap = __fdividef(other.sum, other.count) - __fdividef(sum, count);
      spread += gap * gap * __fdividef(count * other.count, count + other.count);
    }
    count += other.count, sum += other.sum, spread += other.spread;
  }

  DEVICE void finish(const Operands& o, Index channel) const {
    f32 mean = as_origin(o.x[channel * INNER]) + sum / population(), variance = spread / population();
    o.mean[channel] = mean;
    o.variance[channel] = variance;
    if constexpr (RUNNING) {
      o.running_mean[channel] = o.momentum * o.running_mean[channel] + (1 - o.momentum) * mean;
      o.running_variance[channel] = o.momentum * o.running_variance[channel] + (1 - o.momentum) * variance;
    }
  }
};

// SumPass measures from the first value that the thread meets, so that its two sums hardly cancel.
struct SumPass {
  const T* x;
  Index column, packs = 0;
  PerChannel origin, sum{}, squares{};

  DEVICE SumPass(const Operands& o, Place place, Index chunk) : x(o.x), column(place.column) {
    Index row = minimum<Index>(chunk * (DEPTH * SUM_PACKS) + place.row, ROWS - 1);
    Pack<T, OWNED> first = load<OWNED>(x + position(column, row));
    UNROLL for (int c = 0; c < OWNED; c++) origin[c] = as_origin(first[c]);
  }

  DEVICE Packed read(Index at) const { return load<VEC>(x + at); }

  DEVICE void use(Packed input, Index) {
    packs++;
    UNROLL for (int i = 0; i < VEC; i++) {
      f32 distance = widen(input[i]) - origin[owner(i)];
      sum[owner(i)] += distance;
      squares[owner(i)] += distance * distance;
    }
  }

  DEVICE Total total(int c) const {
    if (packs == 0) return {};
    f32 count = f32(packs) * (VEC / OWNED), shift = origin[c] - as_origin(x[position(column, 0) + c]);
    return {count, sum[c] + count * shift, maximum(squares[c] - sum[c] * (sum[c] * (1 / count)), 0.f)};
  }
};

// mask_of sets the bits of the elements at which Relu passes a gradient. Those include NaN.
DEVICE u8 mask_of(Packed y) {
  u32 bits = 0;
  UNROLL for (int i = 0; i < VEC; i++) bits |= widen(y[i]) <= 0 ? 0 : 1 << i;
  return bits;
}

struct ApplyPass {
  struct Input { Packed x, residual; };

  Operands o;
  Normalizer normalizer;

  DEVICE ApplyPass(const Operands& o, Place place) : o(o), normalizer(o, place.column, true) {}

  DEVICE Input read(Index at) const { return {load<VEC>(o.x + at), RESIDUAL ? load<VEC>(o.residual + at) : Packed{}}; }

  DEVICE void use(const Input& input, Index at) const {
    Packed y = normalizer.output(normalizer.center(input.x), input.residual);
    store(o.y + at, y);
    if constexpr (MASK) o.mask[at / VEC] = mask_of(y);
  }
};
