// The softmax is taken on the way: when a row meets a much larger score, what it has summed so far is scaled down.
// Values are on their way to shared memory while the keys are multiplied, and the next keys while the values are.
//
// Go also gives it STATISTICS, RAGGED and Length, SPANS, and SPLIT. With that, several blocks share the keys of each
// row. Each leaves its sums and its Softmax in the workspace, for a second kernel to combine.

#define PARAMETERS                                                                                                \
  const T *__restrict__ q, const T *__restrict__ k, const T *__restrict__ v, const Mask *__restrict__ mask,       \
      T *__restrict__ y, f32 *__restrict__ log_sum_exp, const Length *__restrict__ lengths,                       \
      const i32 *__restrict__ summary, f32 *__restrict__ partials, SIZES, u64 span_batch, u64 span_head,          \
      u64 span_query, u64 splits

// Without a mask, a positive scale can wait until the exponential. UNIT is then what a score must be multiplied by.
constexpr bool SCALE_FIRST = MASKED || CAPPED || !(f32(SCALE) > 0);
constexpr f32 UNIT = SCALE_FIRST ? 1 : f32(SCALE);
// A weight may be as large as 2 to this power before its row is scaled down, which then is rare.
constexpr f32 HEADROOM = 5;
constexpr int PARTIAL = VALUE_SIZE + 8;  // numbers that a split leaves for a row

using Scores = Sums<WARP_ROWS, STEP>;
using Results = Sums<WARP_ROWS, VALUE_WIDTH>;

struct Memory {
  Slice<OWN, KEY_WIDTH> queries;
  Slice<STEP, KEY_WIDTH> keys;
  Slice<STEP, VALUE_WIDTH> values;
};

DEVICE f32 weight(f32 score, f32 top) { return two_to((score - origin(top)) * (UNIT * LOG2_E)); }
DEVICE f32 divisor(f32 total) { return total == 0 ? 1 : total; }
DEVICE f32 logarithm(f32 top, f32 total) { return origin(top) * UNIT + logf(divisor(total)); }

// score turns dot products into scores, which are -∞ where the row does not see the key.
DEVICE void score(Scores& s, const Sight& sight, const Spans& spans, const Survey& survey, i32 first_row, i32 first_key) {
  if (SPANS && survey.even) {
    s.map([](f32 dot, int, int) { return scaled(dot); });
    if (!survey.all.covers(first_key, STEP)) {
      Interval seen[Scores::ROWS];
      UNROLL for (int i = 0; i < Scores::ROWS; i++) seen[i] = spans.seen(first_row + Scores::row(i));
      s.map([&](f32 x, int i, int j) { return seen[i].covers(first_key + Scores::column(j), 1) ? x : -infinity(); });
    }
  } else if constexpr (MASKED) {
    constexpr int VEC = MASK_VEC;
    s.map([&](f32 dot, int i, int j) {
      return scaled(dot) + sight.added<VEC>(first_row + Scores::row(i), first_key + Scores::column(j - j % VEC))[j % VEC];
    });
  } else if constexpr (SCALE_FIRST) {
    s.map([](f32 dot, int, int) { return scaled(dot); });
  }
  if (first_key + STEP > sight.seen(first_row)) {
    s.map([&](f32 x, int i, int j) {
      i32 ahead = sight.seen(first_row + Scores::row(i)) - first_key - i32(Scores::column(0));
      return i32(Scores::column(j) - Scores::column(0)) < ahead ? x : -infinity();
    });
  }
}

// Softmax is the state of a lane's rows: the score that their weights are relative to, and the lane's part of their sum.
struct Softmax {
  Pack<f32, Scores::ROWS> top = splat<Scores::ROWS>(-infinity()), total = {};

  // weigh turns scores into weights. fmaxf passes over a NaN, whose weight is NaN all the same.
  DEVICE void weigh(Scores& s, Results& results) {
    auto larger = [](f32 a, f32 b) { return fmaxf(a, b); };
    f32 largest[Scores::ROWS];
    bool outgrown = false;
    UNROLL for (int i = 0; i < Scores::ROWS; i++) {
      largest[i] = fmaxf(top[i], across_row(s.fold(i, larger), larger));
      outgrown |= largest[i] - top[i] > HEADROOM / (UNIT * LOG2_E);
    }
    if (outgrown) {
      f32 shrink[Scores::ROWS];
      UNROLL for (int i = 0; i < Scores::ROWS; i++) {
        shrink[i] = weight(top[i], largest[i]);
        top[i] = largest[i], total[i] *= shrink[i];
      }
      results.map([&](f32 x, int i, int) { return x * shrink[i]; });
    }
    s.map([&](f32 x, int i, int) { return weight(x, top[i]); });
    UNROLL for (int i = 0; i < Scores::ROWS; i++) total[i] += s.fold(i, add);
  }
};

