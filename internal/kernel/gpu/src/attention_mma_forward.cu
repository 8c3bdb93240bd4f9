// Each of a block's warps owns WARP_ROWS rows. Values are on their way to shared memory while the keys are multiplied,
// and the next keys while the values are. With SPLIT, which Go gives it, several blocks share the keys of each row.

struct Memory {
  Slice<OWN, KEY_WIDTH> queries;
  Slice<STEP, KEY_WIDTH> keys;
  Slice<STEP, VALUE_WIDTH> values;
};

RESIDENT_KERNEL(THREADS, RESIDENT) mma_attend(PARAMETERS(__restrict__)) {
  // The last rows see the most keys, and go first.
  Index tiles = (Index(queries) * GROUP + OWN - 1) / OWN, parts = SPLIT ? splits : 1;
  Index job = block_index() / tiles, pair = job / parts, split = job % parts;
  if (pair >= batches * KEY_HEADS) return;
  i32 first = (tiles - 1 - block_index() % tiles) * OWN, own = warp() * WARP_ROWS;

  Sight sight(mask, pair, queries, keys, diagonal, mask_batch, mask_head, mask_query);
  Keys<const T> key_rows(among<K_OPERAND>(q, k, v), PLACE(k), pair, keys, tables);
  Values<const T> value_rows(among<V_OPERAND>(q, k, v), PLACE(v), pair, keys, tables);
  if constexpr (RAGGED) sight = sight.within(lengths[pair / KEY_HEADS]);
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
  Copier<decltype(memory.keys), THREADS, HEAD_VEC> key_copier;
  Copier<decltype(memory.values), THREADS, HEAD_VEC> value_copier;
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

  if constexpr (SPLIT) {
    leave_rows(results, softmax, partials + (u64(job) * sight.rows + first + own) * PARTIAL, sight.rows - first - own);
  } else {
    finish_rows(results, softmax, Outputs<T>(y, PLACE(y), pair, queries), log_sum_exp, pair, first + own);
  }
}
