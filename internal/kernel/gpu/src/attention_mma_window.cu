// Attention over no more keys than one STEP, as in an image's windows. Go gives it their number, KEYS. A block does so
// little that its time goes into waiting for memory, so it asks for all that it needs at once.

struct Memory {
  Slice<OWN, KEY_WIDTH> queries;
  Slice<STEP, KEY_WIDTH> keys;
  Slice<STEP, VALUE_WIDTH> values;
};

RESIDENT_KERNEL(THREADS, RESIDENT) mma_window(PARAMETERS()) {
  let_next_kernel_start();
  Index tiles = (Index(queries) * GROUP + OWN - 1) / OWN, pair = block_index() / tiles;
  if (pair >= batches * KEY_HEADS) return;
  i32 first = block_index() % tiles * OWN, own = warp() * WARP_ROWS;
  Sight sight(mask, pair, queries, KEYS, diagonal, mask_batch, mask_head, mask_query);
  Memory& memory = block_memory<Memory>();

  wait_for_previous_kernel();
  Queries<const T>(q, PLACE(q), pair, queries).fill(memory.queries, first);
  Keys<const T>(among<K_OPERAND>(q, k, v), PLACE(k), pair, KEYS).fill(memory.keys, 0);
  Values<const T>(among<V_OPERAND>(q, k, v), PLACE(v), pair, KEYS).fill(memory.values, 0);
  Scores s, added = MASKED ? mask_of(sight, first + own, 0) : Scores();
  await_copies<0>();
  if (first + own >= sight.rows) return;

  s.add_dots(memory.queries, own, memory.keys);
  scale(s, added);
  hide_unseen(s, sight, first + own, 0);
  Results results;
  Softmax softmax;
  softmax.weigh(s, results);
  results.add_product(s, memory.values);
  finish_rows(results, softmax, Outputs<T>(y, PLACE(y), pair, queries), log_sum_exp, pair, first + own);
}
