// Attention's forward pass, on persistent blocks.
//
// Go gives it the heads (HEADS, KEY_HEADS, KEY_SIZE, VALUE_SIZE), the scores (SCALE, CAP, CAUSAL, MASKED, Mask, MASK_KEYS,
// SPANS, RAGGED, Length), STATISTICS, the block (GROUPS, STEP, SLOTS, SHARED_BYTES) and three instructions: FIRST_DOTS,
// MORE_DOTS and WEIGHTED_SUM. The other sizes are arguments.
//
// A job is 64 queries of one head for each of GROUPS warpgroups. One more warp finds which keys each group sees, and
// copies those that any does, STEP at a time, into a ring where keys and values take turns. The groups go at their own
// pace, so that one's softmax hides behind another's products, and each passes over the steps that it does not see.

constexpr int ROWS = 64 * GROUPS, WARPS = 4 * GROUPS, THREADS = 32 * WARPS + 128;
constexpr int KEY_BLOCKS = (KEY_SIZE + 63) / 64, VALUE_BLOCKS = (VALUE_SIZE + 63) / 64;
constexpr int WIDEST = KEY_BLOCKS > VALUE_BLOCKS ? KEY_BLOCKS : VALUE_BLOCKS;
constexpr int QUERY_BLOCK_BYTES = ROWS * ROW_BYTES, STEP_BLOCK_BYTES = STEP * ROW_BYTES;
constexpr f32 LOG2_E = 1.44269504f;

struct Sizes {
  i32 batches, queries, keys, diagonal;
  // section is how many heads are worked through together, which keeps their keys in the cache.
  i32 section;
  // The mask repeats after mask_batches. The others are strides by batch, head and query.
  u32 mask_batches;
  i64 mask[3], spans[3];
};

// Span is a row of the mask's summary.
struct alignas(16) Span {
  i32 before, after, mixed;
  f32 constant;
};

struct Job {
  i32 batch, head, length, first_query, first_key, steps;
  struct { i32 begin, end, mixed; } groups[GROUPS];
};

// A job's results leave through the place of its queries.
using QueryRing = Ring<2, WIDEST * QUERY_BLOCK_BYTES>;
using StepRing = Ring<SLOTS, WIDEST * STEP_BLOCK_BYTES>;
constexpr int SLOTS_AT = 2 * WIDEST * QUERY_BLOCK_BYTES, BARRIERS_AT = SLOTS_AT + SLOTS * WIDEST * STEP_BLOCK_BYTES;
constexpr int JOBS_AT = BARRIERS_AT + 16 * (2 + SLOTS);
static_assert(JOBS_AT + 2 * sizeof(Job) + 1024 <= SHARED_BYTES, "the host's layout agrees");

DEVICE Job& job_in(u32 shared, u32 stage) { return at_shared<Job>(shared + JOBS_AT)[stage]; }

DEVICE u32 tiles(const Sizes& n) { return u32(n.queries + ROWS - 1) / ROWS; }

// job_number deals the jobs back and forth, which evens out those of falling cost.
DEVICE u32 job_number(u32 round) { return round * gridDim.x + (round % 2 ? gridDim.x - 1 - blockIdx.x : blockIdx.x); }

DEVICE bool has_job(const Sizes& n, u32 round) { return job_number(round) < n.batches * HEADS * tiles(n); }

// Sight is the keys that a query sees, from begin up to end. A query past the last sees none.
struct Sight {
  i32 begin = 0, end = 0;
  bool mixed = MASKED && !SPANS;
  f32 constant = 0;

  DEVICE Sight(const Sizes& n, const Span* spans, i32 batch, i32 head, i32 length, i32 query) {
    if (query >= n.queries) return;
    end = n.keys;
    if constexpr (SPANS) {
      const Span span = spans[batch % n.mask_batches * n.spans[0] + head * n.spans[1] + query * n.spans[2]];
      begin = span.before, end -= span.after, mixed = span.mixed, constant = span.constant;
    }
    if constexpr (RAGGED) end = min(end, length);
    if constexpr (CAUSAL) end = min(end, query + n.diagonal + 1 + (RAGGED ? length - n.queries : 0));
  }
};

