// What attention's kernels on the tile layer share. Go gives them HEADS, KEY_HEADS, KEY_SIZE, VALUE_SIZE, CAUSAL, each
// operand's stride by POSITION, and for a mask, MASKED, its type, whether it varies (MASK_ROWS, MASK_KEYS) and MASK_VEC,
// which divides the length of its rows. HEAD_VEC, up to CHUNK, divides both head sizes and every stride. The other sizes
// are arguments.
//
// The query heads that share a key head are folded into one matrix: its row r is query r / GROUP of head r % GROUP. So
// they read the keys once, and a step of decoding fills more of a tile. Each of a block's WARPS warps owns WARP_ROWS
// rows or keys, and the block walks over the other kind, STEP at a time.

constexpr int THREADS = WARPS * LANES, OWN = WARPS * WARP_ROWS, GROUP = HEADS / KEY_HEADS;
constexpr int KEY_WIDTH = (KEY_SIZE + 15) / 16 * 16, VALUE_WIDTH = (VALUE_SIZE + 15) / 16 * 16;
constexpr f32 LOG2_E = 1.44269504f;

// Place is where an operand's first head starts, and its strides by sequence and by head.
struct Place {
  Index offset, batch, head;
};
#define PLACE(x) Place{Index(x##_offset), Index(x##_batch), Index(x##_head)}
#define PLACE_OF(x) u64 x##_offset, u64 x##_batch, u64 x##_head

#define SIZES                                                                                           \
  u64 batches, u64 queries, u64 keys, u64 diagonal, u64 mask_batch, u64 mask_head, u64 mask_query, \
      PLACE_OF(q), PLACE_OF(k), PLACE_OF(v), PLACE_OF(y), u64 span_batch, u64 span_head, u64 span_query

DEVICE f32 add(f32 a, f32 b) { return a + b; }

// store_within stores the part of a run, from a column on, that lies in a row of SIZE.
template <int SIZE, class E> DEVICE void store_within(E* to, u32 column, Pack<E, RUN> run) {
  constexpr int PIECE = HEAD_VEC < RUN ? HEAD_VEC : RUN;
  UNROLL for (int first = 0; first < RUN; first += PIECE) {
    Pack<E, PIECE> piece;
    UNROLL for (int e = 0; e < PIECE; e++) piece[e] = run[first + e];
    if (SIZE % 16 == 0 || column + first < SIZE) store(to + first, piece);
  }
}

// Heads is FOLD heads of an operand as one matrix, whose rows have SIZE elements. E is T or const T.
template <class E, int FOLD, int SIZE, Index POSITION, bool IN_PAGES = false> struct Heads {
  E* start;
  Index per_head, per_page;
  i32 rows;
  Table table;

  // pair counts the key heads of every sequence.
  DEVICE Heads(E* data, Place place, Index pair, Index length, const i32* tables = nullptr)
      : per_head(place.head), per_page(place.batch), rows(length * FOLD), table(tables, pair / KEY_HEADS, length) {
    start = data + (place.offset + (IN_PAGES ? 0 : pair / KEY_HEADS * place.batch) + pair % KEY_HEADS * FOLD * per_head);
  }

  DEVICE E* at(u32 row, u32 column) const {
    if constexpr (IN_PAGES) return start + (table.page_of(i32(row) < rows ? row : 0) * per_page + row % PAGE_SIZE * POSITION + column);
    return start + (row % FOLD * per_head + row / FOLD * POSITION + column);
  }

  // copy starts to fill a slice with the rows from one on, and with zeros past either edge.
  template <class S, int COPIERS> DEVICE void copy(Copier<S, COPIERS, HEAD_VEC>& copier, S& slice, i32 first) const {
    copier.start(slice, [&](u32 row, u32 column) {
      const T* from = FOLD > 1 || IN_PAGES ? at(first + row, column) : at(first, 0) + (u64(row) * POSITION + column);
      return Source<T, HEAD_VEC>{from, i32(row) < rows - first && (SIZE == S::COLUMNS || column < SIZE)};
    });
  }

  // fill is a whole copy, but for await_copies.
  template <class S> DEVICE void fill(S& slice, i32 first) const {
    Copier<S, THREADS, HEAD_VEC> copier;
    copy(copier, slice, first);
    copier.finish(slice);
  }

  // write stores those of a warp's sums that lie in the matrix.
  template <class S> DEVICE void write(const S& sums, i32 first) const {
    UNROLL for (int i = 0; i < S::ROWS; i++) UNROLL for (int j = 0; j < S::COLUMNS; j += RUN) {
      i32 row = first + S::row(i);
      if (row < rows) store_within<SIZE>(at(row, S::column(j)), S::column(j), narrow<T>(sums.run(i, j)));
    }
  }
};

template <class E> using Queries = Heads<E, GROUP, KEY_SIZE, Q_POSITION>;
template <class E> using Keys = Heads<E, 1, KEY_SIZE, K_POSITION, PAGED>;
template <class E> using Values = Heads<E, 1, VALUE_SIZE, V_POSITION, PAGED>;
template <class E> using Outputs = Heads<E, GROUP, VALUE_SIZE, Y_POSITION>;

