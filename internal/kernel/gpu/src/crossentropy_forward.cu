// cross_entropy finds each sample's LogSumExp. If the losses are reduced, tally sums them in PARTS parts, which finish
// adds up if there are several.

#define OPERANDS const T *logits, const Label *labels, const f32 *weights, f32 *loss, f32 *lse, f32 *total_weight, f32 *partials

DEVICE f32 loss_of(Share sample, Target target, const T* logits, const f32* weights, f32 lse) {
  if (!target.counts()) return target.ignored() ? 0 : not_a_number();
  return target.weight(weights) * (lse - widen(logits[sample.element(Index(target.label))]));
}

KERNEL(THREADS) cross_entropy(OPERANDS) {
  Share share{Row::job()};
  // A lane reads its share once, a batch at a time, and rescales its sum as its largest value rises.
  // Starting that from a finite number keeps a batch that is all -Inf from making NaN.
  f32 top = -0x1.fffffep127f, sum = 0;
  ROLLED for (Index first = 0; first < EACH; first += BATCH) {
    Pack<T, VEC> packs[BATCH];
    UNROLL for (int i = 0; i < BATCH; i++) {
      packs[i] = first + i < EACH ? share.read(logits, first + i, -infinity()) : splat<VEC>(narrow<T>(-infinity()));
    }
    f32 before = top;
    UNROLL for (int i = 0; i < BATCH * VEC; i++) top = maximum(top, widen(packs[i / VEC][i % VEC]));
    sum *= expf(before - top);
    // The fast exponential errs only on terms that are too small to matter.
    UNROLL for (int i = 0; i < BATCH * VEC; i++) sum += __expf(widen(packs[i / VEC][i % VEC]) - top);
  }
  f32 largest = Row::largest(top);
  sum = Row::sum(sum * expf(top - largest));
  if (!share.leads()) return;
  lse[share.row] = largest + logf(sum);
  if constexpr (!REDUCE) loss[share.row] = loss_of(share, {labels[share.row]}, logits, weights, lse[share.row]);
}

using Block = Team<TALLY_THREADS, TALLY_THREADS, 1>;

DEVICE void conclude(f32 sum, f32 weight, f32* loss, f32* total_weight) {
  *loss = !MEAN ? sum : weight == 0 ? sum * 0 : sum / weight;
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
