// A thread takes one pack of [outer, COUNT, INNER], which may span several samples.

struct Saved {
  const f32* dloss;
  const Label* labels;
  const f32 *weights, *lse;
  f32 share;

  // differentiate turns logits into their gradients, in runs that each belong to one sample.
  template <int RUN> DEVICE void differentiate(Pack<f32, VEC>& v, Index start) const {
    UNROLL for (int first = 0; first < VEC; first += RUN) {
      Index at = start + first, sample = at / INNER / COUNT * INNER + at % INNER;
      Target target{labels[sample]};
      f32 shift = lse[sample], gradient = dloss[REDUCE ? 0 : sample] * share;
      f32 factor = target.factor(weights, gradient);
      Index hit = Index(target.label) - at / INNER % COUNT;
      UNROLL for (int j = 0; j < RUN; j++) {
        f32 slope = (expf(v[first + j] - shift) - (hit == Index(j))) * factor;
        v[first + j] = target.ignored() ? 0 : slope;
      }
    }
  }
};

KERNEL(THREADS)
cross_entropy_grad(const f32* dloss, const T* logits, const Label* labels, const f32* weights, const f32* lse,
                   const f32* total_weight, T* dlogits) {
  Index start = (block_index() * THREADS + threadIdx.x) * VEC;
  if (start >= LENGTH) return;
  Pack<f32, VEC> v = widen(load<VEC>(logits + start));
  Saved saved{dloss, labels, weights, lse, share_of_loss(total_weight)};
  if (INNER == 1 && (COUNT % VEC == 0 || start % COUNT + VEC <= COUNT)) {
    saved.differentiate<VEC>(v, start);
  } else {
    saved.differentiate<1>(v, start);
  }
  store(dlogits + start, narrow<T>(v));
}
