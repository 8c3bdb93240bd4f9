// The operands of mma.sync for f32, which it rounds to TF32, after tile_sync.h.
//
// The instruction gives a lane terms t and t + 4 of each eight, but its sums in columns 2 t and 2 t + 1. as_left moves
// nothing between lanes, so its terms are out of order. A TRANSPOSED operand has them in the same order, and serves only
// as the right one of such a product.

// An operand has the squares of its first eight terms, and then those of the rest.
struct Operand {
  Squares eight[2];
};

#ifdef __CUDA_ARCH__
// The matrix unit would cut the other bits off, which makes every product a little too small.
DEVICE u32 to_tf32(f32 x) {
  u32 bits;
#if __CUDA_ARCH__ >= 900
  asm("cvt.rn.tf32.f32 %0, %1;" : "=r"(bits) : "f"(x));
#else
  asm("cvt.rna.tf32.f32 %0, %1;" : "=r"(bits) : "f"(x));
#endif
  return bits;
}

DEVICE void mma_m16n8k8(f32& c0, f32& c1, f32& c2, f32& c3, Squares a, u32 b0, u32 b1) {
  asm("mma.sync.aligned.m16n8k8.row.col.f32.tf32.tf32.f32 {%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};"
      : "+f"(c0), "+f"(c1), "+f"(c2), "+f"(c3) : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "r"(b0), "r"(b1));
}
#endif

template <bool LEFT, bool TRANSPOSED, class At> DEVICE Operand read_operand(At at) {
  static_assert(!(LEFT && TRANSPOSED));
  u32 low = lane() / 8 % 2, high = lane() / 16;
  Operand x;
  UNROLL for (int e = 0; e < 2; e++) {
    if constexpr (TRANSPOSED) {
      UNROLL for (int s = 0; s < 4; s++) x.eight[e][s] = to_tf32(*at(lane_column(2 * e + s % 2), lane_row(s / 2)));
    } else {
      Squares read = ldmatrix<false>(at(lane() % 8 + 8 * (LEFT ? low : high), 8 * e + 4 * (LEFT ? high : low)));
      UNROLL for (int s = 0; s < 4; s++) x.eight[e][s] = to_tf32(__uint_as_float(read[s]));
    }
  }
  return x;
}

DEVICE void mma(Tile& sums, Operand left, Operand right) {
  UNROLL for (int e = 0; e < 2; e++) {
    mma_m16n8k8(sums[0], sums[1], sums[4], sums[5], left.eight[e], right.eight[e][0], right.eight[e][1]);
    mma_m16n8k8(sums[2], sums[3], sums[6], sums[7], left.eight[e], right.eight[e][2], right.eight[e][3]);
  }
}

DEVICE Operand as_left(Tile x) {
  Operand left;
  UNROLL for (int e = 0; e < 2; e++) UNROLL for (int s = 0; s < 4; s++) left.eight[e][s] = to_tf32(x[s % 2 * LANE_COLUMNS + 2 * e + s / 2]);
  return left;
}
