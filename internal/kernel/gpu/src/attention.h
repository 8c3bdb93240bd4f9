// What attention's kernels share. A block of 16 by 16 threads owns a tile of OWN queries or keys of one head, and walks
// over the other kind, TILE at a time. A thread holds ROWS rows by QUAD columns of the scores between the two, which
// never leave the chip. A block writes up to SPAN columns of its results, so wider heads are shared among blocks.

constexpr int THREADS = 256, QUAD = 4, TILE = 16 * QUAD, OWN = 16 * ROWS, STEP = 32, SPAN = 2 * TILE;
constexpr int GROUP = HEADS / KEY_HEADS;

using Row = Team<THREADS, 16, 1>;
using Patch = f32[ROWS][QUAD];

DEVICE u32 first_row() { return threadIdx.x / 16 * ROWS; }
DEVICE u32 first_column() { return threadIdx.x % 16 * QUAD; }

#define EACH_CELL UNROLL for (int i = 0; i < ROWS; i++) UNROLL for (int j = 0; j < QUAD; j++)

// The padding spreads transposing writes over the banks.
struct alignas(16) Shared {
  union {
    struct {
      f32 own[STEP][TILE + QUAD], other[STEP][TILE + QUAD];
    } terms;
    f32 vectors[TILE][TILE + QUAD];
  };
  f32 weights[TILE][TILE + QUAD];
};

// A layout says where an operand's heads start, and how many vectors each has. Those need not be constants.
#define LAYOUT(X, LENGTH)                                                                                         \
  struct X##Layout {                                                                                              \
    static DEVICE Index length() { return LENGTH; }                                                               \
    static DEVICE Index start(Index batch, Index head) { return X##_OFFSET + batch * X##_BATCH + head * X##_HEAD; } \
  }
LAYOUT(Q, QUERIES);
LAYOUT(K, KEYS);
LAYOUT(V, KEYS);
LAYOUT(Y, QUERIES);

// Head is some vectors of SIZE elements. E is T or const T.
template <class E, class Layout, Index WIDTH, Index PER_POSITION, bool IN_PAGES = false> struct Head {
  static constexpr Index SIZE = WIDTH;
  E* start;
  // filled is how many of the vectors may be read.
  Index filled;
  Table table;

  DEVICE Head(E* data, Index batch, Index head, Index count = Layout::length(), const i32* tables = nullptr)
      : start(data + Layout::start(IN_PAGES ? 0 : batch, head)), filled(count), table(tables, batch, Layout::length()) {}

  // read gives zeros past either edge.
  DEVICE Pack<f32, VEC> read(Index position, Index column) const {
    if (position >= (RAGGED ? filled : Layout::length()) || column >= SIZE) return {};
    if constexpr (IN_PAGES) {
      column += Layout::start(table.page_of(position), 0) - Layout::start(0, 0);
      position %= PAGE_SIZE;
    }
    return widen(load<VEC>(start + (position * PER_POSITION + column)));
  }

  DEVICE void write(Index position, Index column, Pack<f32, VEC> values) const {
    if (position < Layout::length() && column < SIZE) store(start + (position * PER_POSITION + column), narrow<T>(values));
  }
};

template <class E> using Queries = Head<E, QLayout, KEY_SIZE, Q_POSITION>;
template <class E> using Keys = Head<E, KLayout, KEY_SIZE, K_POSITION, PAGED>;
template <class E> using Values = Head<E, VLayout, VALUE_SIZE, V_POSITION, PAGED>;
template <class E> using Outputs = Head<E, YLayout, VALUE_SIZE, Y_POSITION>;

// Job is the work of this block, where each of COUNT heads has the vectors of a layout, and results that are WIDTH wide.
template <Index COUNT, class Layout, Index WIDTH> struct Job {
  static constexpr Index PARTS = (WIDTH + SPAN - 1) / SPAN;
  Index tiles = (Layout::length() + OWN - 1) / OWN;
  Index column = block_index() % PARTS * SPAN, first = block_index() / PARTS % tiles * OWN;
  Index head = block_index() / (PARTS * tiles) % COUNT, batch = block_index() / (PARTS * tiles * COUNT);
};

// for_packs calls visit(row, column) for this thread's share of the packs of a matrix.
template <int HEIGHT, int WIDTH, class Visit> DEVICE void for_packs(Visit visit) {
  constexpr int ACROSS = WIDTH / VEC, PACKS = HEIGHT * ACROSS;
  UNROLL for (int n = 0; n < PACKS; n += THREADS) {
    u32 pack = n + threadIdx.x;
    if (PACKS % THREADS == 0 || pack < PACKS) visit(pack / ACROSS, pack % ACROSS * VEC);
  }
}

