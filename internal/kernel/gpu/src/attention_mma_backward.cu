// One kernel owns queries and the other keys. Each works the weights out again, so that no sum crosses blocks. The
// first leaves each row's Statistics in the workspace for the second.

// Statistics are a row's origin, and DY · Y, the mean gradient of its weights.
struct alignas(8) Statistics {
  f32 origin, mean;
};

#define PARAMETERS                                                                                              \
  const T *__restrict__ q, const T *__restrict__ k, const T *__restrict__ v, const Mask *__restrict__ mask,     \
      const T *__restrict__ y, const f32 *__restrict__ log_sum_exp, const T *__restrict__ dy, T *__restrict__ dq, \
      T *__restrict__ dk, T *__restrict__ dv, const i32 *__restrict__ summary, Statistics *__restrict__ statistics, SIZES

using Scores = Sums<WARP_ROWS, STEP>;

// Pair is queries with the gradients of their outputs, or keys with their values.
template <int ROWS> struct Pair {
  Slice<ROWS, KEY_WIDTH> first;
  Slice<ROWS, VALUE_WIDTH> second;
};

struct Memory {
  Pair<OWN> own;
  Pair<STEP> others[2];
};

// walk calls visit(position, pair) for each STEP of two matrices' rows, while the next are on their way.
template <class First, class Second, class Visit> DEVICE void walk(First first, Second second, i32 from, i32 end, Visit visit) {
  Memory& memory = block_memory<Memory>();
  Copier<Slice<STEP, KEY_WIDTH>, THREADS, HEAD_VEC> a;
  Copier<Slice<STEP, VALUE_WIDTH>, THREADS, HEAD_VEC> b;
  first.rows = second.rows = end;
  first.copy(a, memory.others[0].first, from), second.copy(b, memory.others[0].second, from);
  ROLLED for (u32 now = 0; from < end; from += STEP, now ^= 1) {
    Pair<STEP>&pair = memory.others[now], &next = memory.others[now ^ 1];
    a.finish(pair.first), b.finish(pair.second);
    await_copies<0>();
    first.copy(a, next.first, from + STEP), second.copy(b, next.second, from + STEP);
    visit(from, pair);
  }
  await_copies<0>();
}

// derive makes the weights between the warp's own rows or keys and the others, and the gradients of their dot products.
// of holds the Statistics of each of the lane's rows, or under BY_KEY, of its columns. The mask is not read if the
// survey of the rows says that it changes nothing here.
template <bool BY_KEY>
DEVICE void derive(Scores& weights, Scores& gradients, const Pair<STEP>& others, const Sight& sight, const Survey& survey,
                   i32 first_row, i32 first_key, const Statistics* of) {
  const Pair<OWN>& own = block_memory<Memory>().own;
  auto row = [&](int i, int j) { return first_row + i32(BY_KEY ? Scores::column(j) : Scores::row(i)); };
  auto key = [&](int i, int j) { return first_key + i32(BY_KEY ? Scores::row(i) : Scores::column(j)); };
  weights.add_dots(own.first, warp() * WARP_ROWS, others.first);
  gradients.add_dots(own.second, warp() * WARP_ROWS, others.second);
  weights.map([](f32 dot, int, int) { return dot * f32(SCALE); });
  if (MASKED && !(SPANS && survey.even && survey.all.covers(first_key, BY_KEY ? WARP_ROWS : STEP))) {
    weights.map([&](f32 score, int i, int j) { return score + sight.added<1>(row(i, j), key(i, j))[0]; });
  }
  weights.map([&](f32 score, int i, int j) { return two_to((score - of[BY_KEY ? j : i].origin) * LOG2_E); });
  if (first_key + (BY_KEY ? WARP_ROWS : STEP) > sight.seen(first_row) || first_row + (BY_KEY ? STEP : WARP_ROWS) > sight.rows) {
    weights.map([&](f32 x, int i, int j) { return (row(i, j) < sight.rows) & (key(i, j) < sight.seen(row(i, j))) ? x : 0; });
  }
  gradients.map([&](f32 x, int i, int j) { return weights.get(i, j) * (x - of[BY_KEY ? j : i].mean) * f32(SCALE); });
}

// mean_gradient is shared among the lanes of a row.
DEVICE f32 mean_gradient(Outputs<const T> outputs, Outputs<const T> gradients, u32 row) {
  f32 sum = 0;
  ROLLED for (u32 column = lane() / ROW_STRIDE % ROW_LANES * HEAD_VEC; column < VALUE_SIZE; column += ROW_LANES * HEAD_VEC) {
    Pack<f32, HEAD_VEC> a = widen(load<HEAD_VEC>(outputs.at(row, column))), b = widen(load<HEAD_VEC>(gradients.at(row, column)));
    UNROLL for (int e = 0; e < HEAD_VEC; e++) sum += a[e] * b[e];
  }
  return across_row(sum, add);
}

