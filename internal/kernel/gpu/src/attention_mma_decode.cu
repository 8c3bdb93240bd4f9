// Attention for a few rows, whose time goes into reading the keys and values. A block has up to HEIGHT rows. Its warps,
// and those of the blocks that share its keys, take STEP keys each in turn, and each has STAGES of them on their way.
//
// Blocks merge their partials in one another's shared memory if there are no more than CLUSTER of them, as Go then
// launches them together, and otherwise leave them in the workspace. SPLITS counts them, unless it is 0.

struct Stage {
  Slice<STEP, KEY_WIDTH> keys;
  Slice<STEP, VALUE_WIDTH> values;
};

struct Memory {
  Slice<WARP_ROWS, KEY_WIDTH> queries;
  union Own {
    Stage stages[STAGES];
    f32 partials[HEIGHT][PARTIAL];
  } own[WARPS];
  // Of a cluster of n blocks, each merges every n'th row, and has n partials here for each of those.
  f32 received[HEIGHT + CLUSTER - 1][PARTIAL];
  u64 inbox;
};

#if defined(__CUDA_ARCH__) && __CUDA_ARCH__ >= 900
// Inbox counts the bytes that the blocks of a cluster send to one of them. A barrier of the whole cluster would wait for
// the slowest, and for a fence of all memory.
struct Inbox {
  u32 counter;

  static DEVICE u32 address(const void* shared) { return __cvta_generic_to_shared(shared); }

  static DEVICE u32 in_block(u32 rank, u32 at) {
    asm("mapa.shared::cluster.u32 %0, %0, %1;" : "+r"(at) : "r"(rank));
    return at;
  }

  DEVICE Inbox(u64* shared) : counter(address(shared)) {}

  // open returns once every block of the cluster can be sent to.
  DEVICE void open(u32 bytes) const {
    if (threadIdx.x == 0) {
      asm volatile("mbarrier.init.shared::cta.b64 [%0], 1; mbarrier.arrive.expect_tx.shared::cta.b64 _, [%0], %1;"
                   " fence.mbarrier_init.release.cluster;" ::"r"(counter), "r"(bytes) : "memory");
    }
    asm volatile("barrier.cluster.arrive.relaxed; barrier.cluster.wait;" ::: "memory");
  }

#if __CUDACC_VER_MAJOR__ * 100 + __CUDACC_VER_MINOR__ >= 1201
  DEVICE void send(u32 rank, const Merged& merged, f32* partial) const {
    const u32 to = in_block(rank, address(partial)), theirs = in_block(rank, counter);
    asm volatile("st.async.weak.shared::cluster.mbarrier::complete_tx::bytes.v4.f32 [%0], {%2, %3, %4, %5}, [%1];"
                 ::"r"(to + 4 * merged.column), "r"(theirs), "f"(merged.sums[0]), "f"(merged.sums[1]), "f"(merged.sums[2]), "f"(merged.sums[3])
                 : "memory");
    if (merged.column > 0) return;
    asm volatile("st.async.weak.shared::cluster.mbarrier::complete_tx::bytes.v2.f32 [%0], {%2, %3}, [%1];"
                 ::"r"(to + 4 * VALUE_SIZE), "r"(theirs), "f"(merged.top), "f"(merged.total) : "memory");
  }

  DEVICE void await() const {
    asm volatile("{ .reg .pred p; AGAIN: mbarrier.try_wait.parity.acquire.cluster.shared::cta.b64 p, [%0], 0; @!p bra AGAIN; }"
                 ::"r"(counter) : "memory");
  }
#else
  // An older compiler has no stores that count themselves.
  DEVICE void send(u32 rank, const Merged& merged, f32* partial) const {
    asm("mapa.u64 %0, %0, %1;" : "+l"(partial) : "r"(rank));
    merged.leave(partial);
  }

  DEVICE void await() const { asm volatile("barrier.cluster.arrive; barrier.cluster.wait;" ::: "memory"); }
#endif
};

DEVICE void prefetch(const T* p) { asm volatile("prefetch.global.L2 [%0];" ::"l"(p)); }
#else
static_assert(CLUSTER == 1);
struct Inbox {
  DEVICE Inbox(u64*) {}
  DEVICE void open(u32) const {}
  DEVICE void send(u32, const Merged&, f32*) const {}
  DEVICE void await() const {}
};

DEVICE void prefetch(const T*) {}
#endif

// Reader brings a warp its keys and values: STEP of them from first on, and then again every stride.
struct Reader {
  Keys<const T> keys;
  Values<const T> values;
  Stage* stages;
  i32 first, stride;

  DEVICE void fetch(u32 stage, i32 key) const {
    if (key < keys.rows) {
      Copier<decltype(Stage::keys), LANES, HEAD_VEC> key_copier;
      Copier<decltype(Stage::values), LANES, HEAD_VEC> value_copier;
      keys.copy(key_copier, stages[stage].keys, key), values.copy(value_copier, stages[stage].values, key);
      key_copier.finish(stages[stage].keys), value_copier.finish(stages[stage].values);
    }
    cp_async_commit();
  }

