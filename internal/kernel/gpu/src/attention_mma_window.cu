// Attention over no more keys than one STEP, as in an image's windows. Go gives it their number, KEYS. A block does so
// little that its time goes into waiting for memory, so it asks for all that it needs at once.
//
// With STAGED, the rows of its mask are adjacent, and come through shared memory in wide pieces.

struct Memory {
  Slice<OWN, KEY_WIDTH> queries;
  Slice<STEP, KEY_WIDTH> keys;
  Slice<STEP, VALUE_WIDTH> values;
};

// staged starts to copy the mask of the block's rows to the end of its Memory, and returns a sight of those rows there.
template <class Byte> DEVICE Sight staged(Sight sight, i32 first, Byte* to) {
  if constexpr (STAGED) {
    const Byte* from = (const Byte*)(sight.mask + Index(first) * KEYS);
    i32 lead = u64(from) % 16, bytes = lead + minimum(sight.rows - first, OWN) * KEYS * sizeof(Mask);
    ROLLED for (i32 i = threadIdx.x * 16; i < bytes; i += THREADS * 16) cp_async(to + i, from + (i - lead), minimum(bytes - i, 16));
    sight.mask = (const Mask*)(to + lead), sight.per_query = KEYS, sight.rows -= first;
  }
  return sight;
}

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
  Sight masking = staged(sight, first, (char*)(&memory + 1));
  await_copies<0>();
  if (first + own >= sight.rows) return;

  Scores s;
  s.add_dots(memory.queries, own, memory.keys);
  scale(s, MASKED ? mask_of(masking, STAGED ? own : first + own, 0) : Scores());
  hide_unseen(s, sight, first + own, 0);
  Results results;
  Softmax softmax;
  softmax.weigh(s, results);
  results.add_product(s, memory.values);
  finish_rows(results, softmax, Outputs<T>(y, PLACE(y), pair, queries), log_sum_exp, pair, first + own);
}
