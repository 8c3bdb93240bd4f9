// A stable sort that keeps the KEEP least of the ITEMS items in each of LINES lines. Its caller supplies a Sorted with
//   Key key(Index line, u32 at)                  the key of an item;
//   void emit(Index line, Index rank, Item item) which takes a result.

struct alignas(2 * sizeof(Key)) Item {
  Key key;
  u32 at;

  static DEVICE Item last() { return {Key(~0ull), ~0u}; }
  DEVICE bool operator<(Item other) const { return key < other.key || (key == other.key && at < other.at); }
};

// sort_block sorts SPAN / TILE tiles with a bitonic network, and writes the start of each as a run.
template <class Sorted> DEVICE void sort_block(Sorted sorted, [[maybe_unused]] u8* runs) {
  const u32 TILES = (u32(ITEMS) + TILE - 1) / TILE, WIDTH = KEEP < TILE ? KEEP : TILE;
  __shared__ Item items[SPAN];
  Index first = Index(blockIdx.x) * (SPAN / TILE);
  for (u32 i = threadIdx.x; i < SPAN; i += THREADS) {
    Index tile = first + i / TILE, line = tile / TILES;
    u32 at = u32(tile % TILES) * TILE + i % TILE;
    items[i] = line < Index(LINES) && at < u32(ITEMS) ? Item{sorted.key(line, at), at} : Item::last();
  }
  __syncthreads();
  for (u32 size = 2; size <= TILE; size *= 2) {
    for (u32 gap = size / 2; gap > 0; gap /= 2) {
      UNROLL for (u32 turn = 0; turn < SPAN / 2; turn += THREADS) {
        // The first step mirrors the upper half, so that every comparison points the same way.
        u32 pair = turn + threadIdx.x, low = 2 * pair - (pair & (gap - 1)), high = low ^ (2 * gap == size ? size - 1 : gap);
        Item a = items[low], b = items[high];
        if (b < a) items[low] = b, items[high] = a;
      }
      __syncthreads();
    }
  }
  for (u32 i = threadIdx.x; i < SPAN; i += THREADS) {
    Index tile = first + i / TILE;
    if (tile / TILES >= Index(LINES) || i % TILE >= WIDTH) continue;
    if (TILES == 1) sorted.emit(tile, i % TILE, items[i]);
    else reinterpret_cast<Item*>(runs)[tile * WIDTH + i % TILE] = items[i];
  }
}

// merge gives each item of a run its place among those of the neighbouring run.
template <class Sorted> DEVICE void merge(Sorted sorted, const u8* from, u8* to, Index runs, Index width) {
  Index i = Index(blockIdx.x) * THREADS + threadIdx.x, rank = i % width, run = i / width % runs, line = i / width / runs;
  if (line >= Index(LINES)) return;
  const Item* items = reinterpret_cast<const Item*>(from);
  Item item = items[i];
  Index merged_width = minimum(Index(2 * width), Index(KEEP));
  Item* merged = reinterpret_cast<Item*>(to) + (line * ((runs + 1) / 2) + run / 2) * merged_width;
  if ((run ^ 1) < runs) {
    const Item* other = items + (line * runs + (run ^ 1)) * width;
    Index low = 0, high = width;
    while (low < high) {
      Index middle = low + (high - low) / 2;
      // Only padding ties, and the earlier run's goes first.
      if (run % 2 == 0 ? other[middle] < item : !(item < other[middle])) low = middle + 1;
      else high = middle;
    }
    rank += low;
  } else if (rank + width < merged_width) {
    merged[rank + width] = Item::last();
  }
  if (rank >= merged_width) return;
  if (runs == 2) sorted.emit(line, rank, item);
  else merged[rank] = item;
}
