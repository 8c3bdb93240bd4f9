// SPLITS blocks take turns at the chunks of each tile, so that together they sweep the tensor from start to end.
// Their totals go to a workspace of [SPLITS, CHANNELS].
static_assert(sizeof(Total) == TOTAL_SIZE);

RESIDENT_KERNEL(THREADS, SUM_RESIDENT) batchnorm_sum(PARAMETERS, Total* totals) {
  Index split = block_index() / TILES;
  if (split >= SPLITS) return;
  summarize<SumPass>(OPERANDS, Place(block_index() % TILES), split, SPLITS,
                     [&](Index channel, Total total) { totals[split * CHANNELS + channel] = total; });
}

// The device idles while this runs, so a block takes only FINISH_WIDTH channels and each thread only a few totals.
KERNEL(FINISH_WIDTH * FINISH_DEPTH) batchnorm_finish(PARAMETERS, const Total* totals) {
  constexpr int BLOCK = FINISH_WIDTH * FINISH_DEPTH, EACH = (SPLITS + FINISH_DEPTH - 1) / FINISH_DEPTH;
  __shared__ Total table[BLOCK];
  Index channel = block_index() * FINISH_WIDTH + threadIdx.x % FINISH_WIDTH;
  Total parts[EACH];
  UNROLL for (int i = 0; i < EACH; i++) {
    Index split = threadIdx.x / FINISH_WIDTH + i * FINISH_DEPTH;
    parts[i] = channel < CHANNELS && split < SPLITS ? totals[split * CHANNELS + channel] : Total{};
  }
  UNROLL for (int i = 1; i < EACH; i++) parts[0].merge(parts[i]);
  table[threadIdx.x] = parts[0];
  fold<BLOCK, FINISH_DEPTH, FINISH_WIDTH>(table);
  if (threadIdx.x < FINISH_WIDTH && channel < CHANNELS) table[threadIdx.x].finish(OPERANDS, channel);
}
