// Walks the index space in order, with the blocks from FIRST_BLOCK on.

// The first FULL_BLOCKS blocks give each thread REPEATS packs, and test no bounds. The rest give each thread one point.
DEVICE void walk(const Operands& o) {
  constexpr Index STRIDE = THREADS * PACK, SPAN = STRIDE * REPEATS;
  u32 block = blockIdx.x - FIRST_BLOCK;
  if constexpr (FULL_BLOCKS * SPAN < POINTS) {
    if (block + 1 > FULL_BLOCKS) {
      Point at{Index(FULL_BLOCKS * SPAN + Index(block - FULL_BLOCKS) * THREADS + threadIdx.x)};
      if (at.i < Index(POINTS)) commit(o, at, compute<1>(o, at));
      return;
    }
  }
  if constexpr (FULL_BLOCKS > 0) {
    Index first = block * SPAN + threadIdx.x * PACK;
    Results<PACK> results[REPEATS];
    UNROLL for (int r = 0; r < REPEATS; r++) results[r] = compute<PACK>(o, Point{first + r * STRIDE});
    UNROLL for (int r = 0; r < REPEATS; r++) commit(o, Point{first + r * STRIDE}, results[r]);
  }
}
