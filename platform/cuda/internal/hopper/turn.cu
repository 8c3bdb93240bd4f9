// The tensor cores take f32 only with its terms adjacent, so a factor that is stored otherwise is turned first.
// A block turns a square of TURN_SIDE. All sizes are multiples of 4.

constexpr int TURN_PACKS = TURN_SIDE / 4;

struct Factor {
  const f32* from;
  f32* to;
  u64 rows, leading;
};

// Each thread turns 4 by 4 in its registers, and shared memory makes both the reads and the writes whole lines.
DEVICE void turn_square(Factor f, u32 terms, u32 square) {
  __shared__ Pack<f32, 4> turned[TURN_SIDE][TURN_PACKS];
  const u32 across = (f.rows + TURN_SIDE - 1) / TURN_SIDE, first_row = square % across * TURN_SIDE, first_term = square / across * TURN_SIDE;
  const u32 x = threadIdx.x % TURN_PACKS, y = threadIdx.x / TURN_PACKS;
  if (first_row + 4 * x < f.rows && first_term + 4 * y < terms) {
    Pack<f32, 4> read[4];
    UNROLL for (int i = 0; i < 4; i++) read[i] = load<4>(f.from + (first_term + 4 * y + i) * f.leading + first_row + 4 * x);
    UNROLL for (int i = 0; i < 4; i++) turned[4 * x + i][y ^ x] = {read[0][i], read[1][i], read[2][i], read[3][i]};
  }
  __syncthreads();
  if (first_row + 4 * y < f.rows && first_term + 4 * x < terms) {
    UNROLL for (int i = 0; i < 4; i++) store(f.to + u64(first_row + 4 * y + i) * terms + first_term + 4 * x, turned[4 * y + i][x ^ y]);
  }
}

KERNEL(TURN_PACKS * TURN_PACKS)
turn_factors(const f32* a, const f32* b, f32* new_a, f32* new_b, u64 rows_a, u64 leading_a, u64 rows_b, u64 leading_b, u64 terms, u64 squares_a) {
  let_next_kernel_start();
  wait_for_previous_kernel();
  const bool first = blockIdx.x < squares_a;
  turn_square(first ? Factor{a, new_a, rows_a, leading_a} : Factor{b, new_b, rows_b, leading_b}, terms, blockIdx.x - (first ? 0 : squares_a));
}
