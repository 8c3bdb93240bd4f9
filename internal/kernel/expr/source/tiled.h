// Walks an index space of [any, ROWS, MIDDLE, COLUMNS] by tiles of rows and columns, a block to each.
// An input that is contiguous from row to row is read that way, STAGED elements at a time, and turned in shared memory.

template <class View> DEVICE auto& shared_tile() {
  using T = typename View::Type;
  // The padding puts neighbouring columns in different banks.
  __shared__ T tile[TILE_COLUMNS][TILE_ROWS + (sizeof(T) < 4 ? 4 / sizeof(T) : 1)];
  return tile;
}

struct Cell {
  Index corner;
  u32 row, column;

  template <class View> DEVICE Index element(View) const {
    return View::offset(corner) + row * View::ROW_STEP + column * View::STEP;
  }

  template <int N, class View> DEVICE auto read(View v) const {
    if constexpr (View::STAGED > 0) {
      Pack<typename View::Type, N> x;
      UNROLL for (int k = 0; k < N; k++) x[k] = shared_tile<View>()[column + k][row];
      return x;
    } else {
      return read_linear<N>(v, element(v));
    }
  }

  template <int N, class View> DEVICE void write(View v, Pack<typename View::Type, N> x) const {
    write_linear(v, element(v), x);
  }
};

struct Tile {
  Index corner;
  u32 rows, columns;

  template <class View> DEVICE void stage(View v) const {
    constexpr int N = View::STAGED, PACKS = TILE_ROWS / N, TURNS = PACKS * TILE_COLUMNS / THREADS;
    Pack<typename View::Type, N> x[TURNS];
    // Threads past the edge read the edge again, since a branch would keep the loads from overlapping.
    UNROLL for (int turn = 0; turn < TURNS; turn++) {
      u32 n = turn * THREADS + threadIdx.x;
      x[turn] = load<N>(v.p + Cell{corner, minimum(n % PACKS * N, rows - N), minimum(n / PACKS, columns - 1)}.element(v));
    }
    UNROLL for (int turn = 0; turn < TURNS; turn++) {
      u32 n = turn * THREADS + threadIdx.x;
      UNROLL for (int k = 0; k < N; k++) shared_tile<View>()[n / PACKS][n % PACKS * N + k] = x[turn][k];
    }
  }
};

// extent returns the length of the tile that starts at first.
template <Index SIZE, u32 TILE> DEVICE u32 extent([[maybe_unused]] Index first) {
  return SIZE % TILE == 0 ? TILE : u32(minimum(SIZE - first, Index(TILE)));
}

DEVICE void walk(const Operands& o) {
  constexpr u32 ACROSS = (Index(COLUMNS) + TILE_COLUMNS - 1) / TILE_COLUMNS, DOWN = (Index(ROWS) + TILE_ROWS - 1) / TILE_ROWS;
  Index column = Index(blockIdx.x % ACROSS) * TILE_COLUMNS, row = Index(blockIdx.x / ACROSS % DOWN) * TILE_ROWS;
  Index plane = blockIdx.x / ACROSS / DOWN;
  Tile tile{Index(((plane / MIDDLE * ROWS + row) * MIDDLE + plane % MIDDLE) * COLUMNS + column),
            extent<ROWS, TILE_ROWS>(row), extent<COLUMNS, TILE_COLUMNS>(column)};
  stage(o, tile);
  __syncthreads();
  constexpr int PACKS = TILE_COLUMNS / PACK;
  for (int turn = 0; turn < PACKS * TILE_ROWS / THREADS; turn++) {
    u32 n = turn * THREADS + threadIdx.x;
    Cell at{tile.corner, n / PACKS, n % PACKS * PACK};
    if (at.row < tile.rows && at.column < tile.columns) commit(o, at, compute<PACK>(o, at));
  }
}
