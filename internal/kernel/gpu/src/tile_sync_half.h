// The operands of mma.sync for halves, after tile_sync.h.

// A left operand has its squares down first, and a right one across first.
using Operand = Squares;

template <bool LEFT, bool TRANSPOSED, class At> DEVICE Operand read_operand(At at) {
  u32 low = lane() / 8 % 2 * 8, high = lane() / 16 * 8;
  constexpr bool DOWN_FIRST = LEFT != TRANSPOSED;
  return ldmatrix<TRANSPOSED>(at(lane() % 8 + (DOWN_FIRST ? low : high), DOWN_FIRST ? high : low));
}

DEVICE void mma(Tile& sums, Operand left, Operand right) {
  mma_m16n8k16<T>(sums[0], sums[1], sums[4], sums[5], left, right[0], right[1]);
  mma_m16n8k16<T>(sums[2], sums[3], sums[6], sums[7], left, right[2], right[3]);
}

DEVICE Operand as_left(Tile x) {
  Words<T, 8> rounded{narrow<T>(x)};
  return {{rounded.words[0], rounded.words[2], rounded.words[1], rounded.words[3]}};
}
