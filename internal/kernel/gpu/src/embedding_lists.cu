// These kernels, run in turn, list the positions at which each row of the table is used, and add up DY along the lists.
// Integer atomics decide where a list lies, but its order is that of the positions, so the sums repeat exactly.
// A list is summed in chunks of CHUNK, so that a row that is used very often does not hold up the rest.

constexpr Index CHUNKS = COUNT / CHUNK + 1;
constexpr u32 NONE = ~0u;

struct Lists {
  alignas(16) f32 chunk_sums[CHUNKS * WIDTH];
  u32 chunk_starts[CHUNKS];  // of the whole chunks, which do not overlap, by their start over CHUNK
  u32 lengths[ROWS], starts[ROWS];
  u32 tickets[COUNT], unordered[COUNT], ordered[COUNT];
  u32 used;
};
static_assert(sizeof(Lists) <= WORKSPACE);

#define OPERANDS const T *__restrict__ dy, const Key *__restrict__ indices, T *__restrict__ dtable, Lists *__restrict__ lists

template <class Visit> DEVICE void each_use(const Key* indices, Visit visit) {
  Index i = thread_index();
  if (i < COUNT && in_table(indices[i])) visit(u32(i), Index(indices[i]));
}

KERNEL(THREADS) clear(OPERANDS) {
  Index i = thread_index();
  if (i < ROWS) lists->lengths[i] = 0;
  if (i < CHUNKS) lists->chunk_starts[i] = NONE;
  if (i == 0) lists->used = 0;
}

KERNEL(THREADS) measure(OPERANDS) {
  each_use(indices, [&](u32 i, Index row) { lists->tickets[i] = atomicAdd(&lists->lengths[row], 1u); });
}

KERNEL(THREADS) reserve(OPERANDS) {
  each_use(indices, [&](u32 i, Index row) {
    if (lists->tickets[i] == 0) lists->starts[row] = atomicAdd(&lists->used, lists->lengths[row]);
  });
}

KERNEL(THREADS) enlist(OPERANDS) {
  each_use(indices, [&](u32 i, Index row) { lists->unordered[lists->starts[row] + lists->tickets[i]] = i; });
}

// A team finds the rank of one position in its list.
KERNEL(THREADS) order(OPERANDS) {
  using Ranker = Team<THREADS, RANK_LANES, 1>;
  Index i = Ranker::job();
  bool live = i < COUNT && in_table(indices[i]);
  u32 start = live ? lists->starts[indices[i]] : 0, length = live ? lists->lengths[indices[i]] : 0, rank = 0;
#pragma unroll 8
  for (u32 j = Ranker::lane(); j < length; j += RANK_LANES) rank += lists->unordered[start + j] < i;
  UNROLL for (int mask = 1; mask < RANK_LANES; mask *= 2) rank += shuffle_xor(rank, mask);
  if (!live || Ranker::lane() != 0) return;
  lists->ordered[start + rank] = u32(i);
  if (rank % CHUNK == 0 && rank + CHUNK <= length) lists->chunk_starts[(start + rank) / CHUNK] = start + rank;
}

RESIDENT_KERNEL(THREADS, 4) sum_chunks(OPERANDS) {
  Index chunk = thread_index() / PACKS, column = thread_index() % PACKS * VEC;
  u32 start = chunk < CHUNKS ? lists->chunk_starts[chunk] : NONE;
  if (start == NONE) return;
  Values sum = {};
#pragma unroll 8
  for (u32 j = 0; j < CHUNK; j++) add_row(sum, dy, lists->ordered[start + j], column);
  store(lists->chunk_sums + (chunk * WIDTH + column), sum);
}

RESIDENT_KERNEL(THREADS, 4) sum_rows(OPERANDS) {
  Index row = thread_index() / PACKS, column = thread_index() % PACKS * VEC;
  if (row >= ROWS) return;
  u32 length = lists->lengths[row], start = lists->starts[row];
  Values sum = {};
#pragma unroll 4
  for (u32 j = 0; j < length / CHUNK; j++) add_row(sum, lists->chunk_sums, start / CHUNK + j, column);
#pragma unroll 4
  for (u32 j = length / CHUNK * CHUNK; j < length; j++) add_row(sum, dy, lists->ordered[start + j], column);
  store(dtable + (row * WIDTH + column), narrow<T>(sum));
}
