// The sums that take the zero points out of a product of integers, as finish.h uses them. A warp takes a row of B or of A.
//
// Go gives it T, Code, ZERO, EARLY_BIAS and SUMMING_WARPS.

template <class Byte>
DEVICE u32 sum_of_row(const Byte* matrix, u32 row, u32 terms) {
  u32 sum = 0;
  for (u32 k = threadIdx.x % 32 * 16; k < terms; k += 32 * 16) {
    const auto words = load<4>(reinterpret_cast<const u32*>(matrix + u64(row) * terms + k));
    UNROLL for (int i = 0; i < 4; i++) {
      if constexpr (is_same<Byte, i8>) asm("dp4a.s32.s32 %0, %1, 0x01010101, %0;" : "+r"(sum) : "r"(words[i]));
      else asm("dp4a.u32.u32 %0, %1, 0x01010101, %0;" : "+r"(sum) : "r"(words[i]));
    }
  }
  return __reduce_add_sync(~0u, sum);
}

KERNEL(32 * SUMMING_WARPS) zero_point_sums(const T* a, const Code* b, const u32* bias, const Code* zero, const T* zero_a,
                                           u32* offsets, u32* row_sums, u32 rows_of_a, u32 rows_of_b, u32 terms) {
  let_next_kernel_start();
  wait_for_previous_kernel();
  const u32 row = blockIdx.x * SUMMING_WARPS + threadIdx.x / 32;
  if (row < rows_of_b) {
    const u32 sum = sum_of_row(b, row, terms) - (ZERO ? terms * zero[row] : 0);
    offsets[row] = (EARLY_BIAS ? bias[row] : 0) - *zero_a * sum;
  } else if (row - rows_of_b < rows_of_a) {
    row_sums[row - rows_of_b] = sum_of_row(a, row - rows_of_b, terms);
  }
}
