// What the threads of a block do together. Blocks are one-dimensional.

#define ROLLED _Pragma("unroll 1")

// RESIDENT_KERNEL says how many blocks should fit on an NVIDIA multiprocessor. The compiler keeps to their share of
// its registers, and does not delay loads to use fewer. On AMD a limit would only cause spills.
#if defined(__CUDA_ARCH__) && !defined(ANY_SIZE)
#define RESIDENT_KERNEL(threads, blocks) extern "C" __global__ void __launch_bounds__(threads, blocks)
#else
#define RESIDENT_KERNEL(threads, blocks) KERNEL(threads)
#endif

// EXACT_OR is a constant that follows from the sizes, or its stand-in where they come with the launch.
#ifdef ANY_SIZE
#define EXACT_OR(exact, general) (general)
#else
#define EXACT_OR(exact, general) (exact)
#endif

// block_index numbers the blocks of a launch. One of more than GRID_WIDTH blocks is rounded up to whole rows.
DEVICE Index block_index() { return Index(blockIdx.y) * GRID_WIDTH + blockIdx.x; }

// after_wait returns a restricted pointer to count elements, which the first block fetches into the cache meanwhile.
// The compiler could otherwise read them before wait_for_previous_kernel.
template <class T> DEVICE const T* after_wait(const T* p, Index count) {
#if defined(__CUDA_ARCH__) && __CUDA_ARCH__ >= 900
  for (Index i = threadIdx.x * (128 / sizeof(T)); blockIdx.x == 0 && i < count; i += blockDim.x * (128 / sizeof(T)))
    asm volatile("prefetch.global.L2 [%0];" ::"l"(p + i));
  asm volatile("" : "+l"(p));
#endif
  return p;
}

template <int N, class T> DEVICE Pack<T, N> splat(T x) {
  Pack<T, N> all;
  UNROLL for (int i = 0; i < N; i++) all[i] = x;
  return all;
}

// settled keeps the compiler from taking a sum apart, and holding each of its terms in a register throughout a loop.
template <class I> DEVICE I settled(I x) {
#ifdef __CUDA_ARCH__
  if constexpr (sizeof(I) == 4) asm("" : "+r"(x));
#endif
  return x;
}

// Source is N elements in memory, or zeros in place of ones that do not exist.
template <class E, int N> struct Source {
  const E* at;
  bool exists;

  DEVICE Pack<E, N> read() const { return exists ? load<N>(at) : Pack<E, N>{}; }
};

// A Team is LANES threads, STRIDE apart, that share one job. All three sizes are powers of two.
template <int THREADS, int LANES, int STRIDE> struct Team {
  static DEVICE u32 lane() { return threadIdx.x / STRIDE % LANES; }

  static DEVICE Index job() {
    return block_index() * (THREADS / LANES) + threadIdx.x / (STRIDE * LANES) * STRIDE + threadIdx.x % STRIDE;
  }

  // reduce gives every lane the same result. The whole block must call it.
  template <class Op> static DEVICE f32 reduce(f32 x, Op op) {
    constexpr int SPAN = STRIDE * LANES, APART = STRIDE > WARP_SIZE ? STRIDE : WARP_SIZE;
    UNROLL for (int mask = STRIDE; mask < SPAN && mask < WARP_SIZE; mask *= 2) x = op(x, shuffle_xor(x, mask));
    if constexpr (SPAN > APART) {
      __shared__ f32 posted[THREADS];
      posted[threadIdx.x] = x;
      __syncthreads();
      const f32* team = posted + threadIdx.x / SPAN * SPAN + threadIdx.x % STRIDE;
      x = team[0];
      UNROLL for (int i = APART; i < SPAN; i += APART) x = op(x, team[i]);
      __syncthreads();
    }
    return x;
  }

  static DEVICE f32 sum(f32 x) {
    return reduce(x, [](f32 a, f32 b) { return a + b; });
  }

  static DEVICE f32 largest(f32 x) {
    return reduce(x, [](f32 a, f32 b) { return maximum(a, b); });
  }
};
