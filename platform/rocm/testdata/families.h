// Other families' matrix instructions, made of shuffles among 32 lanes, so that their sections of the tile layer run on
// gfx942. The layouts are those of NVIDIA's PTX manual and of AMD's Matrix Instruction Calculator.

#define CALLED __device__ __attribute__((noinline))

DEVICE u32 own_lane() { return threadIdx.x % 32; }
DEVICE u32 from_lane(u32 x, u32 lane) { return __shfl(x, lane, 32); }

// dot_of_pairs multiplies two registers of two elements each.
template <class E> DEVICE f32 dot_of_pairs(u32 a, u32 b) {
  return widen(E{u16(a)}) * widen(E{u16(b)}) + widen(E{u16(a >> 16)}) * widen(E{u16(b >> 16)});
}

using FourWords = u32 __attribute__((ext_vector_type(4)));
using EightWords = u32 __attribute__((ext_vector_type(8)));
using FourSums = f32 __attribute__((ext_vector_type(4)));
using EightSums = f32 __attribute__((ext_vector_type(8)));

// Lanes 8 s to 8 s + 7 name the rows of square s. Lane 4 g + t gets columns 2 t and 2 t + 1 of row g, or the reverse.
CALLED FourWords load_squares(const void* row, bool transposed) {
  FourWords squares = {};
  u32 g = own_lane() / 4, t = own_lane() % 4;
  for (int s = 0; s < 4; s++) {
    for (u32 e = 0; e < 2; e++) {
      auto from = (const u16*)__shfl(u64(row), 8 * s + (transposed ? 2 * t + e : g), 32);
      squares[s] |= u32(from[transposed ? g : 2 * t + e]) << 16 * e;
    }
  }
  return squares;
}

template <bool TRANSPOSED> DEVICE Pack<u32, 4> ldmatrix(const void* row) {
  return __builtin_bit_cast(Pack<u32, 4>, load_squares(row, TRANSPOSED));
}

// Lane 4 g + t has terms 2 t and 2 t + 1 of row g of A in a[0], of row g + 8 in a[1], and of column g of B in b0. a[2],
// a[3] and b1 have the terms 8 further on. Its sums are columns 2 t and 2 t + 1 of row g, and then of row g + 8.
template <class E> CALLED FourSums multiply_16_by_8(FourSums c, FourWords a, u32 b0, u32 b1) {
  u32 g = own_lane() / 4, t = own_lane() % 4;
  _Pragma("unroll 1") for (u32 terms = 0; terms < 4; terms++) {
    for (int i = 0; i < 4; i++) {
      u32 left = 4 * g + terms, right = 4 * (2 * t + i % 2) + terms;
      c[i] += dot_of_pairs<E>(from_lane(a[i / 2], left), from_lane(b0, right));
      c[i] += dot_of_pairs<E>(from_lane(a[i / 2 + 2], left), from_lane(b1, right));
    }
  }
  return c;
}

template <class E> DEVICE void mma_m16n8k16(f32& c0, f32& c1, f32& c2, f32& c3, Pack<u32, 4> a, u32 b0, u32 b1) {
  FourSums c = multiply_16_by_8<E>(FourSums{c0, c1, c2, c3}, __builtin_bit_cast(FourWords, a), b0, b1);
  c0 = c[0], c1 = c[1], c2 = c[2], c3 = c[3];
}

DEVICE u32 to_tf32(f32 x) { return x != x ? 0x7fffe000 : __float_as_uint(x) + 0x1000 & ~0x1fff; }

// With TF32 the lane has term t in a[0], a[1] and b0, and term t + 4 in the others.
CALLED FourSums multiply_tf32(FourSums c, FourWords a, u32 b0, u32 b1) {
  u32 g = own_lane() / 4, t = own_lane() % 4;
  _Pragma("unroll 1") for (u32 term = 0; term < 4; term++) {
    for (int i = 0; i < 4; i++) {
      u32 left = 4 * g + term, right = 4 * (2 * t + i % 2) + term;
      c[i] += __uint_as_float(from_lane(a[i / 2], left)) * __uint_as_float(from_lane(b0, right));
      c[i] += __uint_as_float(from_lane(a[i / 2 + 2], left)) * __uint_as_float(from_lane(b1, right));
    }
  }
  return c;
}

DEVICE void mma_m16n8k8(f32& c0, f32& c1, f32& c2, f32& c3, Pack<u32, 4> a, u32 b0, u32 b1) {
  FourSums c = multiply_tf32(FourSums{c0, c1, c2, c3}, __builtin_bit_cast(FourWords, a), b0, b1);
  c0 = c[0], c1 = c[1], c2 = c[2], c3 = c[3];
}

// A copy ends at once, so one that starts too early shows, and a missing wait does not.
#if EMULATED_ASYNC
DEVICE void cp_async(void* to, const void* from, u32 bytes) { *(FourWords*)to = bytes ? *(const FourWords*)from : FourWords{}; }
DEVICE void cp_async_commit() {}
template <int> DEVICE void cp_async_wait() {}
#endif

// On gfx11, lanes i and i + 16 each have all of line i. Row i and column j of the sums is register i / 2 of lane
// 16 (i % 2) + j.
template <class E> CALLED EightSums wmma_gfx11(EightWords a, EightWords b, EightSums c) {
  u32 half = own_lane() / 16;
  _Pragma("unroll 1") for (int r = 0; r < 8; r++) {
    f32 sum = 0;
    for (int word = 0; word < 8; word++) sum += dot_of_pairs<E>(from_lane(a[word], 16 * half + 2 * r + half), b[word]);
    c[r] += sum;
  }
  return c;
}

// On gfx12, lanes i and i + 16 have half of line i each. Row i and column j of the sums is register i % 8 of lane
// 16 (i / 8) + j.
template <class E> CALLED EightSums wmma_gfx12(FourWords a, FourWords b, EightSums c) {
  _Pragma("unroll 1") for (int r = 0; r < 8; r++) {
    f32 sum = 0;
    for (int part = 0; part < 8; part++) {
      u32 left = part / 4 * 16 + own_lane() / 16 * 8 + r, right = part / 4 * 16 + own_lane() % 16;
      sum += dot_of_pairs<E>(from_lane(a[part % 4], left), from_lane(b[part % 4], right));
    }
    c[r] += sum;
  }
  return c;
}

#define __builtin_amdgcn_wmma_f32_16x16x16_f16_w32(a, b, c) wmma_gfx11<f16>(EightWords(a), EightWords(b), c)
#define __builtin_amdgcn_wmma_f32_16x16x16_bf16_w32(a, b, c) wmma_gfx11<bf16>(EightWords(a), EightWords(b), c)
#define __builtin_amdgcn_wmma_f32_16x16x16_f16_w32_gfx12(a, b, c) wmma_gfx12<f16>(FourWords(a), FourWords(b), c)
#define __builtin_amdgcn_wmma_f32_16x16x16_bf16_w32_gfx12(a, b, c) wmma_gfx12<bf16>(FourWords(a), FourWords(b), c)
