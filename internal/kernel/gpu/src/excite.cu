// Squeeze-and-excite of images that are [IMAGES, PIXELS, CHANNELS], in packs of VEC.
//
//   SLAB, PARTS   A block of squeeze or of excite takes SLAB channels of one of an image's PARTS.
//   SUMS          So many partial sums of each channel of each image are in the workspace, from squeeze or a convolution.
//   HIDDEN        The units between the two layers. Each block of excite computes them all again, unless they are APART.
//   MEAN_LANES, EXPAND_LANES   The threads that share one mean, and one row of the second layer.
//   Reduce, Expand, Epilogue   The epilogues of those layers and of the result.

#define PARAMETERS                                                                                               \
  const T *x, T *y, const T *reduce_w, const T *reduce_bias, const T *expand_w, const T *expand_bias, f32 *sums \
      EPILOGUE_PARAMETERS

using Values = Pack<f32, VEC>;

// Layer is ROWS rows of weights, of TERMS each, which it holds in registers. A team of LANES takes a row in each round.
template <int ROWS, int TERMS, int LANES, bool BIAS, class Activation> struct Layer {
  static constexpr int RUN = (TERMS | 16 / sizeof(T)) & -(TERMS | 16 / sizeof(T));
  static constexpr int EACH = (TERMS / RUN + LANES - 1) / LANES, TEAMS = THREADS / LANES, ROUNDS = (ROWS + TEAMS - 1) / TEAMS;
  Pack<T, RUN> weights[ROUNDS][EACH];
  T biases[ROUNDS];

  static DEVICE u32 row(int round) { return round * TEAMS + threadIdx.x / LANES; }
  static DEVICE u32 term(int i) { return (i * LANES + threadIdx.x % LANES) * RUN; }

  DEVICE Layer(const T* w, const T* bias, u32 first, u32 end) {
    UNROLL for (int round = 0; round < ROUNDS; round++) {
      u32 own = min(first + row(round), end - 1);
      UNROLL for (int i = 0; i < EACH; i++) weights[round][i] = load<RUN>(w + own * TERMS + min(term(i), u32(TERMS - RUN)));
      biases[round] = BIAS ? bias[own] : T{};
    }
  }

  // apply writes the first so many results.
  DEVICE void apply(const f32* inputs, f32* results, u32 count) const {
    f32 totals[ROUNDS] = {};
    UNROLL for (int i = 0; i < EACH; i++) {
      if (term(i) >= TERMS) continue;
      Pack<f32, RUN> v = load<RUN>(inputs + term(i));
      UNROLL for (int round = 0; round < ROUNDS; round++) UNROLL for (int j = 0; j < RUN; j++) totals[round] += v[j] * widen(weights[round][i][j]);
    }
    UNROLL for (int round = 0; round < ROUNDS; round++) {
      Pack<f32, 1> sum{Team<THREADS, LANES, 1>::sum(totals[round]) + widen(biases[round])};
      if (threadIdx.x % LANES == 0 && row(round) < count) results[row(round)] = Activation::apply(sum, sum, {})[0];
    }
  }
};

// hidden_units computes the rows of the first layer that it is given.
template <class Rows> DEVICE void hidden_units(const Rows& layer, const f32* sums, u32 image, f32* results, u32 count) {
  constexpr int LANES = MEAN_LANES;
  alignas(16) __shared__ f32 means[CHANNELS];
  UNROLL for (int first = 0; first < CHANNELS; first += THREADS / LANES) {
    u32 channel = min(first + threadIdx.x / LANES, u32(CHANNELS - 1));
    f32 total = 0;
    _Pragma("unroll 8") for (u32 part = threadIdx.x % LANES; part < SUMS; part += LANES) total += sums[(image * SUMS + part) * CHANNELS + channel];
    means[channel] = Team<THREADS, LANES, 1>::sum(total) * f32(1.0 / PIXELS);
  }
  __syncthreads();
  layer.apply(means, results, count);
}

// The hidden units that are computed apart follow the sums in the workspace.
DEVICE f32* posted_units(f32* sums, u32 image) { return sums + (IMAGES * SUMS * CHANNELS + image * HIDDEN); }

// Share is a thread's part of the images: one pack of channels, at pixels that are TEAMS apart.
struct Share {
  static constexpr int SLABS = CHANNELS / SLAB, PACKS = SLAB / VEC, TEAMS = THREADS / PACKS, LENGTH = (PIXELS + PARTS - 1) / PARTS;
  static constexpr int TURNS = (LENGTH + TEAMS - 1) / TEAMS, BATCH = TURNS < 4 ? TURNS : 4;
  using Batch = Pack<T, VEC>[BATCH];
  u32 image, part, slab, column, first, end;

