// cross_entropy finds each sample's LogSumExp. If the losses are reduced, tally sums them in PARTS parts, which finish
// adds up if there are several.

#define OPERANDS const T *logits, const Label *labels, const f32 *weights, f32 *loss, f32 *lse, f32 *total_weight, f32 *partials

DEVICE f32 loss_of(Share sample, Target target, const T* logits, const f32* weights, f32 lse) {
  return target.loss(weights, target.counts() ? lse - widen(logits[sample.element(Index(target.label))]) : 0);
}

KERNEL(THREADS) cross_entropy(OPERANDS) {
  Share share{Row::job()};
  f32 shift = log_sum_exp(share, logits, [](Index, Pack<T, VEC>) {});
  if (!share.leads()) return;
  lse[share.row] = shift;
  if constexpr (!REDUCE) loss[share.row] = loss_of(share, {labels[share.row]}, logits, weights, shift);
}

using Block = Team<TALLY_THREADS, TALLY_THREADS, 1>;

DEVICE void conclude(f32 sum, f32 weight, f32* loss, f32* total_weight) {
  *loss = reduced_loss(sum, weight);
  if constexpr (MEAN) *total_weight = weight;
}

KERNEL(TALLY_THREADS) tally(OPERANDS) {
  f32 sum = 0, weight = 0;
#pragma unroll 4
  for (Index row = block_index() * TALLY_THREADS + threadIdx.x; row < ROWS; row += PARTS * TALLY_THREADS) {
    Target target{labels[row]};
    sum += loss_of({row}, target, logits, weights, lse[row]);
    weight += target.weight(weights);
  }
  sum = Block::sum(sum), weight = Block::sum(weight);
  if (threadIdx.x != 0) return;
  if constexpr (PARTS == 1) {
    conclude(sum, weight, loss, total_weight);
  } else {
    partials[block_index()] = sum, partials[PARTS + block_index()] = weight;
  }
}

KERNEL(TALLY_THREADS) finish(OPERANDS) {
  bool live = threadIdx.x < PARTS;
  f32 sum = Block::sum(live ? partials[threadIdx.x] : 0), weight = Block::sum(live ? partials[PARTS + threadIdx.x] : 0);
  if (threadIdx.x == 0) conclude(sum, weight, loss, total_weight);
}