RESIDENT_KERNEL(THREADS, RESIDENT) mma_query_gradients(PARAMETERS) {
  Index tiles = (Index(queries) * GROUP + OWN - 1) / OWN, pair = block_index() / tiles;
  if (pair >= batches * KEY_HEADS) return;
  i32 first = (tiles - 1 - block_index() % tiles) * OWN, own = first + warp() * WARP_ROWS;
  Sight sight(mask, pair, queries, keys, diagonal, mask_batch, mask_head, mask_query);
  Outputs<const T> output_gradients(dy, PLACE(y), pair, queries);
  Queries<const T>(q, PLACE(q), pair, queries).fill(block_memory<Memory>().own.first, first);
  output_gradients.fill(block_memory<Memory>().own.second, first);

  Statistics of[Scores::ROWS];
  UNROLL for (int i = 0; i < Scores::ROWS; i++) {
    i32 row = own + Scores::row(i), last = minimum(row, sight.rows - 1);
    of[i] = {origin(log_sum_exp[statistic(pair, last, queries)]), mean_gradient({y, PLACE(y), pair, Index(queries)}, output_gradients, last)};
    if (row == last && lane_column(0) == 0) statistics[pair * sight.rows + row] = of[i];
  }

  Sums<WARP_ROWS, KEY_WIDTH> sums;
  Spans spans(summary, sight, pair, span_batch, span_head, span_query);
  Interval seen = spans.survey<OWN>(first).any;
  Survey survey = spans.survey<WARP_ROWS>(own);
  seen.end = minimum(seen.end, sight.seen(minimum(first + OWN, sight.rows) - 1));
  walk(Keys<const T>(among<K_OPERAND>(q, k, v), PLACE(k), pair, keys), Values<const T>(among<V_OPERAND>(q, k, v), PLACE(v), pair, keys),
       seen.begin, seen.end, [&](i32 key, const Pair<STEP>& others) {
    Scores weights, gradients;
    derive<false>(weights, gradients, others, sight, survey, own, key, of);
    sums.add_product(gradients, others.first);
  });
  Queries<T>(dq, PLACE(q), pair, queries).write(sums, own);
}

RESIDENT_KERNEL(THREADS, RESIDENT) mma_key_gradients(PARAMETERS) {
  Index tiles = (Index(keys) + OWN - 1) / OWN, pair = block_index() / tiles;
  if (pair >= batches * KEY_HEADS) return;
  i32 first = block_index() % tiles * OWN, own = first + warp() * WARP_ROWS;
  Sight sight(mask, pair, queries, keys, diagonal, mask_batch, mask_head, mask_query);
  Keys<const T>(among<K_OPERAND>(q, k, v), PLACE(k), pair, keys).fill(block_memory<Memory>().own.first, first);
  Values<const T>(among<V_OPERAND>(q, k, v), PLACE(v), pair, keys).fill(block_memory<Memory>().own.second, first);

  Sums<WARP_ROWS, KEY_WIDTH> key_sums;
  Sums<WARP_ROWS, VALUE_WIDTH> value_sums;
  Spans spans(summary, sight, pair, span_batch, span_head, span_query);
  Interval seeing = spans.rows_that_see(first, OWN);
  if (CAUSAL) seeing.begin = maximum(seeing.begin, minimum<i32>(maximum(first - sight.diagonal, 0), queries) * GROUP);
  walk(Queries<const T>(q, PLACE(q), pair, queries), Outputs<const T>(dy, PLACE(y), pair, queries),
       seeing.begin, seeing.end, [&](i32 row, const Pair<STEP>& others) {
    Statistics of[Scores::COLUMNS];
    UNROLL for (int j = 0; j < Scores::COLUMNS; j++) of[j] = statistics[pair * sight.rows + minimum<i32>(row + Scores::column(j), sight.rows - 1)];
    Scores weights, gradients;
    derive<true>(weights, gradients, others, sight, spans.survey<STEP>(row), row, own, of);
    value_sums.add_product(weights, others.second);
    key_sums.add_product(gradients, others.first);
  });
  Keys<T>(among<K_OPERAND>(dq, dk, dv), PLACE(k), pair, keys).write(key_sums, own);
  Values<T>(among<V_OPERAND>(dq, dk, dv), PLACE(v), pair, keys).write(value_sums, own);
}
