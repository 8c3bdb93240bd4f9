// What the forward kernels share. Go also gives them STATISTICS, RAGGED and Length.
//
// The softmax is taken on the way: when a row meets a much larger score, what it has summed so far is scaled down.
// Where several share the keys of a row, each leaves a partial: its sums, and then the two numbers of its Softmax.

// A kernel that starts early cannot have restricted pointers, which the compiler may read before it has waited.
#define PARAMETERS(RESTRICT)                                                                                       \
  const T *RESTRICT q, const T *RESTRICT k, const T *RESTRICT v, const Mask *RESTRICT mask, T *RESTRICT y,         \
      f32 *RESTRICT log_sum_exp, const Length *RESTRICT lengths, const i32 *RESTRICT summary,                      \
      const i32 *RESTRICT tables, f32 *RESTRICT partials, SIZES, u64 splits

// Without a mask, a positive scale can wait until the exponential. UNIT is then what a score must be multiplied by.
constexpr bool SCALE_FIRST = MASKED || CAPPED || !(f32(SCALE) > 0);
constexpr f32 UNIT = SCALE_FIRST ? 1 : f32(SCALE);
// A weight may be as large as 2 to this power before its row is scaled down, which then is rare.
constexpr f32 HEADROOM = 5;
constexpr int PARTIAL = VALUE_SIZE + 8;

using Scores = Sums<WARP_ROWS, STEP>;
using Results = Sums<WARP_ROWS, VALUE_WIDTH>;

DEVICE f32 weight(f32 score, f32 top) { return two_to((score - origin(top)) * (UNIT * LOG2_E)); }
DEVICE f32 divisor(f32 total) { return total == 0 ? 1 : total; }
DEVICE f32 logarithm(f32 top, f32 total) { return origin(top) * UNIT + logf(divisor(total)); }

// mask_of returns what the mask adds to a warp's scores.
DEVICE Scores mask_of(const Sight& sight, i32 first_row, i32 first_key) {
  constexpr int VEC = MASK_VEC;
  Scores added;
  added.map([&](f32, int i, int j) { return sight.added<VEC>(first_row + Scores::row(i), first_key + Scores::column(j - j % VEC))[j % VEC]; });
  return added;
}

// scale turns dot products into scores, of which UNIT says the rest. added is what mask_of gave, if there is a mask.
DEVICE void scale(Scores& s, const Scores& added) {
  if constexpr (SCALE_FIRST) s.map([&](f32 dot, int i, int j) { return MASKED ? scaled(dot) + added.get(i, j) : scaled(dot); });
}

// hide_unseen gives -∞ to the keys past the end, or past the diagonal.
DEVICE void hide_unseen(Scores& s, const Sight& sight, i32 first_row, i32 first_key) {
  if (first_key + STEP <= sight.seen(first_row)) return;
  s.map([&](f32 x, int i, int j) {
    i32 ahead = sight.seen(first_row + Scores::row(i)) - first_key - i32(Scores::column(0));
    return i32(Scores::column(j) - Scores::column(0)) < ahead ? x : -infinity();
  });
}

