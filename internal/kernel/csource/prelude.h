// What every kernel may use. This is C++17 with no includes, for NVRTC and hipRTC. It also compiles for a CPU once
// __device__, __forceinline__, <math.h>, __float_as_uint, __uint_as_float and the three __shfl functions are supplied.

#define DEVICE __device__ __forceinline__
#define KERNEL(threads) extern "C" __global__ void __launch_bounds__(threads)
#define UNROLL _Pragma("unroll")

using i8 = signed char;
using i16 = short;
using i32 = int;
using i64 = long long;
using u8 = unsigned char;
using u16 = unsigned short;
using u32 = unsigned int;
using u64 = unsigned long long;
using f32 = float;
using f64 = double;

// These four are for storage: they have no arithmetic.
struct f16 { u16 bits; };
struct bf16 { u16 bits; };
struct alignas(8) c64 { f32 re, im; };
struct alignas(16) c128 { f64 re, im; };

template <class A, class B> constexpr bool is_same = false;
template <class A> constexpr bool is_same<A, A> = true;

DEVICE f32 infinity() { return __uint_as_float(0x7f800000u); }

// widen converts a half type to f32, exactly, and leaves other types alone.
template <class T> DEVICE T widen(T x) { return x; }

DEVICE f32 widen(bf16 x) { return __uint_as_float(u32(x.bits) << 16); }

DEVICE f32 widen(f16 x) {
#ifdef __CUDA_ARCH__
  f32 wide;
  asm("cvt.f32.f16 %0, %1;" : "=f"(wide) : "h"(x.bits));
  return wide;
#else
  return f32(__builtin_bit_cast(_Float16, x.bits));
#endif
}

// Wide<T> is the type in which T computes.
template <class T> using Wide = decltype(widen(T()));

// narrow undoes widen. It rounds to nearest, ties to even, and keeps NaN.
template <class T> DEVICE T narrow(Wide<T> x) { return x; }

template <> DEVICE f16 narrow<f16>(f32 x) {
  f16 half;
#ifdef __CUDA_ARCH__
  asm("cvt.rn.f16.f32 %0, %1;" : "=h"(half.bits) : "f"(x));
#else
#ifdef __AMDGCN__
  // Left alone, the compiler folds the rounding into the operation before it in some kernels and not in others.
  asm("" : "+v"(x));
#endif
  half.bits = __builtin_bit_cast(u16, _Float16(x));
#endif
  return half;
}

template <> DEVICE bf16 narrow<bf16>(f32 x) {
  bf16 half;
#if defined(__CUDA_ARCH__) && __CUDA_ARCH__ >= 800
  asm("cvt.rn.bf16.f32 %0, %1;" : "=h"(half.bits) : "f"(x));
#else
  u32 bits = __float_as_uint(x);
  half.bits = u16((x != x ? 0x7fc00000u : bits + 0x7fffu + (bits >> 16 & 1)) >> 16);
#endif
  return half;
}

// Pack is N elements that are aligned to their size, up to 16 bytes. N is a power of two.
template <class T, int N> struct alignas(sizeof(T) * N < 16 ? sizeof(T) * N : 16) Pack {
  T at[N];
  DEVICE T& operator[](int i) { return at[i]; }
  DEVICE const T& operator[](int i) const { return at[i]; }
};

// Moving a pack as whole words stops the compiler from splitting the access by element.
template <class T, int N> union Words {
  Pack<T, N> pack;
  Pack<u32, sizeof(T) * N / 4> words;
};

// load reads N elements in as few accesses as can be. p is aligned as their Pack is.
template <int N, class T> DEVICE Pack<T, N> load(const T* p) {
  if constexpr (sizeof(T) < 4 && sizeof(T) * N >= 4) {
    Words<T, N> both;
    both.words = *reinterpret_cast<const decltype(both.words)*>(p);
    return both.pack;
  } else {
    return *reinterpret_cast<const Pack<T, N>*>(p);
  }
}

template <class T, int N> DEVICE void store(T* p, Pack<T, N> x) {
  if constexpr (sizeof(T) < 4 && sizeof(T) * N >= 4) {
    Words<T, N> both;
    both.pack = x;
    *reinterpret_cast<decltype(both.words)*>(p) = both.words;
  } else {
    *reinterpret_cast<Pack<T, N>*>(p) = x;
  }
}

template <class T, int N> DEVICE Pack<Wide<T>, N> widen(Pack<T, N> x) {
  Pack<Wide<T>, N> wide;
  UNROLL for (int i = 0; i < N; i++) wide[i] = widen(x[i]);
  return wide;
}

template <class T, int N> DEVICE Pack<T, N> narrow(Pack<Wide<T>, N> x) {
#if defined(__CUDA_ARCH__) && __CUDA_ARCH__ >= 800
  if constexpr (N > 1 && (is_same<T, f16> || is_same<T, bf16>)) {
    Words<T, N> both;
    UNROLL for (int i = 0; i < N; i += 2) {
      if constexpr (is_same<T, f16>) {
        asm("cvt.rn.f16x2.f32 %0, %1, %2;" : "=r"(both.words[i / 2]) : "f"(x[i + 1]), "f"(x[i]));
      } else {
        asm("cvt.rn.bf16x2.f32 %0, %1, %2;" : "=r"(both.words[i / 2]) : "f"(x[i + 1]), "f"(x[i]));
      }
    }
    return both.pack;
  } else
#endif
  {
    Pack<T, N> rounded;
    UNROLL for (int i = 0; i < N; i++) rounded[i] = narrow<T>(x[i]);
    return rounded;
  }
}

