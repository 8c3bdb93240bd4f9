// Either norm_columns sums the gradients of the parameters, or if FUSED each block of norm_rows does, over the many
// rows that it then takes. CARRIED, COPIED and SUMMED are those of joined.Branches, and the last needs FUSED.

// Sums are the gradients of N adjacent parameters.
template <int N> struct Sums {
  Pack<f32, N> scale, offset, bias;

  DEVICE void write(Index part, Index channel, P* dscale, P* doffset, Added* dbias, f32* partials) const {
    if constexpr (SCALE && PARTS > 1) store(partials + (SETS * part * CHANNELS + channel), scale);
    if constexpr (OFFSET && PARTS > 1) store(partials + ((SETS * part + 1) * CHANNELS + channel), offset);
    if constexpr (SUMMED && PARTS > 1) store(partials + ((SETS * part + 2) * CHANNELS + channel), bias);
    if constexpr (SCALE && PARTS == 1) store(dscale + channel, narrow<P>(scale));
    if constexpr (OFFSET && PARTS == 1) store(doffset + channel, narrow<P>(offset));
    if constexpr (SUMMED && PARTS == 1) store(dbias + channel, narrow<Added>(bias));
  }
};

struct Inputs {
  StripOf<Result> dy;
  Strip x, carried;
  f32 mean, inverse;
};

// across_teams gives the block's first team the sum of every team's values.
DEVICE Values across_teams(Values v) {
  if constexpr (THREADS > LANES) {
    __shared__ Values posted[THREADS];
    posted[threadIdx.x] = v;
    __syncthreads();
    if (threadIdx.x < LANES) {
      ROLLED for (int other = LANES; other < THREADS; other += LANES) {
        UNROLL for (int j = 0; j < VEC; j++) v[j] += posted[other + threadIdx.x][j];
      }
    }
    __syncthreads();
  }
  return v;
}

RESIDENT_KERNEL(THREADS, RESIDENT) norm_rows(OPERANDS) {
  const Index TEAMS = Index(PARTS) * (THREADS / LANES), ROUNDS = FUSED ? (ROWS + TEAMS - 1) / TEAMS : 1;
  auto fetch = [&](Index row) {
    return Inputs{{dy, {row}}, {x, {row}}, {carried, {CARRIED ? row : Index(ROWS)}},
                  CENTRED && row < ROWS ? means[row] : 0, row < ROWS ? inverses[row] : 0};
  };
  Sums<VEC> sums[FUSED ? EACH : 1] = {};
  Inputs next = fetch(Row::job());
  const P* factors = scale;
  if constexpr (FUSED && SCALE) {
    // Even from the cache, a load of the scale would wait its turn behind those of the next row.
    __shared__ Pack<P, VEC> staged[FUSED ? COUNT / VEC : 1];
    for (u32 i = threadIdx.x; i < COUNT / VEC; i += THREADS) store(&staged[i][0], load<VEC>(scale + i * VEC));
    __syncthreads();
    factors = &staged[0][0];
  }
  ROLLED for (Index round = 0; round < ROUNDS; round++) {
    Inputs in = next;
    Share share = in.x.share;
    // Few threads fit beside their sums, so the next row must already be on its way.
    if constexpr (FUSED) next = fetch(share.row + TEAMS);
    auto standard = [&](Index i) {
      Values z = in.x[i];
      UNROLL for (int j = 0; j < VEC; j++) z[j] = (z[j] - in.mean) * in.inverse;
      return z;
    };
    auto scaled = [&](Index i) {
      Values g = in.dy[i];
      if constexpr (SCALE) {
        Values factor = parameters(factors, share, i);
        UNROLL for (int j = 0; j < VEC; j++) g[j] *= factor[j];
      }
      return g;
    };

    f32 shift = 0, slope = 0;
    each_pack([&](Index i) {
      if (!share.has(i)) return;
      Values z = standard(i), g = scaled(i);
      UNROLL for (int j = 0; j < VEC; j++) shift += g[j], slope += g[j] * z[j];
      if constexpr (FUSED) {
        g = in.dy[i];
        UNROLL for (int j = 0; j < VEC; j++) sums[i].offset[j] += g[j], sums[i].scale[j] += g[j] * z[j];
      }
    });
    shift = CENTRED ? Row::sum(shift) * f32(1.0 / COUNT) : 0;
    slope = Row::sum(slope) * f32(1.0 / COUNT);
    if (share.row >= ROWS) continue;
    each_pack([&](Index i) {
      Values z = standard(i), g = scaled(i);
      UNROLL for (int j = 0; j < VEC; j++) g[j] = (g[j] - shift - z[j] * slope) * in.inverse;
      if constexpr (CARRIED) {
        Values addend = in.carried[i];
        UNROLL for (int j = 0; j < VEC; j++) g[j] += addend[j];
      }
      share.write(dx, i, g);
      if constexpr (COPIED) share.write(dadded, i, g);
      if constexpr (SUMMED) {
        UNROLL for (int j = 0; j < VEC; j++) sums[i].bias[j] += g[j];
      }
    });
  }

  if constexpr (FUSED) {
    each_pack([&](Index i) {
      Sums<VEC> all{SCALE ? across_teams(sums[i].scale) : Values{}, OFFSET ? across_teams(sums[i].offset) : Values{},
                    SUMMED ? across_teams(sums[i].bias) : Values{}};
      if (threadIdx.x < LANES && Share::column(i) < COUNT) all.write(block_index(), Share::column(i), dscale, doffset, dbias, partials);
    });
  }
}

// The tensor is [LINES, CHANNELS, REPEAT] here. A team takes a part of one channel, or of a pack of them.
KERNEL(COLUMN_THREADS) norm_columns(OPERANDS) {
  using Column = Team<COLUMN_THREADS, COLUMN_THREADS / COLUMN_STRIDE, COLUMN_STRIDE>;
  constexpr int N = VEC == 1 || REPEAT > 1 ? 1 : VEC;
  const Index LINES = Index(ROWS) * COUNT / CHANNELS / REPEAT, PACKS = REPEAT > 1 ? REPEAT / VEC : 1;
  constexpr Index SPAN = COLUMN_THREADS / COLUMN_STRIDE, JOBS = (CHANNELS / N + COLUMN_STRIDE - 1) / COLUMN_STRIDE * COLUMN_STRIDE;
  Index part = Column::job() / JOBS, channel = Column::job() % JOBS * N;
  bool live = part < PARTS && channel < CHANNELS;
  Sums<N> sums = {};
#pragma unroll 4
  for (Index i = part * SPAN + Column::lane(); live && i < LINES * PACKS; i += PARTS * SPAN) {
    Index line = i / PACKS, row = line / (LINES / (ROWS / GROUPS)) * GROUPS + channel / WIDTH;
    Index at = (line * CHANNELS + channel) * REPEAT + i % PACKS * VEC;
    Values g = widen(load<VEC>(dy + at)), v = widen(load<VEC>(x + at));
    f32 mean = CENTRED ? means[row] : 0, inverse = inverses[row];
    UNROLL for (int j = 0; j < VEC; j++) sums.offset[j % N] += g[j], sums.scale[j % N] += g[j] * ((v[j] - mean) * inverse);
  }
  UNROLL for (int j = 0; j < N; j++) sums.scale[j] = Column::sum(sums.scale[j]), sums.offset[j] = Column::sum(sums.offset[j]);
  if (live && Column::lane() == 0) sums.write(part, channel, dscale, doffset, dbias, partials);
}