// plan is called by a whole warp. The last queries of a head see the most keys, and go first.
DEVICE void plan(Job& job, const Sizes& n, const Span* spans, const Length* lengths, u32 number) {
  const u32 lane = threadIdx.x % 32, per_section = n.section * tiles(n), first_pair = number / per_section * n.section;
  const u32 pairs = min(n.section, n.batches * HEADS - first_pair), pair = first_pair + number % per_section % pairs;
  const i32 batch = pair / HEADS, head = pair % HEADS, first_query = (tiles(n) - 1 - number % per_section / pairs) * ROWS;
  const i32 length = RAGGED ? minimum<i64>(maximum<i64>(lengths[batch], 0), n.keys) : n.keys;

  // Lane g keeps what group g sees.
  i32 begin = n.keys, end = 0, mixed = 0;
  UNROLL for (int g = 0; g < GROUPS; g++) {
    i32 least = n.keys, most = 0, any = 0;
    UNROLL for (int half = 0; half < 2; half++) {
      const Sight sight(n, spans, batch, head, length, first_query + 64 * g + 32 * half + lane);
      if (sight.begin < sight.end) least = min(least, sight.begin), most = max(most, sight.end), any |= sight.mixed;
    }
    least = __reduce_min_sync(~0u, least), most = __reduce_max_sync(~0u, most), any = __any_sync(~0u, any);
    if (lane == g) begin = least, end = most, mixed = any;
  }
  i32 first_key = __reduce_min_sync(~0u, begin);
  if constexpr (RAGGED) {
    // What lies past the length may be NaN, so no step passes it. The first may start before key 0, where it gets zeros.
    const i32 seen = max(__reduce_max_sync(~0u, end) - first_key, 0);
    first_key = min(first_key, length - (seen + STEP - 1) / STEP * STEP);
  }
  const i32 steps_before = (begin - first_key) / STEP, steps_until = begin < end ? (end - first_key + STEP - 1) / STEP : 0;
  const i32 steps = __reduce_max_sync(~0u, steps_until);
  if (lane < GROUPS) job.groups[lane] = {min(steps_before, steps_until), steps_until, mixed};
  if (lane == 0) job.batch = batch, job.head = head, job.length = length;
  if (lane == 0) job.first_query = first_query, job.first_key = first_key, job.steps = steps;
  __syncwarp();
}

// copy_rows fills the ring's next stage with rows of a head, in blocks of 64 columns.
template <int BLOCKS, int BLOCK_BYTES, class R> DEVICE void copy_rows(R& ring, const TensorMap& map, int row, int head, int batch) {
  barrier_wait(ring.empty(), ring.phase ^ 1);
  if (threadIdx.x % 32 == 0) {
    barrier_expect(ring.full(), BLOCKS * BLOCK_BYTES);
    UNROLL for (int b = 0; b < BLOCKS; b++) load_4d(ring.data() + b * BLOCK_BYTES, map, ring.full(), b * ROW_ELEMENTS, row, head, batch);
  }
  __syncwarp();
  ring.advance();
}

DEVICE void copy_jobs(const TensorMap& q, const TensorMap& k, const TensorMap& v, const Span* spans, const Length* lengths,
                      const Sizes& n, u32 shared) {
  QueryRing queries{shared, shared + BARRIERS_AT};
  StepRing ring{shared + SLOTS_AT, shared + BARRIERS_AT + 32};
  for (u32 round = 0; has_job(n, round); round++) {
    barrier_wait(queries.empty(), queries.phase ^ 1);
    Job& job = job_in(shared, queries.stage);
    plan(job, n, spans, lengths, job_number(round));
    const i32 batch = job.batch, key_head = job.head / (HEADS / KEY_HEADS), first = job.first_key, end = first + job.steps * STEP;
    copy_rows<KEY_BLOCKS, QUERY_BLOCK_BYTES>(queries, q, job.first_query, job.head, batch);
#pragma unroll 1
    for (i32 key = first; key < end; key += STEP) {
      copy_rows<KEY_BLOCKS, STEP_BLOCK_BYTES>(ring, k, key, key_head, batch);
      copy_rows<VALUE_BLOCKS, STEP_BLOCK_BYTES>(ring, v, key, key_head, batch);
    }
  }
}

// A lane's sums alternate between its two rows in pairs, and each four are eight columns on.
DEVICE constexpr int row_of(int sum) { return sum / 2 % 2; }
DEVICE constexpr int column_of(int sum) { return sum / 4 * 8 + sum % 2; }

