// The tile layer's section for the WMMA of AMD's RDNA, in waves of 32. tile.h says what each section defines.
// Go gives it GFX11, which is false for gfx12.
//
// The factors are swapped, as for MFMA. On gfx12 a lane holds half of a line's terms: which half matters nothing, so
// long as both factors agree. On gfx11 it holds them all, and gets every second result of a row, so the right factor's
// lines are dealt out such that those results are adjacent.

[[maybe_unused]] constexpr int LANES = 32, LANE_ROWS = 1, LANE_COLUMNS = 8, RUN = 8, ROW_LANES = 2, ROW_STRIDE = 16, GRAIN = 8;
constexpr bool ASYNC = false;
constexpr int LANE_TERMS = GFX11 ? 16 : 8;

DEVICE u32 lane() { return threadIdx.x % LANES; }
DEVICE u32 lane_row(int) { return lane() % 16; }
DEVICE u32 lane_column(int j) { return lane() / 16 * 8 + j; }

DEVICE void cp_async_commit() {}
template <int> DEVICE void cp_async_wait() {}

using Tile = f32 __attribute__((ext_vector_type(8)));
using Operand = i16 __attribute__((ext_vector_type(LANE_TERMS)));

template <bool LEFT, bool TRANSPOSED, class At> DEVICE Operand read_operand(At at) {
  u32 line = GFX11 && !LEFT ? lane() % 2 * 8 + lane() % 16 / 2 : lane() % 16, first = GFX11 ? 0 : lane_column(0);
  if constexpr (TRANSPOSED) {
    Operand x;
    UNROLL for (int j = 0; j < LANE_TERMS; j++) x[j] = at(first + j, line)->bits;
    return x;
  } else {
    Pack<T, 8> grains[LANE_TERMS / 8];
    UNROLL for (int j = 0; j < LANE_TERMS; j += 8) grains[j / 8] = load<8>(at(line, first + j));
    return __builtin_bit_cast(Operand, grains);
  }
}

template <class Bits> DEVICE void mma(Tile& sums, Bits left, Bits right) {
  using Halves = _Float16 __attribute__((ext_vector_type(sizeof(Bits) / 2)));
  if constexpr (GFX11 && is_same<T, f16>) {
    sums = __builtin_amdgcn_wmma_f32_16x16x16_f16_w32(Halves(right), Halves(left), sums);
  } else if constexpr (GFX11) {
    sums = __builtin_amdgcn_wmma_f32_16x16x16_bf16_w32(right, left, sums);
  } else if constexpr (is_same<T, f16>) {
    sums = __builtin_amdgcn_wmma_f32_16x16x16_f16_w32_gfx12(Halves(right), Halves(left), sums);
  } else {
    sums = __builtin_amdgcn_wmma_f32_16x16x16_bf16_w32_gfx12(right, left, sums);
  }
}

DEVICE Operand as_left(Tile x) {
  auto own = __builtin_bit_cast(Pack<u32, 4>, narrow<T>(__builtin_bit_cast(Pack<f32, 8>, x)));
  Pack<u32, LANE_TERMS / 2> words;
  UNROLL for (int j = 0; j < LANE_TERMS / 2; j++) {
    u32 other = GFX11 ? shuffle_xor(own[j % 4], 16) : own[j % 4];
    words[j] = lane() / 16 == u32(j / 4) ? own[j % 4] : other;
  }
  return __builtin_bit_cast(Operand, words);
}
