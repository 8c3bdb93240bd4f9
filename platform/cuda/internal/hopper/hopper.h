// Hopper's asynchronous instructions. Shared memory is addressed by 32-bit offsets throughout.
//
// Go gives it T, the type of a factor's elements.

struct alignas(64) TensorMap {
  u64 opaque[16];
};

// A row of a tile is 64 halves. The 128-byte swizzle exchanges its 16-byte chunks by the row's number,
// in a pattern that repeats every 1024 bytes of address.
constexpr int ROW_BYTES = 128;
[[maybe_unused]] constexpr int ROW_ELEMENTS = 64;

DEVICE u32 swizzled(u32 row, u32 chunk) { return row * ROW_BYTES + ((chunk ^ (row & 7)) << 4); }

DEVICE u32 aligned_shared_memory() {
  extern __shared__ __align__(16) u8 dynamic_shared[];
  return ((u32)__cvta_generic_to_shared(dynamic_shared) + 1023) & ~1023u;
}

template <class E> DEVICE E* at_shared(u32 address) { return static_cast<E*>(__cvta_shared_to_generic(address)); }

DEVICE void store_zeros(u32 address) {
  asm volatile("st.shared.v4.b32 [%0], {0, 0, 0, 0};" ::"r"(address) : "memory");
}

// Ordinary stores reach the tensor cores and the copy engine only after this.
DEVICE void fence_async_proxy() { asm volatile("fence.proxy.async.shared::cta;" ::: "memory"); }

// A block's copying warpgroup gives its registers to the WARPS warps that multiply.
template <int WARPS>
DEVICE void give_registers() {
  if constexpr (WARPS > 4) asm volatile("setmaxnreg.dec.sync.aligned.u32 %0;" ::"n"(WARPS == 8 ? 40 : 32));
}

template <int WARPS>
DEVICE void take_registers() {
  if constexpr (WARPS > 4) asm volatile("setmaxnreg.inc.sync.aligned.u32 %0;" ::"n"(WARPS == 8 ? 232 : WARPS == 12 ? 160 : 112));
}

// Barriers.

DEVICE void barrier_init(u32 barrier, u32 arrivals) {
  asm volatile("mbarrier.init.shared::cta.b64 [%0], %1;" ::"r"(barrier), "r"(arrivals) : "memory");
}

DEVICE void barrier_expect(u32 barrier, u32 bytes) {
  asm volatile("mbarrier.arrive.expect_tx.shared::cta.b64 _, [%0], %1;" ::"r"(barrier), "r"(bytes) : "memory");
}

// Predicated inside the instruction, since a branch among matrix instructions makes the assembler serialise them.
DEVICE void barrier_arrive_if(bool condition, u32 barrier) {
  asm volatile("{ .reg .pred p; setp.ne.u32 p, %1, 0; @p mbarrier.arrive.shared::cta.b64 _, [%0]; }" ::"r"(barrier),
               "r"((u32)condition)
               : "memory");
}

DEVICE void barrier_wait(u32 barrier, u32 phase) {
  asm volatile("{ .reg .pred p; AGAIN: mbarrier.try_wait.parity.shared::cta.b64 p, [%0], %1; @!p bra AGAIN; }" ::"r"(barrier),
               "r"(phase)
               : "memory");
}

// A position in a ring of stages, each with a barrier for being full and one for being empty.
template <int STAGES, int BYTES>
struct Ring {
  u32 memory, barriers, stage = 0, phase = 0;

  __device__ u32 data() const { return memory + stage * BYTES; }
  __device__ u32 full() const { return barriers + stage * 16; }
  __device__ u32 empty() const { return full() + 8; }
  __device__ void advance() {
    if (++stage == STAGES) stage = 0, phase ^= 1;
  }
  __device__ void skip(u32 stages) {
    phase ^= (stage + stages) / STAGES & 1;
    stage = (stage + stages) % STAGES;
  }
  // A new barrier counts as having completed the phase before its first.
  __device__ void claim() const {
    barrier_wait(empty(), phase ^ 1);
    barrier_expect(full(), BYTES);
  }
};

// The copy engine. Loads fill with zeros, and stores skip, whatever is outside the tensor.

DEVICE void prefetch(const TensorMap& map) { asm volatile("prefetch.tensormap [%0];" ::"l"(&map) : "memory"); }

DEVICE void load_2d(u32 to, const TensorMap& map, u32 barrier, int x, int y) {
  asm volatile("cp.async.bulk.tensor.2d.shared::cluster.global.mbarrier::complete_tx::bytes [%0], [%1, {%3, %4}], [%2];" ::"r"(to),
               "l"(&map), "r"(barrier), "r"(x), "r"(y)
               : "memory");
}

DEVICE void prefetch_2d(const TensorMap& map, int x, int y) {
  asm volatile("cp.async.bulk.prefetch.tensor.2d.L2.global [%0, {%1, %2}];" ::"l"(&map), "r"(x), "r"(y) : "memory");
}

DEVICE void load_3d(u32 to, const TensorMap& map, u32 barrier, int x, int y, int z) {
  asm volatile(
      "cp.async.bulk.tensor.3d.shared::cluster.global.mbarrier::complete_tx::bytes [%0], [%1, {%3, %4, %5}], [%2];" ::"r"(to),
      "l"(&map), "r"(barrier), "r"(x), "r"(y), "r"(z)
      : "memory");
}