RESIDENT_KERNEL(THREADS, RESIDENT) mma_attend(PARAMETERS) {
  // The last rows see the most keys, and go first.
  Index tiles = (Index(queries) * GROUP + OWN - 1) / OWN, parts = SPLIT ? splits : 1;
  Index job = block_index() / tiles, pair = job / parts, split = job % parts;
  if (pair >= batches * KEY_HEADS) return;
  i32 first = (tiles - 1 - block_index() % tiles) * OWN, own = warp() * WARP_ROWS;

  Sight sight(mask, pair, queries, keys, diagonal, mask_batch, mask_head, mask_query);
  Keys<const T> key_rows(among<K_OPERAND>(q, k, v), PLACE(k), pair, keys);
  Values<const T> value_rows(among<V_OPERAND>(q, k, v), PLACE(v), pair, keys);
  if constexpr (RAGGED) {
    sight.length = minimum<i64>(maximum<i64>(lengths[pair / KEY_HEADS], 0), keys);
    sight.diagonal += sight.length;
  }
  i32 end = maximum(sight.seen(minimum(first + OWN, sight.rows) - 1), 0), key = 0;
  Spans spans(summary, sight, pair, span_batch, span_head, span_query);
  Survey survey{};
  if constexpr (SPANS) {
    Interval any = spans.survey<OWN>(first).any;
    end = minimum(end, any.end), key = minimum(any.begin, end) / CHUNK * CHUNK;
    survey = spans.survey<WARP_ROWS>(first + own);
  }
  if constexpr (SPLIT) {
    i32 share = (u32(end - key + STEP - 1) / STEP + parts - 1) / parts * STEP;
    key += split * share, end = minimum(end, key + share);
  }
  key_rows.rows = value_rows.rows = end;

  Memory& memory = block_memory<Memory>();
  Queries<const T>(q, PLACE(q), pair, queries).fill(memory.queries, first);
  Copier<decltype(memory.keys), THREADS, CHUNK> key_copier;
  Copier<decltype(memory.values), THREADS, CHUNK> value_copier;
  key_rows.copy(key_copier, memory.keys, key);

  Results results;
  Softmax softmax;
  ROLLED for (; key < end; key += STEP) {
    key_copier.finish(memory.keys);
    await_copies<0>();
    value_rows.copy(value_copier, memory.values, key);
    Scores s;
    bool needed = !SPANS || survey.any.meets(key, STEP);
    if (needed) s.add_dots(memory.queries, own, memory.keys);

    value_copier.finish(memory.values);
    await_copies<0>();
    key_rows.copy(key_copier, memory.keys, key + STEP);
    if (!needed) continue;
    score(s, sight, spans, survey, first + own, key);
    softmax.weigh(s, results);
    results.add_product(s, memory.values);
  }
  await_copies<0>();

  Outputs<T> outputs(y, PLACE(y), pair, queries);
  f32* partial = partials + u64(job) * sight.rows * PARTIAL;
  f32 inverse[Scores::ROWS];
  UNROLL for (int i = 0; i < Scores::ROWS; i++) {
    f32 total = across_row(softmax.total[i], add);
    inverse[i] = 1 / divisor(total);
    i32 row = first + own + Scores::row(i);
    if (row >= sight.rows || lane_column(0) > 0) continue;
    if (SPLIT) store(partial + (u64(row) * PARTIAL + VALUE_SIZE), Pack<f32, 2>{{softmax.top[i], total}});
    if (!SPLIT && STATISTICS) log_sum_exp[statistic(pair, row, queries)] = logarithm(softmax.top[i], total);
  }
  if constexpr (SPLIT) {
    outputs.each_run(results, first + own, [&](i32 row, u32 column, Pack<f32, RUN> run) { store(partial + (u64(row) * PARTIAL + column), run); });
  } else {
    results.map([&](f32 x, int i, int) { return x * inverse[i]; });
    outputs.write(results, first + own);
  }
}

// Each thread combines the splits of a few columns of a row.
KERNEL(THREADS) mma_attend_merge(PARAMETERS) {
  if constexpr (SPLIT) {
    constexpr int VEC = 4, ACROSS = VALUE_SIZE / VEC;
    Index i = block_index() * THREADS + threadIdx.x, rows = queries * GROUP;
    Index column = i % ACROSS * VEC, row = i / ACROSS % rows, pair = i / ACROSS / rows;
    if (pair >= batches * KEY_HEADS) return;
    auto partial = [&](u32 split) { return partials + ((pair * splits + split) * rows + row) * PARTIAL; };
    f32 top = -infinity(), total = 0;
    _Pragma("unroll 8") for (u32 split = 0; split < splits; split++) top = fmaxf(top, partial(split)[VALUE_SIZE]);
    Pack<f32, VEC> sums{};
    _Pragma("unroll 8") for (u32 split = 0; split < splits; split++) {
      Pack<f32, 2> state = load<2>(partial(split) + VALUE_SIZE);
      Pack<f32, VEC> part = load<VEC>(partial(split) + column);
      f32 share = weight(state[0], top);
      total += share * state[1];
      UNROLL for (int e = 0; e < VEC; e++) sums[e] += share * part[e];
    }
    UNROLL for (int e = 0; e < VEC; e++) sums[e] /= divisor(total);
    store(Outputs<T>(y, PLACE(y), pair, queries).at(row, column), narrow<T>(sums));
    if (STATISTICS && column == 0) log_sum_exp[statistic(pair, row, queries)] = logarithm(top, total);
  }
}
