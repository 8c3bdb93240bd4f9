// How the two layers of chained.cu end, if they are of integers. Go gives it the second's rescaler.h in namespace next.
// The names are as in chained_halves.h. The table has the Columns of all the first layer's tiles of filters, and then of the second's.

#define ENDINGS_PARAMETERS ENDING_PARAMETERS, const next::Bias *next_bias, const f32 *next_scale, const next::Coded *zero_z
#define ENDINGS_ARGUMENTS ENDING_ARGUMENTS, next_bias, next_scale, zero_z

template <class R>
struct Piece {
  static constexpr bool ADDS = R::ADDS;
  const R& rescaler;
  u32 table;

  DEVICE void finish(const i32 (&sums)[TILE_FILTERS / 2], int j, u32 (&fragment)[4]) const { finish_fragment(rescaler, table, sums, j, fragment); }
};

struct Endings {
  static constexpr int NEXT_AT = FILTER_TILES * Ending::TABLE_BYTES;
  u32 table;
  Rescaler rescaler;
  next::Rescaler next_rescaler;

  // What it leaves unset goes with columns that are not stored, and that the second layer does not read.
  static DEVICE void prepare(u32 table, ENDINGS_PARAMETERS) {
    wait_for_filters();
    for (int i = threadIdx.x; i < FILTERS; i += blockDim.x) at_shared<Columns>(table)[i / 4].set(i % 4, i, bias, scale);
    for (int i = threadIdx.x; i < NEXT_FILTERS; i += blockDim.x)
      at_shared<next::Rescaler::Columns>(table + NEXT_AT)[i / 4].set(i % 4, i, next_bias, next_scale);
  }

  DEVICE Endings(u32 table, ENDINGS_PARAMETERS) : table(table), rescaler(RESCALER_ARGUMENTS), next_rescaler(zero_z) {}

  DEVICE Piece<Rescaler> first(int filter) const { return {rescaler, u32(table + filter / 4 * sizeof(Columns))}; }
  DEVICE Piece<next::Rescaler> second(int filter) const { return {next_rescaler, u32(table + NEXT_AT + filter / 4 * sizeof(Columns))}; }
};
