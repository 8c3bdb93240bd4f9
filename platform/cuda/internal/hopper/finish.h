// What becomes of a product's sums: zero points, scale, bias, residual, epilogue and rounding, in that order.
//
// Go gives it the types Code, Sum, Bias, Scale and Result; whether there are OFFSETS, ZERO, ZERO_C, SCALE, BIAS and
// RESIDUAL; and lists of the epilogue's operands that vary only BY_ROW(X) or BY_COLUMN(X), and of one that arrives BY_SLOT(X).

constexpr int TILE_COLUMNS = Epilogue::GATED ? WIDTH / 2 : WIDTH;

// An integer sum gains its column's offset, and loses its column's zero point times the sum of its row of A.
struct Vectors {
  const u32* offsets;
  const Code* zero;
  const u32* row_sums;
  const Scale* scale;
  const Bias* bias;
  const Result* zero_c;
  Epilogue epilogue;
};

using Others = Epilogue::Operands<2>;

// What goes with the sums of two adjacent columns.
struct Columns {
  Pack<u32, 2> offsets;
  Pack<Code, 2> zero;
  Pack<Scale, 2> scale;
  Pack<Bias, 2> bias;
  Others others;
};

struct Row {
  u32 sum;
  Others others;
};

template <class Element>
DEVICE Pack<Element, 2> shuffled(Pack<Element, 2> pair, u32 lane) {
  if constexpr (sizeof(Element) == 2) {
    Words<Element, 2> both{pair};
    both.words[0] = shuffle(both.words[0], lane);
    return both.pack;
  } else if constexpr (sizeof(Element) == 1) {
    Pack<u8, 2> bytes = reinterpret_cast<Pack<u8, 2>&>(pair);
    const u32 word = shuffle(bytes[0] | bytes[1] << 8, lane);
    bytes = {u8(word), u8(word >> 8)};
    return reinterpret_cast<Pack<Element, 2>&>(bytes);
  } else {
    return {shuffle(pair[0], lane), shuffle(pair[1], lane)};
  }
}

// A tile's part of each vector. It is fetched before the products, and that of the columns is spread over a warp's lanes.
struct TileVectors {
  Columns held[(WIDTH + 63) / 64];
  Row rows[GROUP_TILES][2];
  i32 zero_c;

  DEVICE void fetch(const Vectors& from, u32 first_row, u32 first_column, u32 all_rows, u32 all_columns) {
    UNROLL for (int i = 0; i < (WIDTH + 63) / 64; i++) {
      const u32 sum = minimum<u32>(64 * i + threadIdx.x % 32 * 2, WIDTH - 2);
      const u32 column = minimum(first_column + sum % TILE_COLUMNS, all_columns - 2), at = sum / TILE_COLUMNS * all_columns + column;
      if constexpr (OFFSETS) held[i].offsets = load<2>(from.offsets + at);
      if constexpr (ZERO) held[i].zero = load<2>(from.zero + at);
      if constexpr (SCALE) held[i].scale = load<2>(from.scale + at);
      if constexpr (BIAS) held[i].bias = load<2>(from.bias + at);
      held[i].others = from.epilogue.read<2>(0, column);
    }
    UNROLL for (int i = 0; i < 2 * GROUP_TILES; i++) {
      const u32 row = minimum(first_row + i / 2 * 64 + i % 2 * 8 + threadIdx.x % 32 / 4, all_rows - 1);
      rows[i / 2][i % 2] = {ZERO ? from.row_sums[row] : 0, from.epilogue.read<2>(row, 0)};
    }
    zero_c = ZERO_C ? i32(widen(*from.zero_c)) : 0;
  }

  // Returns this lane's pair among the tile's eight sums from the given one.
  DEVICE Columns columns(int first) const {
    Columns own = held[first / 64];
    [[maybe_unused]] const u32 lane = first % 64 / 2 + threadIdx.x % 4;
    if constexpr (OFFSETS) own.offsets = shuffled(own.offsets, lane);
    if constexpr (ZERO) own.zero = shuffled(own.zero, lane);
    if constexpr (SCALE) own.scale = shuffled(own.scale, lane);
    if constexpr (BIAS) own.bias = shuffled(own.bias, lane);
#define SHUFFLE(operand) if (first < TILE_COLUMNS) own.others.operand = shuffled(own.others.operand, lane);
    BY_COLUMN(SHUFFLE)
    return own;
  }
};

template <class Number>
DEVICE Number corrected(Number sum, int i, const Row& row, const Columns& columns) {
  if constexpr (OFFSETS) sum += columns.offsets[i];
  if constexpr (ZERO) sum -= Number(widen(columns.zero[i])) * row.sum;
  return sum;
}

DEVICE Pack<f32, 2> rescaled(const Sum* sums, const Row& row, const Columns& columns) {
  Pack<f32, 2> pair;
  UNROLL for (int i = 0; i < 2; i++) {
    pair[i] = is_same<Sum, f32> ? sums[i] : f32(i32(corrected(sums[i], i, row, columns)));
    if constexpr (SCALE) pair[i] *= widen(columns.scale[i]);
    if constexpr (BIAS) pair[i] += widen(columns.bias[i]);
  }
  return pair;
}

template <class To>
DEVICE Pack<To, 2> rounded(Pack<f32, 2> pair, i32 zero) {
  if constexpr (sizeof(To) > 1) {
    return narrow<To>(pair);
  } else {
    // Adding 1.5 * 2^23 rounds to an integer in the low bits, at four times the rate of a conversion.
    const f32 lowest = (is_same<To, i8> ? -128 : 0) - zero;
    Pack<To, 2> codes;
    UNROLL for (int i = 0; i < 2; i++) codes[i] = To(__float_as_uint(fminf(fmaxf(pair[i], lowest), lowest + 255) + 0x1.8p23f) + zero);
    return codes;
  }
}

// Returns the results of two sums. Of the others, only those that are in no list are used.
template <class To = Result>
DEVICE Pack<To, 2> finished(const Sum* sums, const Row& row, const Columns& own, const Columns& partner, Pack<To, 2> staged,
                            Others others, i32 zero_c) {
  if constexpr (is_same<To, i32>) {
    return {i32(corrected(sums[0], 0, row, own)), i32(corrected(sums[1], 1, row, own))};
  } else {
    auto pair = rescaled(sums, row, own), partners = Epilogue::GATED ? rescaled(sums + TILE_COLUMNS / 2, row, partner) : pair;
    if constexpr (RESIDUAL) pair[0] += widen(staged[0]), pair[1] += widen(staged[1]);
#define OF_ROW(operand) others.operand = row.others.operand;
#define OF_COLUMN(operand) others.operand = own.others.operand;
#define OF_SLOT(operand) others.operand = staged;
    BY_ROW(OF_ROW) BY_COLUMN(OF_COLUMN) BY_SLOT(OF_SLOT)
    return rounded<To>(Epilogue::apply(pair, partners, others), zero_c);
  }
}