DEVICE void load_4d(u32 to, const TensorMap& map, u32 barrier, int x, int y, int z, int w) {
  asm volatile(
      "cp.async.bulk.tensor.4d.shared::cluster.global.mbarrier::complete_tx::bytes [%0], [%1, {%3, %4, %5, %6}], [%2];" ::"r"(to),
      "l"(&map), "r"(barrier), "r"(x), "r"(y), "r"(z), "r"(w)
      : "memory");
}

DEVICE void load_5d(u32 to, const TensorMap& map, u32 barrier, int x, int y, int z, int w, int v) {
  asm volatile(
      "cp.async.bulk.tensor.5d.shared::cluster.global.mbarrier::complete_tx::bytes [%0], [%1, {%3, %4, %5, %6, %7}], [%2];" ::"r"(to),
      "l"(&map), "r"(barrier), "r"(x), "r"(y), "r"(z), "r"(w), "r"(v)
      : "memory");
}

// Gathers one tap, at offset (dx, dy), of successive windows from the one whose corner is (x, y) of an image.
DEVICE void load_im2col(u32 to, const TensorMap& map, u32 barrier, int channel, int x, int y, int image,
                                            u16 dx, u16 dy) {
  asm volatile(
      "cp.async.bulk.tensor.4d.shared::cluster.global.im2col.mbarrier::complete_tx::bytes"
      " [%0], [%1, {%3, %4, %5, %6}], [%2], {%7, %8};" ::"r"(to),
      "l"(&map), "r"(barrier), "r"(channel), "r"(x), "r"(y), "r"(image), "h"(dx), "h"(dy)
      : "memory");
}

#define MAP const __grid_constant__ TensorMap

DEVICE void store_2d(const TensorMap& map, u32 from, int x, int y) {
  asm volatile("cp.async.bulk.tensor.2d.global.shared::cta.bulk_group [%0, {%2, %3}], [%1];" ::"l"(&map), "r"(from), "r"(x), "r"(y)
               : "memory");
  asm volatile("cp.async.bulk.commit_group;" ::: "memory");
}

DEVICE void store_4d(const TensorMap& map, u32 from, int x, int y, int z, int w) {
  asm volatile("cp.async.bulk.tensor.4d.global.shared::cta.bulk_group [%0, {%2, %3, %4, %5}], [%1];" ::"l"(&map), "r"(from), "r"(x),
               "r"(y), "r"(z), "r"(w)
               : "memory");
  asm volatile("cp.async.bulk.commit_group;" ::: "memory");
}

// Waits until at most PENDING of this thread's stores still have to read shared memory.
template <int PENDING>
DEVICE void wait_for_stores() {
  asm volatile("cp.async.bulk.wait_group.read %0;" ::"n"(PENDING) : "memory");
}

// Fragments: four registers for a warp's 16x16 halves. Lane l gives the address of row l % 16, columns 8 * (l / 16) on.

DEVICE void load_fragment(u32 (&f)[4], u32 address) {
  asm volatile("ldmatrix.sync.aligned.m8n8.x4.shared.b16 {%0, %1, %2, %3}, [%4];"
               : "=r"(f[0]), "=r"(f[1]), "=r"(f[2]), "=r"(f[3])
               : "r"(address)
               : "memory");
}

DEVICE void store_fragment(u32 address, const u32 (&f)[4]) {
  asm volatile("stmatrix.sync.aligned.m8n8.x4.shared.b16 [%0], {%1, %2, %3, %4};" ::"r"(address), "r"(f[0]), "r"(f[1]), "r"(f[2]),
               "r"(f[3])
               : "memory");
}

// Tensor cores. An instruction adds a 64x16 tile times a 16xN tile to N / 2 sums a thread.
// Sums 4j and 4j+1 are row lane / 4, columns 8j + 2 * (lane % 4) and the next; 4j+2 and 4j+3 are eight rows down.

// Describes swizzled rows, one for each column of the product, with 1024 bytes from each eight to the next.
// A transposed factor has a row for each term, and block_bytes from each 64 of its columns to the next.
DEVICE u64 matrix_descriptor(u32 address, u32 block_bytes = 16) {
  return (u64)((address & 0x3ffff) >> 4) | (u64)(block_bytes >> 4) << 16 | (1024ull >> 4) << 32 | 1ull << 62;
}

DEVICE void mma_begin() { asm volatile("wgmma.fence.sync.aligned;" ::: "memory"); }

DEVICE void mma_commit() { asm volatile("wgmma.commit_group.sync.aligned;" ::: "memory"); }

template <int PENDING>
DEVICE void mma_wait() {
  asm volatile("wgmma.wait_group.sync.aligned %0;" ::"n"(PENDING) : "memory");
}

// Keeps the compiler from moving a use of the sums across the surrounding instructions.
template <int N>
DEVICE void pin(float (&sums)[N]) {
  UNROLL for (int i = 0; i < N; i++) asm volatile("" : "+f"(sums[i])::"memory");
}

template <class Word, int N>
DEVICE void pin(Word (&fragment)[N]) {
  UNROLL for (int i = 0; i < N; i++) asm volatile("" : "+r"(fragment[i])::"memory");
}

// Pairs of halves in one register.

struct alignas(16) Run {
  u32 pairs[4];
};

template <class Half = T> DEVICE float low_half(u32 pair) { return widen(Half{(u16)pair}); }

template <class Half = T> DEVICE float high_half(u32 pair) { return widen(Half{(u16)(pair >> 16)}); }
