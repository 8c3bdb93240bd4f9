// How batch normalisation walks a tensor of [outer, CHANNELS, INNER], whatever its layout.
//
// The tensor is a table of packs of VEC elements. A column is VEC channels when INNER is 1, and otherwise one channel.
// A block is TILE columns wide and DEPTH rows deep, and a thread keeps to one column, so that it works out its
// channels' coefficients once. A mask has a byte for each pack.

constexpr int OWNED = VEC == 1 || INNER == 1 ? VEC : 1;  // channels in a column
constexpr int THREADS = TILE * DEPTH;
constexpr Index COLUMNS = CHANNELS / OWNED;
constexpr Index TILES = (COLUMNS + TILE - 1) / TILE;

using Packed = Pack<T, VEC>;
using Values = Pack<f32, VEC>;
using PerChannel = Pack<f32, OWNED>;

// owner says which of a column's channels an element of a pack belongs to.
DEVICE int owner(int element) { return element % OWNED; }

DEVICE Index position(Index column, Index row) {
  const Index RUN = INNER == 1 ? 1 : INNER / VEC;  // rows of a column that are adjacent in memory
  return (row / RUN * CHANNELS + column * OWNED) * INNER + row % RUN * VEC;
}

struct Place {
  Index tile, column, row;
  DEVICE explicit Place(Index tile) : tile(tile), column(tile * TILE + threadIdx.x % TILE), row(threadIdx.x / TILE) {}
  DEVICE bool inside() const { return COLUMNS % TILE == 0 || column < COLUMNS; }
};

// chunks counts the runs of rows from which each thread of a block takes so many packs.
DEVICE Index chunks(int packs) { return (Index(ROWS) + DEPTH * packs - 1) / (DEPTH * packs); }

// population counts the values of a channel.
DEVICE f32 population() { return f32(Index(ROWS) * (VEC / OWNED)); }

// visit passes this thread's share of a chunk to a pass, reading all of it before using any.
template <int PACKS, class Pass> DEVICE void visit(Pass& pass, Place place, Index chunk) {
  Index row = chunk * (DEPTH * PACKS) + place.row;
  if (ROWS % (DEPTH * PACKS) == 0 || chunk + 1 < chunks(PACKS)) {
    decltype(pass.read(0)) inputs[PACKS];
    UNROLL for (int i = 0; i < PACKS; i++) inputs[i] = pass.read(position(place.column, row + i * DEPTH));
    UNROLL for (int i = 0; i < PACKS; i++) pass.use(inputs[i], position(place.column, row + i * DEPTH));
  } else {
    ROLLED for (; row < ROWS; row += DEPTH) {
      Index at = position(place.column, row);
      pass.use(pass.read(at), at);
    }
  }
}

DEVICE f32 inverse_deviation(f32 variance) { return rsqrtf(variance + EPSILON); }

// Normalizer computes the output. Its multiply-add is explicit, so that every kernel gets the same bits.
struct Normalizer {
  PerChannel mean, gain, offset;

  template <class Operands> DEVICE Normalizer(const Operands& o, Index column, bool has_offset) {
    Index channel = column * OWNED;
    PerChannel scale = load<OWNED>(o.scale + channel), variance = load<OWNED>(o.variance + channel);
    mean = load<OWNED>(o.mean + channel);
    offset = has_offset ? load<OWNED>(o.offset + channel) : PerChannel{};
    UNROLL for (int c = 0; c < OWNED; c++) gain[c] = scale[c] * inverse_deviation(variance[c]);
  }

  DEVICE Values center(Packed x) const {
    Values v = widen(x);
    UNROLL for (int i = 0; i < VEC; i++) v[i] -= mean[owner(i)];
    return v;
  }

  DEVICE Packed output(Values centered, Packed residual = {}) const {
    Values y;
    UNROLL for (int i = 0; i < VEC; i++) {
      y[i] = fmaf(centered[i], gain[owner(i)], offset[owner(i)]);
      y[i] = Activation::apply(RESIDUAL ? y[i] + widen(residual[i]) : y[i]);
    }
    return narrow<T>(y);
  }
};

// fold merges the HEIGHT rows of a table in shared memory into the first, pairwise. The whole block must call it.
template <int BLOCK, int HEIGHT, int WIDTH, class Total> DEVICE void fold(Total* table) {
  __syncthreads();
  if constexpr (HEIGHT > 1) {
    constexpr int KEPT = (HEIGHT + 1) / 2;
    ROLLED for (u32 i = threadIdx.x; i < (HEIGHT - KEPT) * WIDTH; i += BLOCK) table[i].merge(table[i + KEPT * WIDTH]);
    fold<BLOCK, KEPT, WIDTH>(table);
  }
}

// summarize runs a pass over every step'th chunk of a tile, and calls emit with each channel and its total.
template <class Pass, class Operands, class Emit>
DEVICE void summarize(const Operands& o, Place place, Index first, Index step, Emit emit) {
  using Total = decltype(Pass(o, place, first).total(0));
  __shared__ Total table[THREADS * OWNED];
  if (place.inside()) {
    Pass pass(o, place, first);
    ROLLED for (Index chunk = first; chunk < chunks(SUM_PACKS); chunk += step) {
      visit<SUM_PACKS>(pass, place, chunk);
    }
    UNROLL for (int c = 0; c < OWNED; c++) table[threadIdx.x * OWNED + c] = pass.total(c);
  } else {
    UNROLL for (int c = 0; c < OWNED; c++) table[threadIdx.x * OWNED + c] = Total{};
  }
  fold<THREADS, DEPTH, TILE * OWNED>(table);
  ROLLED for (u32 i = threadIdx.x; i < TILE * OWNED; i += THREADS) {
    Index channel = place.tile * (TILE * OWNED) + i;
    if (channel < CHANNELS) emit(channel, table[i]);
  }
}
