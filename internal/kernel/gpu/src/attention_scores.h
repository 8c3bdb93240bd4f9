// What all of attention's kernels share. Go gives them SCALE, CAP, MASK_PERIOD, PAGES and PAGE_SIZE, and K_OPERAND and
// V_OPERAND, which say where among the first three operands the keys and the values are.

template <int OPERAND, class E> DEVICE E* among(E* q, E* k, E* v) { return OPERAND == 0 ? q : OPERAND == 1 ? k : v; }

DEVICE Index mask_batch_of(Index batch) { return MASK_PERIOD > 0 ? batch % (MASK_PERIOD > 0 ? MASK_PERIOD : 1) : batch; }

constexpr bool PAGED = PAGES > 0;

// Table lists a sequence's pages.
struct Table {
  const i32* entries;

  DEVICE Table(const i32* tables = nullptr, Index batch = 0, Index keys = 0) : entries(tables + u64(batch) * (keys / PAGE_SIZE)) {}
  DEVICE Index page_of(u32 key) const { return minimum<i32>(maximum(entries[key / PAGE_SIZE], 0), PAGES - 1); }
};

constexpr bool CAPPED = CAP != 0;

// scaled turns a dot product into a score, but for the mask. It takes tanh from one exponential, which errs by a few
// units in the last place of the cap.
DEVICE f32 scaled(f32 dot) {
  if constexpr (CAPPED) {
    return f32(CAP) - f32(2 * CAP) / (expf(dot * f32(2 * SCALE / (CAPPED ? CAP : 1))) + 1);
  } else {
    return dot * f32(SCALE);
  }
}

// origin is what to subtract from a row's scores: a row that is all -∞ must give weights of 0, and not NaN.
DEVICE f32 origin(f32 x) { return x == -infinity() ? 0 : x; }
