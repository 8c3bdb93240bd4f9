// sum_teams adds up the values of TEAMS teams of PACKS adjacent threads each, and stores the PACKS packs that result.
// The whole block must call it.
template <int PACKS, int TEAMS, int N> DEVICE void sum_teams(Pack<f32, N> values, f32* to) {
  __shared__ Pack<f32, N> posted[PACKS * TEAMS];
  if (threadIdx.x < PACKS * TEAMS) posted[threadIdx.x] = values;
  __syncthreads();
  for (u32 i = threadIdx.x; i < PACKS * N; i += blockDim.x) {
    f32 total = 0;
    _Pragma("unroll 8") for (int team = 0; team < TEAMS; team++) total += ((const f32*)posted)[team * PACKS * N + i];
    to[i] = total;
  }
}
