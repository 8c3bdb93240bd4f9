// The tile layer's section for the MFMA of AMD's CDNA, from gfx90a. tile.h says what each section defines.
//
// The instruction gives a lane part of a column of its result. With the factors swapped that is part of a row, laid out
// just as an operand is.

[[maybe_unused]] constexpr int LANES = 64, LANE_ROWS = 1, LANE_COLUMNS = 4, RUN = 4, ROW_LANES = 4, ROW_STRIDE = 16, GRAIN = 4;
constexpr bool ASYNC = false;

// With room for two waves on each SIMD, the compiler keeps the sums in ordinary registers. It otherwise copies them to
// and from the accumulation registers at every step.
#undef RESIDENT_KERNEL
#define RESIDENT_KERNEL(threads, blocks) extern "C" __global__ void __launch_bounds__(threads, 2)

DEVICE u32 lane() { return threadIdx.x % LANES; }
DEVICE u32 lane_row(int) { return lane() % 16; }
DEVICE u32 lane_column(int j) { return lane() / 16 * 4 + j; }

DEVICE void cp_async_commit() {}
template <int> DEVICE void cp_async_wait() {}

using Tile = f32 __attribute__((ext_vector_type(4)));
using Operand = i16 __attribute__((ext_vector_type(4)));

template <bool LEFT, bool TRANSPOSED, class At> DEVICE Operand read_operand(At at) {
  if constexpr (TRANSPOSED) {
    Operand x;
    UNROLL for (int j = 0; j < 4; j++) x[j] = at(lane_column(j), lane_row(0))->bits;
    return x;
  } else {
    return __builtin_bit_cast(Operand, load<4>(at(lane_row(0), lane_column(0))));
  }
}

DEVICE void mma(Tile& sums, Operand left, Operand right) {
  using Halves = _Float16 __attribute__((ext_vector_type(4)));
  if constexpr (is_same<T, f16>) {
    sums = __builtin_amdgcn_mfma_f32_16x16x16f16(Halves(right), Halves(left), sums, 0, 0, 0);
  } else {
    sums = __builtin_amdgcn_mfma_f32_16x16x16bf16_1k(right, left, sums, 0, 0, 0);
  }
}

#ifdef __gfx942__
template <class L, class R> DEVICE void mma_bytes(Tile& sums, Operand left, Operand right) {
  using Integers = i32 __attribute__((ext_vector_type(4)));
  constexpr u64 TOP_BITS = 0x8080808080808080;
  i64 l = __builtin_bit_cast(u64, left) ^ (is_same<L, u8> ? TOP_BITS : 0), r = __builtin_bit_cast(u64, right) ^ (is_same<R, u8> ? TOP_BITS : 0);
  if constexpr (!is_same<Wide<L>, f32>) {
    sums = __builtin_bit_cast(Tile, __builtin_amdgcn_mfma_i32_16x16x32_i8(r, l, __builtin_bit_cast(Integers, sums), 0, 0, 0));
  } else if constexpr (R::E4M3) {
    sums = L::E4M3 ? __builtin_amdgcn_mfma_f32_16x16x32_fp8_fp8(r, l, sums, 0, 0, 0) : __builtin_amdgcn_mfma_f32_16x16x32_fp8_bf8(r, l, sums, 0, 0, 0);
  } else {
    sums = L::E4M3 ? __builtin_amdgcn_mfma_f32_16x16x32_bf8_fp8(r, l, sums, 0, 0, 0) : __builtin_amdgcn_mfma_f32_16x16x32_bf8_bf8(r, l, sums, 0, 0, 0);
  }
}
#endif

DEVICE Operand as_left(Tile x) { return __builtin_bit_cast(Operand, narrow<T>(__builtin_bit_cast(Pack<f32, 4>, x))); }
