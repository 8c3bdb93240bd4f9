// The tile layer: the matrix units of every family, behind one set of names. Go gives it T, which is f16 or bf16,
// or f32 where the unit takes TF32.
//
// The LANES threads of a warp hold a Tile of 16 by 16 sums, or an Operand of 16 lines by 16 terms. The family's section,
// which comes before this file, defines those types and:
//
//   LANE_ROWS, LANE_COLUMNS   A lane's share of a Tile: element i * LANE_COLUMNS + j is at lane_row(i), lane_column(j).
//   RUN                       So many of its columns are adjacent.
//   ROW_LANES, ROW_STRIDE     So many lanes, so far apart, share a row.
//   GRAIN                     The elements that stay together in shared memory.
//   ASYNC                     Whether there is a cp_async. Without it, cp_async_commit and cp_async_wait do nothing.
//   read_operand(at)          Reads shared memory at(row, column), where rows are lines or, if TRANSPOSED, terms.
//   mma(sums, left, right)    Adds the dot product of left's line r and right's line c to row r and column c.
//   as_left(tile)             Rounds a Tile to T, as a left operand.
//
// Some also have mma_bytes<L, R>, for operands that hold 32 terms of eight bits. Integers' sums are the bits of the Tile's
// elements, and a u8 counts for 128 less.

// These count the elements in the widest access, and in a line of the banks or of the cache.
constexpr int CHUNK = 16 / sizeof(T), LINE = 128 / sizeof(T);

DEVICE u32 warp() { return threadIdx.x / LANES; }

// block_memory is the launch's dynamic shared memory.
template <class Layout> DEVICE Layout& block_memory() {
  static_assert(sizeof(Layout) <= SHARED_BYTES);
  extern __shared__ Pack<u32, 4> dynamic_memory[];
  return *reinterpret_cast<Layout*>(dynamic_memory);
}

// sync_lanes orders a warp's accesses to shared memory.
DEVICE void sync_lanes() {
#ifdef __CUDA_ARCH__
  __syncwarp();
#else
  __builtin_amdgcn_fence(__ATOMIC_RELEASE, "wavefront");
  __builtin_amdgcn_wave_barrier();
  __builtin_amdgcn_fence(__ATOMIC_ACQUIRE, "wavefront");
#endif
}

// across_row combines the values of the lanes that share a row.
template <class Op> DEVICE f32 across_row(f32 x, Op op) {
  UNROLL for (int mask = ROW_STRIDE; mask < ROW_STRIDE * ROW_LANES; mask *= 2) x = op(x, shuffle_xor(x, mask));
  return x;
}

// Slice is a matrix in shared memory, whose sides are multiples of 16. It is cut into panels of up to 128 bytes a row.
// Within a row of a panel the grains are permuted, so that the reads of an operand fall in different banks.
template <int HEIGHT, int WIDTH> struct alignas(16) Slice {
  static constexpr int ROWS = HEIGHT, COLUMNS = WIDTH, PANEL = WIDTH % LINE == 0 ? LINE : WIDTH % 32 == 0 ? 32 : 16;
  T elements[ROWS * COLUMNS];

  // at is the element at top + row and left + column. top and left are constant multiples of 16, and end up in the
  // instruction. left has no bit in common with column.
  DEVICE T* at(u32 top, u32 left, u32 row, u32 column) const {
    u32 place = (column / PANEL * ROWS + row) * PANEL + (column % PANEL ^ (row / (LINE / PANEL) % (PANEL / GRAIN) * GRAIN));
    constexpr u32 SIZE = sizeof(T);
    u32 bytes = SIZE * place ^ SIZE * (left % PANEL), corner = (left / PANEL * ROWS + top) * PANEL;
#ifdef __CUDA_ARCH__
    return (T*)__cvta_shared_to_generic(settled(shared_address(elements) + settled(bytes)) + SIZE * corner);
#else
    return (T*)((const char*)elements + bytes) + corner;
#endif
  }
};

