// How the two layers of chained.cu end, if they are of halves. Go gives it NEXT_BIAS and NextActivation.

#define ENDINGS_PARAMETERS const u32 *bias, const u32 *shortcut_bias, const u32 *next_bias
#define ENDINGS_ARGUMENTS bias, shortcut_bias, next_bias

// A Piece is the ending of one tile of filters. ADDS says that it has a residual.
template <class Function, bool HAS_RESIDUAL>
struct Piece {
  static constexpr bool ADDS = HAS_RESIDUAL;
  BiasPair biases[8];

  // finish makes the j'th of the tile's four fragments, over that of its residual.
  DEVICE void finish(const f32 (&sums)[32], int j, u32 (&fragment)[4]) const {
    UNROLL for (int i = 0; i < 4; i++) {
      f32 low = sums[8 * j + 2 * i] + biases[2 * j + i / 2].low(), high = sums[8 * j + 2 * i + 1] + biases[2 * j + i / 2].high();
      if constexpr (ADDS) low += low_half(fragment[i]), high += high_half(fragment[i]);
      fragment[i] = activate_pair<Function>(low, high);
    }
  }
};

struct Endings {
  const u32 *bias, *shortcut_bias, *next_bias;

  static DEVICE void prepare(u32, const u32*, const u32*, const u32*) {}

  DEVICE Endings(u32, ENDINGS_PARAMETERS) : bias(bias), shortcut_bias(shortcut_bias), next_bias(next_bias) {}

  DEVICE auto first(int filter) const {
    Piece<Activation, RESIDUAL> piece;
    UNROLL for (int j = 0; j < 8; j++) {
      if (FILTERS % TILE_FILTERS == 0 || filter + 8 * j < FILTERS) piece.biases[j] = bias_pair(bias, shortcut_bias, filter / 2 + 4 * j + threadIdx.x % 4);
    }
    return piece;
  }

  DEVICE auto second(int filter) const {
    Piece<NextActivation, false> piece;
    UNROLL for (int j = 0; j < 8; j++) {
      if (NEXT_BIAS && filter + 8 * j < NEXT_FILTERS) piece.biases[j].own = next_bias[filter / 2 + 4 * j + threadIdx.x % 4];
    }
    return piece;
  }
};