template <class Combine> DEVICE f32 across_row(f32 x, Combine combine) {
  x = combine(x, shuffle_xor(x, 1));
  return combine(x, shuffle_xor(x, 2));
}

using Scores = f32[STEP / 2];
using Weights = u32[STEP / 16][4];
using Results = f32[VALUE_BLOCKS * 32];

// Softmax is the state of a lane's two rows.
struct Softmax {
  // A positive scale can wait until the exponential, unless something must be done to the scores after it.
  static constexpr bool SCALES_FIRST = CAP != 0 || !(f32(SCALE) > 0);

  Sight sights[2];
  const Mask* lines[2];
  bool mixed;
  // top is the largest score so far, and total the lane's part of the weights relative to that.
  f32 top[2] = {-infinity(), -infinity()}, total[2] = {}, shrink[2];

  DEVICE f32 unit() const { return SCALES_FIRST || (MASKED && mixed) ? 1 : f32(SCALE); }

  // score turns dot products into scores, which are -∞ where the row does not see the key.
  DEVICE void score(Scores& s, i32 first_key, i32 keys) const {
    const i32 own = first_key + threadIdx.x % 4 * 2;
    if constexpr (CAP != 0) {
      UNROLL for (f32& x : s) x = f32(CAP) - __fdividef(2 * f32(CAP), 1 + two_to(x * f32(2 * LOG2_E * SCALE / CAP)));
    } else if constexpr (SCALES_FIRST) {
      UNROLL for (f32& x : s) x *= f32(SCALE);
    }
    if (MASKED && mixed) {
      const Mask* from[] = {lines[0] + MASK_KEYS * own, lines[1] + MASK_KEYS * own};
      UNROLL for (int i = 0; i < STEP / 2; i++) {
        const f32 added = column_of(i) < keys - own && (!RAGGED || column_of(i) >= -own) ? widen(from[row_of(i)][MASK_KEYS * column_of(i)]) : 0;
        s[i] = s[i] * (SCALES_FIRST ? 1 : f32(SCALE)) + added;
      }
    }
    if (__any_sync(~0u, first_key + STEP > min(sights[0].end, sights[1].end))) {
      const i32 ends[] = {sights[0].end - own, sights[1].end - own};
      UNROLL for (int i = 0; i < STEP / 2; i++) s[i] = column_of(i) < ends[row_of(i)] ? s[i] : -infinity();
    }
    if ((SPANS || RAGGED) && __any_sync(~0u, first_key < max(sights[0].begin, sights[1].begin))) {
      const i32 begins[] = {sights[0].begin - own, sights[1].begin - own};
      UNROLL for (int i = 0; i < STEP / 2; i++) s[i] = column_of(i) >= begins[row_of(i)] ? s[i] : -infinity();
    }
  }

  // weigh turns scores into weights. fmaxf passes over a NaN, whose weight is NaN all the same.
  DEVICE void weigh(Scores& s) {
    const f32 exponent = unit() * LOG2_E;
    f32 largest[2][2] = {{top[0], s[1]}, {top[1], s[3]}}, origin[2];
    UNROLL for (int i = 0; i < STEP / 2; i++) largest[row_of(i)][i % 2] = fmaxf(largest[row_of(i)][i % 2], s[i]);
    UNROLL for (int r = 0; r < 2; r++) {
      const f32 highest = across_row(fmaxf(largest[r][0], largest[r][1]), [](f32 a, f32 b) { return fmaxf(a, b); });
      // A row that is all -∞ must give weights of 0, and not NaN.
      origin[r] = highest == -infinity() ? 0 : highest;
      shrink[r] = two_to((top[r] - origin[r]) * exponent);
      top[r] = highest;
    }
    // One multiply-add does for two steps, unless the origin is so far out that its product would be rounded too much.
    // The loop runs at most once, but the compiler would turn a branch into predicates, which cost as much unmet.
#pragma unroll 1
    while (__any_sync(~0u, fmaxf(fabsf(origin[0]), fabsf(origin[1])) * exponent > 4096)) {
      UNROLL for (int i = 0; i < STEP / 2; i++) s[i] -= origin[row_of(i)];
      origin[0] = origin[1] = 0;
    }
    f32 sums[2][2] = {{total[0] * shrink[0], 0}, {total[1] * shrink[1], 0}};
    UNROLL for (int i = 0; i < STEP / 2; i++) {
      s[i] = two_to(fmaf(s[i], exponent, -origin[row_of(i)] * exponent));
      sums[row_of(i)][i % 2] += s[i];
    }
    UNROLL for (int r = 0; r < 2; r++) total[r] = sums[r][0] + sums[r][1];
  }