// Operands are COUNT operands of successive lines.
template <int COUNT, bool LEFT> struct Operands {
  Operand at[COUNT];

  // read takes a slice whose rows are lines or, if TRANSPOSED, terms. first is a multiple of the lines read.
  template <bool TRANSPOSED, class S> DEVICE void read(const S& slice, u32 first, u32 term) {
    UNROLL for (int i = 0; i < COUNT; i++) {
      at[i] = read_operand<LEFT, TRANSPOSED>([&](u32 row, u32 column) {
        return TRANSPOSED ? slice.at(term, 16 * i, row, first + column) : slice.at(16 * i, term, first + row, column);
      });
    }
  }
};

struct HalfUnit {
  static DEVICE void add(Tile& sums, Operand left, Operand right) { mma(sums, left, right); }
};

// Sums are a warp's matrix of HEIGHT by WIDTH. A lane has ROWS by COLUMNS of them.
template <int HEIGHT, int WIDTH> struct Sums {
  static constexpr int DOWN = HEIGHT / 16, ACROSS = WIDTH / 16, ROWS = DOWN * LANE_ROWS, COLUMNS = ACROSS * LANE_COLUMNS;
  using Lefts = Operands<DOWN, true>;
  using Rights = Operands<ACROSS, false>;
  Tile tiles[DOWN][ACROSS] = {};

  static DEVICE u32 row(int i) { return i / LANE_ROWS * 16 + lane_row(i % LANE_ROWS); }
  static DEVICE u32 column(int j) { return j / LANE_COLUMNS * 16 + lane_column(j % LANE_COLUMNS); }

  DEVICE f32 get(int i, int j) const { return tiles[i / LANE_ROWS][j / LANE_COLUMNS][i % LANE_ROWS * LANE_COLUMNS + j % LANE_COLUMNS]; }
  DEVICE void set(int i, int j, f32 x) { tiles[i / LANE_ROWS][j / LANE_COLUMNS][i % LANE_ROWS * LANE_COLUMNS + j % LANE_COLUMNS] = x; }

  DEVICE Pack<f32, RUN> run(int i, int first) const {
    Pack<f32, RUN> values;
    UNROLL for (int j = 0; j < RUN; j++) values[j] = get(i, first + j);
    return values;
  }

  // map replaces each of the lane's sums with f(sum, i, j).
  template <class F> DEVICE void map(F f) {
    UNROLL for (int i = 0; i < ROWS; i++) UNROLL for (int j = 0; j < COLUMNS; j++) set(i, j, f(get(i, j), i, j));
  }

  // fold combines the lane's sums in one of its rows.
  template <class Op> DEVICE f32 fold(int i, Op op) const {
    f32 x = get(i, 0);
    UNROLL for (int j = 1; j < COLUMNS; j++) x = op(x, get(i, j));
    return x;
  }

  template <class Unit = HalfUnit> DEVICE void add(const Lefts& left, const Rights& right) {
    UNROLL for (int i = 0; i < DOWN; i++) UNROLL for (int j = 0; j < ACROSS; j++) Unit::add(tiles[i][j], left.at[i], right.at[j]);
  }

  // add takes the right operands from 16 terms of a slice, one at a time.
  template <bool TRANSPOSED, class S> DEVICE void add(const Lefts& left, const S& slice, u32 term) {
    UNROLL for (int j = 0; j < ACROSS; j++) {
      Operand right = read_operand<false, TRANSPOSED>([&](u32 row, u32 column) {
        return TRANSPOSED ? slice.at(term, 16 * j, row, column) : slice.at(16 * j, term, row, column);
      });
      UNROLL for (int i = 0; i < DOWN; i++) mma(tiles[i][j], left.at[i], right);
    }
  }

  // add_dots adds the dot products of a's rows, from one on, with all of b's.
  template <class A, class B> DEVICE void add_dots(const A& a, u32 first, const B& b) {
    UNROLL for (int term = 0; term < A::COLUMNS; term += 16) {
      Lefts left;
      left.template read<false>(a, first, term);
      add<false>(left, b, term);
    }
  }

  // add_product adds the matrix product of weights, which it rounds to T, and a slice.
  template <int TERMS, class S> DEVICE void add_product(const Sums<HEIGHT, TERMS>& weights, const S& slice) {
    UNROLL for (int term = 0; term < TERMS; term += 16) {
      Lefts left;
      UNROLL for (int i = 0; i < DOWN; i++) left.at[i] = as_left(weights.tiles[i][term / 16]);
      add<true>(left, slice, term);
    }
  }
};

