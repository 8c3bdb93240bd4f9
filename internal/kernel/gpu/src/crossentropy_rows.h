DEVICE f32 quick_exp(f32 x) { return two_to(x * 0x1.715476p0f); }

// read_or_repeat reads the last pack in place of one that does not exist. A condition on a load of half types makes the
// compiler unpack each before it starts the next.
DEVICE Pack<T, VEC> read_or_repeat(Share share, const T* logits, Index i) {
  Share inside{minimum(share.row, Index(ROWS - 1))};
  return load<VEC>(logits + inside.element(minimum(Share::column(i), Index(COUNT - VEC))));
}

// log_sum_exp gives every lane that of its sample's logits, and shows it each pack that it reads.
template <class Show> DEVICE f32 log_sum_exp(Share share, const T* logits, Show show) {
  // A lane reads its share once, a batch at a time, and rescales its sum as its largest value rises.
  // Starting that from a finite number keeps a batch that is all -Inf from making NaN.
  f32 top = -0x1.fffffep127f, sum = 0;
  ROLLED for (Index first = 0; first < EACH; first += BATCH) {
    Pack<T, VEC> packs[BATCH];
    UNROLL for (int i = 0; i < BATCH; i++) packs[i] = read_or_repeat(share, logits, first + i);
    UNROLL for (int i = 0; i < BATCH; i++) show(first + i, packs[i]);
    f32 before = top;
    UNROLL for (int i = 0; i < BATCH * VEC; i++) top = maximum(top, widen(packs[i / VEC][i % VEC]));
    sum *= expf(before - top);
    // The fast exponential errs only on terms that are too small to matter.
    UNROLL for (int i = 0; i < BATCH; i++) {
      f32 part = 0;
      UNROLL for (int j = 0; j < VEC; j++) part += quick_exp(widen(packs[i][j]) - top);
      sum += Share::column(first + i) < COUNT ? part : 0;
    }
  }
  f32 largest = Row::largest(top);
  return largest + logf(Row::sum(sum * expf(top - largest)));
}

DEVICE f32 reduced_loss(f32 sum, f32 weight) { return !MEAN ? sum : weight == 0 ? sum * 0 : sum / weight; }
