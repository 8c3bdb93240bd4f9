// A block finds one sample's loss, and then turns its logits into their gradients. Each thread keeps its first KEPT packs
// in shared memory meanwhile, and the others may still be in the cache.
// Under MEAN, weigh comes first. Under REDUCE, the losses wait in the workspace for total.

#define OPERANDS                                                                                                       \
  const T *logits, const Label *labels, const f32 *weights, f32 *loss, f32 *lse, f32 *total_weight, const f32 *dloss,  \
      T *dlogits, f32 *losses

KERNEL(THREADS) weigh(OPERANDS) {
  f32 weight = 0;
  _Pragma("unroll 8") for (Index row = threadIdx.x; row < ROWS; row += THREADS) weight += Target{labels[row]}.weight(weights);
  weight = Row::sum(weight);
  if (threadIdx.x == 0) *total_weight = weight;
}

RESIDENT_KERNEL(THREADS, RESIDENT) loss_and_gradient(OPERANDS) {
  Share share{Row::job()};
  if (share.row >= ROWS) return;
  Target target{labels[share.row]};
  // The barriers that follow keep this read ahead of the gradient that may replace it.
  f32 chosen = share.leads() && target.counts() ? widen(logits[share.element(Index(target.label))]) : 0;
  extern __shared__ Pack<u32, 4> dynamic_memory[];
  Pack<T, VEC>* kept = reinterpret_cast<Pack<T, VEC>*>(dynamic_memory) + threadIdx.x;
  f32 shift = log_sum_exp(share, logits, [&](Index i, Pack<T, VEC> pack) {
    if (i < KEPT) store(&kept[i * THREADS][0], pack);
  });
  if (share.leads()) {
    lse[share.row] = shift;
    (REDUCE ? losses : loss)[share.row] = target.loss(weights, shift - chosen);
  }

  f32 factor = target.factor(weights, dloss[REDUCE ? 0 : share.row] * share_of_loss(total_weight));
  auto differentiate = [&](Index i, Pack<T, VEC> pack) {
    Values v = widen(pack);
    UNROLL for (int j = 0; j < VEC; j++) v[j] = sizeof(T) == 2 ? quick_exp(v[j] - shift) : expf(v[j] - shift);
    if (u64 hit = target.label - share.column(i); hit < VEC) {
      UNROLL for (int j = 0; j < VEC; j++) v[j] -= hit == u64(j);
    }
    UNROLL for (int j = 0; j < VEC; j++) v[j] = target.ignored() ? 0 : v[j] * factor;
    share.write(dlogits, i, v);
  };
  ROLLED for (Index first = KEPT; first < EACH; first += BATCH) {
    Pack<T, VEC> packs[BATCH];
    UNROLL for (int i = 0; i < BATCH; i++) packs[i] = read_or_repeat(share, logits, first + i);
    UNROLL for (int i = 0; i < BATCH; i++) {
      if (first + i < EACH) differentiate(first + i, packs[i]);
    }
  }
  _Pragma("unroll 2") for (Index i = 0; i < KEPT; i++) differentiate(i, load<VEC>(&kept[i * THREADS][0]));
}

KERNEL(THREADS) total(OPERANDS) {
  f32 sum = 0;
  _Pragma("unroll 8") for (Index row = threadIdx.x; row < ROWS; row += THREADS) sum += losses[row];
  sum = Row::sum(sum);
  if (threadIdx.x == 0) *loss = reduced_loss(sum, MEAN ? *total_weight : 0);
}