  DEVICE void start(i32 from, i32 end) {
    first = from, keys.rows = values.rows = end;
    ROLLED for (int stage = 0; stage < STAGES; stage++) fetch(stage, first + stage * stride);
  }

  // warm brings into the cache what start would read. That may still change.
  DEVICE void warm(i32 from, i32 end) const {
    UNROLL for (int i = 0; i < STAGES * STEP; i += LANES) {
      i32 key = from + (i + lane()) / STEP * stride + (i + lane()) % STEP;
      if (key >= end) return;
      UNROLL for (int column = 0; column < KEY_SIZE; column += LINE) prefetch(keys.at(key, column));
      UNROLL for (int column = 0; column < VALUE_SIZE; column += LINE) prefetch(values.at(key, column));
    }
  }
};

KERNEL(THREADS) mma_decode(PARAMETERS()) {
  let_next_kernel_start();
  u32 parts = SPLITS ? SPLITS : splits, split = block_index() % parts;
  Index tiles = (Index(queries) * GROUP + WARP_ROWS - 1) / WARP_ROWS, pair = block_index() / parts / tiles;
  if (pair >= batches * KEY_HEADS) return;
  bool together = 1 < parts && parts <= CLUSTER;

  Memory& memory = block_memory<Memory>();
  const Sight room(mask, pair, queries, keys, diagonal, mask_batch, mask_head, mask_query);
  Spans spans(summary, room, pair, span_batch, span_head, span_query);
  i32 first = block_index() / parts % tiles * WARP_ROWS, height = minimum(room.rows - first, HEIGHT), turn = (split * WARPS + warp()) * STEP;
  Reader reader{{among<K_OPERAND>(q, k, v), PLACE(k), pair, Index(keys), tables},
                {among<V_OPERAND>(q, k, v), PLACE(v), pair, Index(keys), tables},
                memory.own[warp()].stages, 0, i32(parts * WARPS * STEP)};

  // The length is seldom the work of the kernel just before, so reading starts on what it was before that ended.
  auto sight_now = [&] { return RAGGED ? room.within(*(const volatile Length*)(lengths + pair / KEY_HEADS)) : room; };
  Sight guess = sight_now();
  if (!SPANS && !PAGED) reader.warm(turn, guess.length);
  const Inbox inbox(&memory.inbox);
  if (together) inbox.open((height - split + parts - 1) / parts * parts * (VALUE_SIZE + 2) * sizeof(f32));
  wait_for_previous_kernel();
  Sight sight = sight_now();
  Queries<const T>(q, PLACE(q), pair, queries).fill(memory.queries, first);
  Survey survey = spans.survey<WARP_ROWS>(first);
  auto start = [&](const Sight& s) { reader.start(survey.any.begin / CHUNK * CHUNK + turn, minimum(s.seen(first + height - 1), survey.any.end)); };
  start(guess);
  if (sight.length != guess.length) {
    cp_async_wait<0>();
    start(sight);
  }
  cp_async_wait<STAGES - 1>();
  __syncthreads();

  Results results;
  Softmax softmax;
  ROLLED for (i32 key = reader.first, stage = 0; key < reader.keys.rows; key += reader.stride, stage = (stage + 1) % STAGES) {
    cp_async_wait<STAGES - 1>();
    sync_lanes();
    Scores s;
    s.add_dots(memory.queries, 0, reader.stages[stage].keys);
    score(s, sight, spans, survey, first, key);
    softmax.weigh(s, results);
    results.add_product(s, reader.stages[stage].values);
    sync_lanes();
    reader.fetch(stage, key + STAGES * reader.stride);
  }

  leave_rows(results, softmax, memory.own[warp()].partials[0], HEIGHT);
  __syncthreads();

  auto finish = [&](Merged merged, u32 row) {
    merged.finish(Outputs<T>(y, PLACE(y), pair, queries), first + row, log_sum_exp + statistic(pair, first + row, queries));
  };
  ROLLED for (u32 i = threadIdx.x; i < height * Merged::ACROSS; i += THREADS) {
    u32 row = i / Merged::ACROSS;
    Merged merged(memory.own[0].partials[row], WARPS, sizeof(memory.own[0]) / sizeof(f32), i % Merged::ACROSS * Merged::VEC);
    if (parts == 1) {
      finish(merged, row);
    } else if (together) {
      inbox.send(row % parts, merged, memory.received[row - row % parts + split]);
    } else {
      merged.leave(partials + ((u64(pair) * parts + split) * room.rows + first + row) * PARTIAL);
    }
  }
  if (!together) return;
  inbox.await();
  ROLLED for (u32 i = threadIdx.x; i / Merged::ACROSS * parts + split < height; i += THREADS) {
    u32 received = i / Merged::ACROSS * parts;
    finish(Merged(memory.received[received], parts, PARTIAL, i % Merged::ACROSS * Merged::VEC), received + split);
  }
}
