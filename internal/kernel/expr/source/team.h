// A team is LANES threads, STRIDE apart, that share one slice of one job. The grid has BLOCKS blocks for each slice.
// One slice alone may begin at another FIRST_BLOCK than 0.

DEVICE u32 team_lane() { return threadIdx.x / STRIDE % LANES; }
DEVICE u32 team_slice() { return SLICES > 1 ? blockIdx.x / BLOCKS : 0; }

DEVICE Index team_job() {
  Index block = SLICES > 1 ? blockIdx.x % BLOCKS : blockIdx.x - FIRST_BLOCK;
  return block * (THREADS / LANES) + threadIdx.x / (STRIDE * LANES) * STRIDE + threadIdx.x % STRIDE;
}

// team_total gives each lane the total of all. The whole block must call it.
template <class Total> DEVICE Total team_total(Total x) {
  constexpr int REACH = STRIDE * LANES, APART = STRIDE > WARP_SIZE ? STRIDE : WARP_SIZE;
  UNROLL for (int mask = STRIDE; mask < REACH && mask < WARP_SIZE; mask *= 2) x = x + x.exchanged(mask);
  if constexpr (REACH > APART) {
    __shared__ Total posted[THREADS];
    posted[threadIdx.x] = x;
    __syncthreads();
    const Total* team = posted + threadIdx.x / REACH * REACH + threadIdx.x % STRIDE;
    x = team[0];
    UNROLL for (int i = APART; i < REACH; i += APART) x = x + team[i];
    __syncthreads();
  }
  return x;
}