  DEVICE void scale_down(Results& results) const {
    UNROLL for (int i = 0; i < VALUE_BLOCKS * 32; i++) results[i] *= shrink[row_of(i)];
  }
};

DEVICE u32 pair_of(f32 low, f32 high) {
  Words<T, 2> both;
  both.pack = narrow<T>(Pack<f32, 2>{{low, high}});
  return both.words[0];
}

DEVICE void round_weights(Weights& weights, const Scores& s) {
  UNROLL for (int i = 0; i < STEP / 4; i++) weights[i / 4][i % 4] = pair_of(s[2 * i], s[2 * i + 1]);
}

// Warp is one warp's share of a warpgroup's work: 16 of its queries.
struct Warp {
  QueryRing queries;
  StepRing ring;
  u32 warp, lane;
  // stored is the barrier to release once the last job's results have left, or 0.
  u32 stored = 0;

  // Stage is a step's keys or values, and the barrier that releases them.
  struct Stage {
    u64 matrix;
    u32 empty;
  };

  DEVICE Stage take() {
    barrier_wait(ring.full(), ring.phase);
    const Stage taken{matrix_descriptor(ring.data(), STEP_BLOCK_BYTES), ring.empty()};
    ring.advance();
    return taken;
  }

  DEVICE void release(Stage stage) const { barrier_arrive_if(lane == 0, stage.empty); }

  DEVICE void pass_over(i32 steps) {
#pragma unroll 1
    for (i32 i = 0; i < 2 * steps; i++) release(take());
  }

  DEVICE void release_stored() {
    if (lane == 0 && stored) wait_for_stores<0>();
    barrier_arrive_if(lane == 0 && stored, stored);
    stored = 0;
    __syncwarp();
  }

  DEVICE void start_dots(Scores& s, Stage keys) const {
    const u64 own = matrix_descriptor(queries.data() + warp / 4 * 64 * ROW_BYTES);
    mma_begin();
    FIRST_DOTS(s, own, keys.matrix);
    UNROLL for (int k = 1; k < (KEY_SIZE + 15) / 16; k++) {
      MORE_DOTS(s, own + (k / 4 * QUERY_BLOCK_BYTES + k % 4 * 32) / 16, keys.matrix + (k / 4 * STEP_BLOCK_BYTES + k % 4 * 32) / 16);
    }
    mma_commit();
  }

  DEVICE void start_sums(Results& results, Weights& weights, Stage values) const {
    pin(results);
    UNROLL for (auto& fragment : weights) pin(fragment);
    mma_begin();
    UNROLL for (int k = 0; k < STEP / 16; k++) WEIGHTED_SUM(results, weights[k], values.matrix + k * 16 * ROW_BYTES / 16);
    mma_commit();
  }

  template <int PENDING, int N> DEVICE void finish(f32 (&sums)[N], Stage read) const {
    mma_wait<PENDING>();
    pin(sums);
    release(read);
  }

  // attend takes at least one step. Each step's softmax runs during the sums of the step before.
  DEVICE void attend(Results& results, Softmax& softmax, i32 key, i32 end, i32 all_keys) {
    Scores s;
    Weights weights;
    Stage keys = take();
    start_dots(s, keys);
    finish<0>(s, keys);
    softmax.score(s, key, all_keys);
    softmax.weigh(s);
    round_weights(weights, s);
    release_stored();
    Stage values = take();
#pragma unroll 1
    for (key += STEP; key < end; key += STEP) {
      keys = take();
      start_dots(s, keys);
      start_sums(results, weights, values);
      finish<1>(s, keys);
      softmax.score(s, key, all_keys);
      softmax.weigh(s);
      pin(s);
      // This wait is a loop, which keeps the assembler from moving the next one ahead of the exponentials.
      const Stage next = take();
      finish<0>(results, values);
      values = next;
      softmax.scale_down(results);
      round_weights(weights, s);
    }
    start_sums(results, weights, values);
    finish<0>(results, values);
  }