template <int HEIGHT, class H> DEVICE void post_terms(f32 (&terms)[STEP][TILE + QUAD], H head, Index first, Index column) {
  for_packs<HEIGHT, STEP>([&](u32 row, u32 term) {
    Pack<f32, VEC> v = head.read(first + row, column + term);
    UNROLL for (int e = 0; e < VEC; e++) terms[term + e][row] = v[e];
  });
}

// add_products adds the outer products of the first COUNT rows of two matrices.
template <int COUNT> DEVICE void add_products(Patch& sums, const f32 (*own)[TILE + QUAD], const f32 (*other)[TILE + QUAD]) {
#pragma unroll 8
  for (int k = 0; k < COUNT; k++) {
    Pack<f32, ROWS> a = load<ROWS>(&own[k][first_row()]);
    Pack<f32, QUAD> b = load<QUAD>(&other[k][first_column()]);
    EACH_CELL sums[i][j] += a[i] * b[j];
  }
}

// dots adds the dot products of the vectors of two tiles.
template <class A, class B> DEVICE void dots(Shared& shared, Patch& sums, A own, Index first_own, B other, Index first_other) {
  ROLLED for (Index column = 0; column < A::SIZE; column += STEP) {
    __syncthreads();
    post_terms<OWN>(shared.terms.own, own, first_own, column);
    post_terms<TILE>(shared.terms.other, other, first_other, column);
    __syncthreads();
    add_products<(A::SIZE < STEP ? A::SIZE : STEP)>(sums, shared.terms.own, shared.terms.other);
  }
}

// Sums is a thread's share of weighted sums of vectors of SIZE elements, from one column on.
template <Index SIZE> struct Sums {
  static constexpr int PATCHES = SIZE > TILE ? SPAN / TILE : 1;
  Index column;
  Patch patches[PATCHES];

  // A barrier, such as those of dots, must come between two calls of add.
  template <class H> DEVICE void add(Shared& shared, const Patch& weights, H head, Index first) {
    if (column >= SIZE) return;
    EACH_CELL shared.weights[first_column() + j][first_row() + i] = weights[i][j];
    UNROLL for (int n = 0; n < PATCHES; n++) {
      __syncthreads();
      for_packs<TILE, TILE>([&](u32 row, u32 at) { store(&shared.vectors[row][at], head.read(first + row, column + n * TILE + at)); });
      __syncthreads();
      add_products<TILE>(patches[n], shared.weights, shared.vectors);
    }
  }

  DEVICE void scale(int i, f32 factor) {
    UNROLL for (int n = 0; n < PATCHES; n++) UNROLL for (int j = 0; j < QUAD; j++) patches[n][i][j] *= factor;
  }

  template <class H> DEVICE void write(H head, Index first) const {
    UNROLL for (int n = 0; n < PATCHES; n++) UNROLL for (int i = 0; i < ROWS; i++) UNROLL for (int j = 0; j < QUAD; j += VEC) {
      Pack<f32, VEC> values;
      UNROLL for (int e = 0; e < VEC; e++) values[e] = patches[n][i][j + e];
      head.write(first + first_row() + i, column + n * TILE + first_column() + j, values);
    }
  }
};

// ahead is how far past its own position, and BEHIND, a query sees in a sequence that has a number of keys.
DEVICE Index ahead(Index keys) { return AHEAD + (RAGGED ? keys : 0); }

// score turns a dot product into a score, which is -∞ where the query may not see the key or either is past the end.
DEVICE f32 score(f32 dot, [[maybe_unused]] const Mask* mask, Index batch, Index head, Index query, Index key, Index keys = KEYS) {
  if (query >= QUERIES || key >= keys || (CAUSAL && key + BEHIND > query + ahead(keys))) return -infinity();
  Index at = mask_batch_of(batch) * MASK_BATCH + head * MASK_HEAD + query * MASK_QUERY + key * MASK_KEY;
  return scaled(dot) + (MASKED ? widen(mask[at]) : 0);
}

// keys_seen is how many keys the tile of queries from first on needs.
DEVICE Index keys_seen(Index first, Index keys = KEYS) {
  return CAUSAL ? minimum<Index>(maximum<Index>(first + OWN + ahead(keys), BEHIND) - BEHIND, keys) : keys;
}
