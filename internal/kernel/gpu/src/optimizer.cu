// A block updates one piece of one parameter. Under ADAM the rule is AdamW, and otherwise SGD.

struct alignas(16) Piece {
  f32* value;
  const G* gradient;
  f32 *moment, *second_moment;
  H* half;
  u32 length;
  f32 decay;
};

// Rule holds what is the same for all the elements of a piece.
struct Rule {
  f32 rate, decay, gradient_scale, first_correction, second_correction;

  DEVICE void apply(f32& value, f32 gradient, f32& moment, f32& second_moment) const {
    gradient *= gradient_scale;
    if constexpr (ADAM) {
      moment = f32(BETA1) * moment + f32(1 - BETA1) * gradient;
      second_moment = f32(BETA2) * second_moment + f32(1 - BETA2) * gradient * gradient;
      value -= rate * (decay * value + moment * first_correction / (sqrtf(second_moment * second_correction) + EPSILON));
    } else {
      gradient += decay * value;
      if constexpr (MOMENT) {
        moment = f32(BETA1) * moment + gradient;
        gradient = NESTEROV ? gradient + f32(BETA1) * moment : moment;
      }
      value -= rate * gradient;
    }
  }
};

// update takes BATCH packs of N elements, which all exist, and reads them all before it writes any.
template <int N, int BATCH> DEVICE void update(const Piece& p, const Rule& rule, u32 first) {
  Pack<f32, N> value[BATCH], moment[BATCH] = {}, second_moment[BATCH] = {};
  Pack<G, N> gradient[BATCH];
  UNROLL for (int i = 0; i < BATCH; i++) {
    u32 at = first + i * THREADS * N;
    value[i] = load<N>(p.value + at), gradient[i] = load<N>(p.gradient + at);
    if constexpr (MOMENT) moment[i] = load<N>(p.moment + at);
    if constexpr (ADAM) second_moment[i] = load<N>(p.second_moment + at);
  }
  UNROLL for (int i = 0; i < BATCH; i++) {
    u32 at = first + i * THREADS * N;
    UNROLL for (int j = 0; j < N; j++) rule.apply(value[i][j], widen(gradient[i][j]), moment[i][j], second_moment[i][j]);
    store(p.value + at, value[i]);
    if constexpr (MOMENT) store(p.moment + at, moment[i]);
    if constexpr (ADAM) store(p.second_moment + at, second_moment[i]);
    if (HALF && p.half) store(p.half + at, narrow<H>(value[i]));
  }
}

template <int N, int BATCH> DEVICE void sweep(const Piece& p, const Rule& rule) {
  constexpr u32 ROUND = THREADS * N * BATCH;
  u32 whole = p.length / ROUND * ROUND, packed = p.length / N * N;
  ROLLED for (u32 at = 0; at < whole; at += ROUND) update<N, BATCH>(p, rule, at + threadIdx.x * N);
  ROLLED for (u32 at = whole + threadIdx.x * N; at < packed; at += THREADS * N) update<N, 1>(p, rule, at);
  if (packed + threadIdx.x < p.length) update<1, 1>(p, rule, packed + threadIdx.x);
}

template <class T> DEVICE u64 misalignment(const T* p) { return reinterpret_cast<u64>(p) % (4 * sizeof(T)); }

KERNEL(THREADS) optimize(const Piece* __restrict__ pieces, const f32* rate, const f32* gradient_scale, i64* steps, u32* finished,
                         const bool* skip) {
  if (block_index() >= PIECES || (SKIPPABLE && *skip)) return;
  Piece p = pieces[block_index()];
  Rule rule{*rate, p.decay, SCALED ? *gradient_scale : 1, 1, 1};
  [[maybe_unused]] i64 step = 0;
  if constexpr (ADAM) {
    step = *steps + 1;
    rule.first_correction = -1 / expm1f(f32(step) * LOG_BETA1);
    rule.second_correction = -1 / expm1f(f32(step) * LOG_BETA2);
  }
  if (misalignment(p.value) | misalignment(p.gradient) | misalignment(p.moment) | misalignment(p.second_moment) | misalignment(p.half)) {
    sweep<1, 4>(p, rule);
  } else {
    sweep<4, 2>(p, rule);
  }

  // The count may advance only once every block has used it, so the last to finish does that.
  if constexpr (ADAM) {
    __syncthreads();
    if (threadIdx.x == 0 && atomicAdd(finished, 1u) == PIECES - 1) *finished = 0, *steps = step;
  }
}