// maximum and minimum return NaN if either argument is NaN.
template <class T> DEVICE T maximum(T a, T b) { return a > b || a != a ? a : b; }
template <class T> DEVICE T minimum(T a, T b) { return a < b || a != a ? a : b; }

#if defined(__CUDA_ARCH__) && __CUDA_ARCH__ >= 800
template <> DEVICE f32 maximum(f32 a, f32 b) {
  asm("max.NaN.f32 %0, %0, %1;" : "+f"(a) : "f"(b));
  return a;
}

template <> DEVICE f32 minimum(f32 a, f32 b) {
  asm("min.NaN.f32 %0, %0, %1;" : "+f"(a) : "f"(b));
  return a;
}
#endif

// The activations work on wide types. grad takes the gradient at the output, and the output.
struct Identity {
  template <class T> static DEVICE T apply(T x) { return x; }
  template <class T> static DEVICE T grad(T dy, T) { return dy; }
};

struct Relu {
  template <class T> static DEVICE T apply(T x) { return maximum(x, T(0)); }
  template <class T> static DEVICE T grad(T dy, T y) { return y <= T(0) ? T(0) : dy; }
};

struct Relu6 {
  template <class T> static DEVICE T apply(T x) { return minimum(maximum(x, T(0)), T(6)); }
  template <class T> static DEVICE T grad(T dy, T y) { return y <= T(0) || y >= T(6) ? T(0) : dy; }
};

struct Sigmoid {
  static DEVICE f32 apply(f32 x) { return 1 / (1 + expf(-x)); }
  static DEVICE f64 apply(f64 x) { return 1 / (1 + exp(-x)); }
  template <class T> static DEVICE T grad(T dy, T y) { return dy * (y * (1 - y)); }
};

struct Tanh {
  static DEVICE f32 apply(f32 x) { return tanhf(x); }
  static DEVICE f64 apply(f64 x) { return tanh(x); }
  template <class T> static DEVICE T grad(T dy, T y) { return dy * (1 - y * y); }
};

// This is within a few units of the last place, and may flush a result below the smallest normal number.
DEVICE f32 two_to(f32 x) {
#ifdef __CUDA_ARCH__
  asm("ex2.approx.ftz.f32 %0, %0;" : "+f"(x));
  return x;
#elif defined(__AMDGCN__)
  return __builtin_amdgcn_exp2f(x);
#else
  return exp2f(x);
#endif
}

// The polynomial is a minimax fit to log2 of the tail, which is then within 1.2e-7, and it falls for ever beyond the
// range of the fit. With erff, which takes twice the instructions, a GELU of halves cannot keep up with memory.
DEVICE f32 normal_cdf(f32 x) {
  constexpr f32 FIT[] = {8.88869538e-6f, -2.93901121e-5f, -5.39412158e-4f, 7.60578896e-3f, -5.28671867e-2f, -0.459094536f, -1.15111629f, -1};
  f32 distance = fabsf(x), exponent = -5.02015459e-7f;
  UNROLL for (f32 term : FIT) exponent = exponent * distance + term;
  f32 tail = two_to(exponent);
  return x > 0 ? 1 - tail : tail;
}
DEVICE f64 normal_cdf(f64 x) { return 0.5 + 0.5 * erf(x * 0.70710678118654752); }

struct Gelu {
  template <class T> static DEVICE T apply(T x) { return x * normal_cdf(x); }
};

// let_next_kernel_start lets a kernel that is launched to overlap this one begin. That one waits before it reads.
DEVICE void let_next_kernel_start() {
#if defined(__CUDA_ARCH__) && __CUDA_ARCH__ >= 900
  asm volatile("griddepcontrol.launch_dependents;");
#endif
}

DEVICE void wait_for_previous_kernel() {
#if defined(__CUDA_ARCH__) && __CUDA_ARCH__ >= 900
  asm volatile("griddepcontrol.wait;" ::: "memory");
#endif
}

#if defined(__GFX8__) || defined(__GFX9__)
[[maybe_unused]] constexpr int WARP_SIZE = 64;
#else
[[maybe_unused]] constexpr int WARP_SIZE = 32;
#endif

// The shuffles take 32-bit and 64-bit numbers. Every lane of the warp must call them together.
#ifdef __CUDA_ARCH__
template <class T> DEVICE T shuffle(T x, int lane) { return __shfl_sync(~0u, x, lane); }
template <class T> DEVICE T shuffle_down(T x, int lanes) { return __shfl_down_sync(~0u, x, lanes); }
template <class T> DEVICE T shuffle_xor(T x, int mask) { return __shfl_xor_sync(~0u, x, mask); }
#else
template <class T> DEVICE T shuffle(T x, int lane) { return __shfl(x, lane, WARP_SIZE); }
template <class T> DEVICE T shuffle_down(T x, int lanes) { return __shfl_down(x, lanes, WARP_SIZE); }
template <class T> DEVICE T shuffle_xor(T x, int mask) { return __shfl_xor(x, mask, WARP_SIZE); }
#endif
