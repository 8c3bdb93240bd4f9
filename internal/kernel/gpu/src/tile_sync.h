// The tile layer's section for NVIDIA's mma.sync, from sm_80. tile.h says what each section defines. Its operands are
// in tile_sync_half.h or tile_sync_tf32.h.

[[maybe_unused]] constexpr int LANES = 32, LANE_ROWS = 2, LANE_COLUMNS = 4, RUN = 2, ROW_LANES = 4, ROW_STRIDE = 1, GRAIN = 16 / sizeof(T);
constexpr bool ASYNC = true;

DEVICE u32 lane() { return threadIdx.x % LANES; }
DEVICE u32 lane_row(int i) { return lane() / 4 + 8 * i; }
DEVICE u32 lane_column(int j) { return lane() % 4 * 2 + j % 2 + j / 2 * 8; }

using Tile = Pack<f32, 8>;

// Squares are four matrices of 8 rows by 16 bytes. Lane 8 s + r gives ldmatrix the address of row r of square s.
using Squares = Pack<u32, 4>;

#ifdef __CUDA_ARCH__
DEVICE u32 shared_address(const void* p) { return u32(__cvta_generic_to_shared(p)); }

template <bool TRANSPOSED> DEVICE Squares ldmatrix(const void* row) {
  Squares x;
  if constexpr (TRANSPOSED) {
    asm volatile("ldmatrix.sync.aligned.m8n8.x4.trans.shared.b16 {%0, %1, %2, %3}, [%4];"
                 : "=r"(x[0]), "=r"(x[1]), "=r"(x[2]), "=r"(x[3]) : "r"(shared_address(row)) : "memory");
  } else {
    asm volatile("ldmatrix.sync.aligned.m8n8.x4.shared.b16 {%0, %1, %2, %3}, [%4];"
                 : "=r"(x[0]), "=r"(x[1]), "=r"(x[2]), "=r"(x[3]) : "r"(shared_address(row)) : "memory");
  }
  return x;
}

#define MMA_SYNC(type)                                                                                       \
  asm("mma.sync.aligned.m16n8k16.row.col.f32." type "." type ".f32 "                                         \
      "{%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};"                                      \
      : "+f"(c0), "+f"(c1), "+f"(c2), "+f"(c3) : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "r"(b0), "r"(b1))

template <class E> DEVICE void mma_m16n8k16(f32& c0, f32& c1, f32& c2, f32& c3, Squares a, u32 b0, u32 b1) {
  if constexpr (is_same<E, f16>) {
    MMA_SYNC("f16");
  } else {
    MMA_SYNC("bf16");
  }
}

#define MMA_BYTES(types, access, c)                                                                                 \
  asm("mma.sync.aligned.m16n8k32.row.col." types " {%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};" \
      : access(c[0]), access(c[1]), access(c[4]), access(c[5]) : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "r"(b0), "r"(b1))

// sums has a Tile's elements from the first of eight columns.
template <class L, class R> DEVICE void mma_m16n8k32(f32* sums, Squares a, u32 b0, u32 b1) {
  if constexpr (!is_same<Wide<L>, f32>) {
    MMA_BYTES("s32.s8.s8.s32", "+r", reinterpret_cast<u32*>(sums));
  } else if constexpr (L::E4M3) {
    if constexpr (R::E4M3) MMA_BYTES("f32.e4m3.e4m3.f32", "+f", sums);
    else MMA_BYTES("f32.e4m3.e5m2.f32", "+f", sums);
  } else {
    if constexpr (R::E4M3) MMA_BYTES("f32.e5m2.e4m3.f32", "+f", sums);
    else MMA_BYTES("f32.e5m2.e5m2.f32", "+f", sums);
  }
}

template <class L, class R> DEVICE void mma_bytes(Tile& sums, Squares left, Squares right) {
  UNROLL for (int i = 0; i < 4; i++) left[i] ^= is_same<L, u8> ? 0x80808080 : 0, right[i] ^= is_same<R, u8> ? 0x80808080 : 0;
  mma_m16n8k32<L, R>(&sums[0], left, right[0], right[1]);
  mma_m16n8k32<L, R>(&sums[2], left, right[2], right[3]);
}

// cp_async starts a copy of 16 bytes, of which it reads so many and clears the rest.
DEVICE void cp_async(void* to, const void* from, u32 bytes) {
  asm volatile("cp.async.cg.shared.global.L2::128B [%0], [%1], 16, %2;" ::"r"(shared_address(to)), "l"(from), "r"(bytes) : "memory");
}
DEVICE void cp_async_commit() { asm volatile("cp.async.commit_group;" ::: "memory"); }
template <int PENDING> DEVICE void cp_async_wait() { asm volatile("cp.async.wait_group %0;" ::"n"(PENDING) : "memory"); }
#endif