  DEVICE explicit Share(u32 block)
      : image(block / SLABS / PARTS), part(block / SLABS % PARTS), slab(block % SLABS * SLAB), column(threadIdx.x % PACKS * VEC),
        first(image * PIXELS + part * LENGTH + threadIdx.x / PACKS),
        end(threadIdx.x < TEAMS * PACKS ? image * PIXELS + min((part + 1) * LENGTH, u32(PIXELS)) : 0) {}

  DEVICE u64 offset(u32 pixel) const { return u64(pixel) * CHANNELS + slab + column; }

  DEVICE void read(Batch& batch, const T* x, u32 pixel) const {
    UNROLL for (int i = 0; i < BATCH; i++) batch[i] = load<VEC>(x + offset(pixel + i * TEAMS < end ? pixel + i * TEAMS : image * PIXELS));
  }

  // each visits the pixels, given the first batch of them.
  template <class Visit> DEVICE void each(Batch& batch, const T* x, Visit visit) const {
    ROLLED for (u32 pixel = first; pixel < end; pixel += BATCH * TEAMS) {
      Values values[BATCH];
      UNROLL for (int i = 0; i < BATCH; i++) values[i] = widen(batch[i]);
      if (TURNS > BATCH && pixel + BATCH * TEAMS < end) read(batch, x, pixel + BATCH * TEAMS);
      UNROLL for (int i = 0; i < BATCH; i++) {
        if (pixel + i * TEAMS < end) visit(pixel + i * TEAMS, values[i]);
      }
    }
  }
};

KERNEL(THREADS) squeeze(PARAMETERS) {
  let_next_kernel_start();
  wait_for_previous_kernel();
  Share share(blockIdx.x);
  Share::Batch batch;
  Values total = {};
  share.read(batch, x, share.first);
  share.each(batch, x, [&](u32, Values v) { UNROLL for (int j = 0; j < VEC; j++) total[j] += v[j]; });
  sum_teams<Share::PACKS, Share::TEAMS>(total, sums + (share.image * PARTS + share.part) * CHANNELS + share.slab);
}

// A block of reduce has a team for each of its hidden units.
KERNEL(THREADS) reduce(PARAMETERS) {
  if constexpr (APART) {
    constexpr u32 ROWS = THREADS / 32, BLOCKS = (HIDDEN + ROWS - 1) / ROWS;
    u32 image = blockIdx.x / BLOCKS, first = blockIdx.x % BLOCKS * ROWS;
    let_next_kernel_start();
    Layer<ROWS, CHANNELS, 32, REDUCE_BIAS, Reduce> layer(reduce_w, reduce_bias, first, HIDDEN);
    wait_for_previous_kernel();
    hidden_units(layer, sums, image, posted_units(sums, image) + first, HIDDEN - first);
  }
}

KERNEL(THREADS) excite(PARAMETERS) {
  alignas(16) __shared__ f32 hidden[HIDDEN];
  alignas(16) __shared__ f32 factors[SLAB];
  let_next_kernel_start();
  // The last images are the likeliest to be in the cache.
  Share share(gridDim.x - 1 - blockIdx.x);
  Layer<APART ? 1 : HIDDEN, CHANNELS, 32, REDUCE_BIAS, Reduce> first(reduce_w, reduce_bias, 0, HIDDEN);
  Layer<SLAB, HIDDEN, EXPAND_LANES, EXPAND_BIAS, Expand> second(expand_w, expand_bias, share.slab, CHANNELS);
  wait_for_previous_kernel();
  Share::Batch batch;
  share.read(batch, x, share.first);
  if constexpr (APART) {
    for (u32 i = threadIdx.x; i < HIDDEN; i += THREADS) hidden[i] = posted_units(sums, share.image)[i];
  } else {
    hidden_units(first, sums, share.image, hidden, HIDDEN);
  }
  __syncthreads();
  second.apply(hidden, factors, SLAB);
  __syncthreads();
  Values factor = load<VEC>(factors + share.column);
  share.each(batch, x, [&](u32 pixel, Values v) {
    UNROLL for (int j = 0; j < VEC; j++) v[j] *= factor[j];
    store(y + share.offset(pixel), narrow<T>(Epilogue::apply(v, v, EPILOGUE.read<VEC>(pixel, share.slab + share.column))));
  });
}
