// Scatters updates of [OUTER, ITEMS, INNER] into a copy of [OUTER, LENGTH, INNER]. Of the threads whose indices name one
// place, the first applies all their updates in order, so there are no atomics. Total is void if updates replace.

#define OPERANDS \
  [[maybe_unused]] const T *x, [[maybe_unused]] const Given *indices, [[maybe_unused]] const T *updates, [[maybe_unused]] T *y

// place_of returns LENGTH for an index that is outside the line.
DEVICE Key place_of(Given index) { return Key(minimum(u64(index) + (op_negative(index) ? u64(LENGTH) : 0), u64(LENGTH))); }

DEVICE void copy(const T* x, T* y) {
  constexpr int N = 16 / sizeof(T);
  const Index ELEMENTS = Index(OUTER) * LENGTH * INNER;
  Index first = (Index(blockIdx.x) * THREADS + threadIdx.x) * N;
  if (x == y) return;
  if (first + N <= ELEMENTS) store(y + first, load<N>(x + first));
  else for (Index i = first; i < ELEMENTS; i++) y[i] = x[i];
}

// apply takes item(i), which lists the indices so that those of one place are in order, and with SORTS together.
template <class Combined, class List> DEVICE void apply(const T* updates, T* y, List item) {
  const Index PACKS = INNER / PACK;
  Index thread = Index(blockIdx.x) * THREADS + threadIdx.x, outer = thread / PACKS / ITEMS, inner = thread % PACKS * PACK;
  if (outer >= Index(OUTER)) return;
  u32 first = u32(thread / PACKS % ITEMS);
  Key place = item(first).key;
  if (place == Key(LENGTH)) return;
  for (u32 i = SORTS && first > 0 ? first - 1 : 0; i < first; i++) {
    if (item(i).key == place) return;
  }
  T* target = y + ((outer * LENGTH + Index(place)) * INNER + inner);
  auto total = widen(load<PACK>(target));
  Pack<T, PACK> update{};
  for (u32 i = first; i < u32(ITEMS); i++) {
    Item next = item(i);
    if (next.key != place) {
      if (SORTS) break;
      continue;
    }
    update = load<PACK>(updates + ((outer * ITEMS + next.at) * INNER + inner));
    if constexpr (!is_same<Combined, void>) {
      UNROLL for (int k = 0; k < PACK; k++) total[k] = (Combined{total[k]} + Combined{widen(update[k])}).result();
    }
  }
  store(target, is_same<Combined, void> ? update : narrow<T>(total));
}

struct Places {
  const Given* indices;
  u8* workspace;

  DEVICE Key key(Index, u32 at) const { return place_of(indices[at]); }
  DEVICE void emit(Index, Index rank, Item item) const { reinterpret_cast<Item*>(workspace)[rank] = item; }
};

KERNEL(THREADS) copy_searched(OPERANDS) { copy(x, y); }

KERNEL(THREADS) scatter_searched(OPERANDS) {
  if constexpr (!SORTS) apply<Total>(updates, y, [&](u32 i) { return Item{place_of(indices[i]), i}; });
}

KERNEL(THREADS) copy_sorted(OPERANDS, u8*) { copy(x, y); }

KERNEL(THREADS) sort_tiles(OPERANDS, [[maybe_unused]] u8* workspace, [[maybe_unused]] u64 to) {
  if constexpr (SORTS) sort_block(Places{indices, workspace}, workspace + to);
}

KERNEL(THREADS) merge_runs(OPERANDS, u8* workspace, u64 from, u64 to, u64 runs, u64 width) {
  merge(Places{indices, workspace}, workspace + from, workspace + to, Index(runs), Index(width));
}

KERNEL(THREADS) scatter_sorted(OPERANDS, [[maybe_unused]] const Item* sorted) {
  if constexpr (SORTS) apply<Total>(updates, y, [&](u32 i) { return sorted[i]; });
}