  DEVICE void store(const TensorMap& y, const Results& results, const f32 (&inverse)[2], const Job& job) {
    const u32 own = queries.data() + warp * 16 * ROW_BYTES;
    UNROLL for (int j = 0; j < VALUE_BLOCKS * 4; j++) {
      u32 pairs[4];
      UNROLL for (int i = 0; i < 4; i++) pairs[i] = pair_of(results[8 * j + 2 * i] * inverse[i % 2], results[8 * j + 2 * i + 1] * inverse[i % 2]);
      store_fragment(own + j / 4 * QUERY_BLOCK_BYTES + swizzled(lane % 16, j % 4 * 2 + lane / 16), pairs);
    }
    fence_async_proxy();
    __syncwarp();
    if (lane == 0) {
      UNROLL for (int b = 0; b < VALUE_BLOCKS; b++) {
        store_4d(y, own + b * QUERY_BLOCK_BYTES, b * ROW_ELEMENTS, job.first_query + 16 * warp, job.head, job.batch);
      }
    }
    stored = queries.empty();
  }

  DEVICE void work(const TensorMap& y, const Mask* mask, f32* log_sum_exp, const Span* spans, const Sizes& n, const Job& job) {
    const i32 query = job.first_query + 16 * warp + lane / 4;
    const i32 begin = shuffle(job.groups[warp / 4].begin, 0), end = shuffle(job.groups[warp / 4].end, 0);
    auto sight = [&](i32 query) { return Sight(n, spans, job.batch, job.head, job.length, query); };
    auto line = [&](i32 query) { return mask + (job.batch % n.mask_batches * n.mask[0] + job.head * n.mask[1] + min(query, n.queries - 1) * n.mask[2]); };
    Softmax softmax{{sight(query), sight(query + 8)}, {line(query), line(query + 8)}, !SPANS || shuffle(job.groups[warp / 4].mixed, 0)};
    Results results = {};
    if (begin == end) release_stored();
    pass_over(begin);
    if (begin < end) attend(results, softmax, job.first_key + begin * STEP, job.first_key + end * STEP, n.keys);

    f32 inverse[2];
    UNROLL for (int r = 0; r < 2; r++) {
      const f32 total = across_row(softmax.total[r], [](f32 a, f32 b) { return a + b; });
      inverse[r] = total == 0 ? 0 : __fdividef(1, total);
      if (STATISTICS && lane % 4 == 0 && query + 8 * r < n.queries) {
        const f32 left_out = softmax.mixed ? 0 : softmax.sights[r].constant;
        log_sum_exp[(i64(job.batch) * HEADS + job.head) * n.queries + query + 8 * r] =
            total == 0 ? 0 : softmax.top[r] * softmax.unit() + logf(total) + left_out;
      }
    }
    store(y, results, inverse, job);
    pass_over(job.steps - end);
  }
};

extern "C" __global__ void __launch_bounds__(THREADS, 1)
    attention(MAP q, MAP k, MAP v, MAP y, const __grid_constant__ Sizes n, const Mask* mask, f32* log_sum_exp, const Span* spans,
              const Length* lengths) {
  const u32 shared = aligned_shared_memory();
  // Going through a shuffle tells the compiler that the value is the same across the warp.
  const u32 warp = shuffle(threadIdx.x / 32, 0);
  if (threadIdx.x < 2 + SLOTS) {
    barrier_init(shared + BARRIERS_AT + 16 * threadIdx.x, 1);
    barrier_init(shared + BARRIERS_AT + 16 * threadIdx.x + 8, WARPS);
  }
  if (threadIdx.x == THREADS - 1) prefetch(q), prefetch(k), prefetch(v), prefetch(y);
  fence_async_proxy();
  __syncthreads();
  let_next_kernel_start();
  wait_for_previous_kernel();

  if (warp >= WARPS) {
    give_registers<WARPS>();
    if (warp == WARPS) copy_jobs(q, k, v, spans, lengths, n, shared);
  } else {
    take_registers<WARPS>();
    Warp self{{shared, shared + BARRIERS_AT}, {shared + SLOTS_AT, shared + BARRIERS_AT + 32}, warp, threadIdx.x % 32};
    for (u32 round = 0; has_job(n, round); round++, self.queries.advance()) {
      barrier_wait(self.queries.full(), self.queries.phase);
      self.work(y, mask, log_sum_exp, spans, n, job_in(shared, self.queries.stage));
    }
    // Shared memory must outlast the stores that read it.
    self.release_stored();
  }
}