// score does all three, but reads no mask where the spans say as much.
DEVICE void score(Scores& s, const Sight& sight, const Spans& spans, const Survey& survey, i32 first_row, i32 first_key) {
  if (SPANS && survey.even) {
    s.map([](f32 dot, int, int) { return scaled(dot); });
    if (!survey.all.covers(first_key, STEP)) {
      Interval seen[Scores::ROWS];
      UNROLL for (int i = 0; i < Scores::ROWS; i++) seen[i] = spans.seen(first_row + Scores::row(i));
      s.map([&](f32 x, int i, int j) { return seen[i].covers(first_key + Scores::column(j), 1) ? x : -infinity(); });
    }
  } else {
    scale(s, MASKED ? mask_of(sight, first_row, first_key) : Scores());
  }
  hide_unseen(s, sight, first_row, first_key);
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

// finish_rows writes a warp's rows, once it has met all of their keys.
DEVICE void finish_rows(Results& results, const Softmax& softmax, Outputs<T> outputs, f32* log_sum_exp, Index pair, i32 first) {
  f32 inverse[Scores::ROWS];
  UNROLL for (int i = 0; i < Scores::ROWS; i++) {
    f32 total = across_row(softmax.total[i], add);
    inverse[i] = 1 / divisor(total);
    i32 row = first + Scores::row(i);
    if (STATISTICS && row < outputs.rows && lane_column(0) == 0) {
      log_sum_exp[statistic(pair, row, outputs.rows / GROUP)] = logarithm(softmax.top[i], total);
    }
  }
  results.map([&](f32 x, int i, int) { return x * inverse[i]; });
  outputs.write(results, first);
}

// leave_rows writes the partials of the first count of a warp's rows.
DEVICE void leave_rows(const Results& results, const Softmax& softmax, f32* partials, i32 count) {
  UNROLL for (int i = 0; i < Results::ROWS; i++) {
    f32 total = across_row(softmax.total[i], add), *partial = partials + Results::row(i) * PARTIAL;
    if (i32(Results::row(i)) >= count) continue;
    UNROLL for (int j = 0; j < Results::COLUMNS; j += RUN) {
      store_within<VALUE_SIZE>(partial + Results::column(j), Results::column(j), results.run(i, j));
    }
    if (lane_column(0) == 0) store(partial + VALUE_SIZE, Pack<f32, 2>{{softmax.top[i], total}});
  }
}

// Merged is some columns of a row, over the keys of several partials.
struct Merged {
  static constexpr int VEC = 4, ACROSS = VALUE_SIZE / VEC;
  Pack<f32, VEC> sums = {};
  f32 top = -infinity(), total = 0;
  u32 column;

  DEVICE Merged(const f32* partials, u32 count, Index apart, u32 column) : column(column) {
    _Pragma("unroll 8") for (u32 i = 0; i < count; i++) top = fmaxf(top, partials[i * apart + VALUE_SIZE]);
    _Pragma("unroll 8") for (u32 i = 0; i < count; i++) {
      Pack<f32, 2> state = load<2>(partials + (i * apart + VALUE_SIZE));
      Pack<f32, VEC> part = load<VEC>(partials + (i * apart + column));
      f32 share = weight(state[0], top);
      total += share * state[1];
      UNROLL for (int e = 0; e < VEC; e++) sums[e] += share * part[e];
    }
  }

  DEVICE void leave(f32* partial) const {
    store(partial + column, sums);
    if (column == 0) store(partial + VALUE_SIZE, Pack<f32, 2>{{top, total}});
  }

  DEVICE void finish(Outputs<T> outputs, u32 row, f32* log_sum_exp) {
    f32 inverse = 1 / divisor(total);
    UNROLL for (int e = 0; e < VEC; e++) sums[e] *= inverse;
    store(outputs.at(row, column), narrow<T>(sums));
    if (STATISTICS && column == 0) *log_sum_exp = logarithm(top, total);
  }
};

// This merges the partials in the workspace, which is [pairs, splits, rows, PARTIAL].
KERNEL(THREADS) mma_attend_merge(PARAMETERS()) {
  wait_for_previous_kernel();
  Index i = block_index() * THREADS + threadIdx.x, rows = queries * GROUP;
  Index row = i / Merged::ACROSS % rows, pair = i / Merged::ACROSS / rows;
  if (pair >= batches * KEY_HEADS) return;
  Merged merged(partials + (pair * splits * rows + row) * PARTIAL, splits, rows * PARTIAL, i % Merged::ACROSS * Merged::VEC);
  merged.finish(Outputs<T>(y, PLACE(y), pair, queries), row, log_sum_exp + statistic(pair, row, queries));
}