#ifndef __CUDA_ARCH__
__device__ Pack<u32, 4> zeros;
#endif

// read_or_zero has no branch, which on AMD's cards would keep the load from being scheduled among the products.
template <class Bits> DEVICE Bits read_or_zero(const void* at, bool exists) {
#ifdef __CUDA_ARCH__
  return exists ? *(const Bits*)at : Bits{};
#else
  return *(const Bits*)(exists ? at : &zeros);
#endif
}

// Copier is a thread's part in filling slices of type S, VEC elements at a time. A copy is in flight from start until
// finish, and a slice is whole once every thread has then called await_copies.
template <class S, int THREADS, int VEC> struct Copier {
  // The block copies BAND rows of SPAN columns at once: one panel, or two if half of the threads would be idle.
  static constexpr int SPAN = THREADS * CHUNK > S::ROWS * S::PANEL && S::COLUMNS % (2 * S::PANEL) == 0 ? 2 * S::PANEL : S::PANEL;
  static constexpr int ACROSS = SPAN / CHUNK, BAND = THREADS / ACROSS;
  static constexpr int BANDS = (S::ROWS + BAND - 1) / BAND, SPANS = S::COLUMNS / SPAN;
  static constexpr bool DIRECT = ASYNC && VEC == CHUNK;
  static_assert(BAND % 16 == 0 || THREADS == LANES);
  // Whole words stop the compiler from splitting a load.
  using Piece = Pack<u32, (VEC + 1) / 2>;
  Piece held[BANDS][SPANS][CHUNK / VEC];

  // The THREADS are a block or a warp.
  static DEVICE u32 thread() { return THREADS == LANES ? lane() : threadIdx.x; }
  static DEVICE u32 row() { return thread() / ACROSS; }
  static DEVICE u32 column() { return thread() % ACROSS * CHUNK; }

  static DEVICE T* place(S& slice, int band, int span, int element) {
    return slice.at(band * BAND / 16 * 16, span * SPAN, band * BAND % 16 + row(), column() + element);
  }

  template <class Visit> static DEVICE void each_chunk(Visit visit) {
    UNROLL for (int band = 0; band < BANDS; band++) UNROLL for (int span = 0; span < SPANS; span++) {
      if (S::ROWS % BAND == 0 || band * BAND + row() < S::ROWS) visit(band, span);
    }
  }

  // locate(row, column) returns the Source<T, VEC> of a place in the slice.
  template <class Locate> DEVICE void start([[maybe_unused]] S& slice, Locate locate) {
    each_chunk([&](int band, int span) {
      UNROLL for (int e = 0; e < CHUNK; e += VEC) {
        Source<T, VEC> source = locate(band * BAND + row(), span * SPAN + column() + e);
        if constexpr (DIRECT) {
          cp_async(place(slice, band, span, 0), source.at, source.exists ? 16 : 0);
        } else if constexpr (VEC == 1) {
          held[band][span][e][0] = read_or_zero<u16>(source.at, source.exists);
        } else {
          held[band][span][e / VEC] = read_or_zero<Piece>(source.at, source.exists);
        }
      }
    });
#ifdef __AMDGCN__
    // Left alone, the scheduler saves registers by moving the loads down to finish. A sched_barrier with a mask is no
    // way to stop that: with ROCm 6.3, the kernel then reads shared memory before it is written.
    asm volatile("" ::: "memory");
#endif
  }

  DEVICE void finish([[maybe_unused]] S& slice) const {
    if constexpr (!DIRECT) {
      each_chunk([&](int band, int span) {
        UNROLL for (int first = 0; first < CHUNK; first += GRAIN) {
          const Piece* pieces = held[band][span];
          Pack<u32, GRAIN / 2> grain;
          UNROLL for (int e = first; e < first + GRAIN; e += 2) {
            grain[(e - first) / 2] = VEC == 1 ? pieces[e / VEC][0] | pieces[(e + 1) / VEC][0] << 16 : pieces[e / VEC][e % VEC / 2];
          }
          store((u32*)place(slice, band, span, first), grain);
        }
      });
    }
  }
};

// await_copies ends a group of copies, and is a barrier that all but the last few groups have come before.
template <int PENDING> DEVICE void await_copies() {
  cp_async_commit();
  cp_async_wait<PENDING>();
  __syncthreads();
}