// statistic is the index of a row in LogSumExp.
DEVICE Index statistic(Index pair, u32 row, Index queries) { return (pair * GROUP + row % GROUP) * queries + row / GROUP; }

// Sight says which keys a row sees, and what the mask adds to their scores.
struct Sight {
  i32 rows, keys, length, diagonal;
  const Mask* mask;
  Index per_head, per_query;

  DEVICE Sight(const Mask* masks, Index pair, u64 queries, u64 keys, u64 diagonal, Index mask_batch, Index mask_head, Index mask_query)
      : rows(queries * GROUP), keys(keys), length(keys), diagonal(diagonal),
        mask(masks + (mask_batch_of(pair / KEY_HEADS) * mask_batch + pair % KEY_HEADS * GROUP * mask_head)), per_head(mask_head), per_query(mask_query) {}

  // within is the sight of a sequence that has a length.
  DEVICE Sight within(i64 count) const {
    Sight shorter = *this;
    shorter.length = minimum<i64>(maximum<i64>(count, 0), keys);
    shorter.diagonal += shorter.length;
    return shorter;
  }

  // seen counts the keys that a row sees. It may be negative.
  DEVICE i32 seen(u32 row) const { return CAUSAL ? minimum<i32>(row / GROUP + diagonal + 1, length) : length; }

  // added repeats the last row and keys past the edges.
  template <int VEC> DEVICE Pack<f32, VEC> added(i32 row, i32 key) const {
    u32 last = minimum(row, rows - 1);
    const Mask* line = mask + (MASK_ROWS ? last % GROUP * per_head + last / GROUP * per_query : 0);
    return widen(load<VEC>(line + (MASK_KEYS ? u32(minimum(key, keys - VEC)) : 0)));
  }
};

// Interval is the keys or rows from begin until end.
struct Interval {
  i32 begin, end;

  DEVICE bool meets(i32 first, i32 count) const { return first < end && first + count > begin; }
  DEVICE bool covers(i32 first, i32 count) const { return first >= begin && first + count <= end; }
};

// Survey is what the mask does to some rows. None sees a key outside of any, and all see those of all, unchanged.
// Unless they are even, the mask does more than hide the keys outside each row's span.
struct Survey {
  Interval any, all;
  bool even;
};

// Spans is the summary of a Sight's mask. Unless Go gives SPANS, it says that any row may see any key.
struct Spans {
  const Pack<i32, 4>* start;
  Index per_head, per_query;
  i32 rows, keys;

  DEVICE Spans(const i32* spans, const Sight& sight, Index pair, Index span_batch, Index span_head, Index span_query)
      : start((const Pack<i32, 4>*)spans + (mask_batch_of(pair / KEY_HEADS) * span_batch + pair % KEY_HEADS * GROUP * span_head)),
        per_head(span_head), per_query(span_query), rows(sight.rows), keys(sight.keys) {}

  // of repeats the last row past the edge.
  DEVICE Pack<i32, 4> of(i32 row) const {
    u32 last = minimum(row, rows - 1);
    return start[MASK_ROWS ? last % GROUP * per_head + last / GROUP * per_query : 0];
  }

  DEVICE Interval seen(i32 row) const {
    Pack<i32, 4> span = of(row);
    return {span[0], keys - span[1]};
  }

  // rows_that_see returns the first and the last that see any of some keys. It and survey are shared among a warp's lanes.
  DEVICE Interval rows_that_see(i32 first, i32 count) const {
    if (!SPANS) return {0, rows};
    if (!MASK_ROWS) return {0, seen(0).meets(first, count) ? rows : 0};
    Interval found{rows, 0};
    for (i32 row = lane(); row < rows; row += LANES) {
      if (seen(row).meets(first, count)) found = {minimum(found.begin, row), row + 1};
    }
    UNROLL for (int mask = 1; mask < LANES; mask *= 2) {
      found = {minimum(found.begin, shuffle_xor(found.begin, mask)), maximum(found.end, shuffle_xor(found.end, mask))};
    }
    return found;
  }

  template <int COUNT> DEVICE Survey survey(i32 first) const {
    if (!SPANS) return {{0, keys}, {}, false};
    i32 least_before = keys, least_after = keys, most_before = 0, most_after = 0, uneven = 0;
    UNROLL for (int i = 0; i < COUNT; i += LANES) {
      Pack<i32, 4> span = of(first + (i + lane()) % COUNT);
      least_before = minimum(least_before, span[0]), least_after = minimum(least_after, span[0] < keys ? span[1] : keys);
      most_before = maximum(most_before, span[0]), most_after = maximum(most_after, span[1]), uneven |= span[2] | span[3];
    }
    UNROLL for (int mask = 1; mask < LANES; mask *= 2) {
      least_before = minimum(least_before, shuffle_xor(least_before, mask)), least_after = minimum(least_after, shuffle_xor(least_after, mask));
      most_before = maximum(most_before, shuffle_xor(most_before, mask)), most_after = maximum(most_after, shuffle_xor(most_after, mask));
      uneven |= shuffle_xor(uneven, mask);
    }
    return {{least_before, keys - least_after}, {most_before, keys - most_after}, uneven == 0};
  }
};
