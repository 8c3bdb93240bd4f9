// Enough of a GPU to run a rendered kernel on one CPU thread.
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include <setjmp.h>
#include <ucontext.h>

#include <functional>
#include <utility>
#include <vector>

#define __device__
#define __global__
#define __forceinline__ inline
#define __launch_bounds__(threads)
#define __shared__ static

inline unsigned __float_as_uint(float x) { return __builtin_bit_cast(unsigned, x); }
inline float __uint_as_float(unsigned x) { return __builtin_bit_cast(float, x); }
inline float rsqrtf(float x) { return 1 / sqrtf(x); }
inline double rsqrt(double x) { return 1 / sqrt(x); }

static struct { unsigned x; } blockIdx, threadIdx;

// Each thread of a block is a fibre, which runs until it ends or meets a barrier. The compiler's own jumps switch
// between them, since swapcontext makes a system call.
constexpr unsigned MOST_THREADS = 1024, STACK = 1 << 18;
static struct Fibre {
  void* resume[5];
  bool made, done;
} fibres[MOST_THREADS];
static void* scheduler[5];
static std::function<void()> body;

#define SWITCH __attribute__((noinline, no_sanitize_address))
SWITCH static void jump(void** to) { __builtin_longjmp(to, 1); }

SWITCH static void __syncthreads() {
  if (!__builtin_setjmp(fibres[threadIdx.x].resume)) jump(scheduler);
}

SWITCH static void serve() {
  for (;;) {
    body();
    fibres[threadIdx.x].done = true;
    __syncthreads();
  }
}

SWITCH static void step() {
  if (__builtin_setjmp(scheduler)) return;
  Fibre& f = fibres[threadIdx.x];
  if (f.made) jump(f.resume);
  static ucontext_t start;
  getcontext(&start);
  start.uc_stack = {malloc(STACK), 0, STACK};
  makecontext(&start, serve, 0);
  f.made = true;
  setcontext(&start);
}

// run_block aborts if only some threads reach a barrier.
static void run_block(unsigned threads) {
  for (unsigned ended = 0; ended < threads;) {
    for (threadIdx.x = 0; threadIdx.x < threads; threadIdx.x++) {
      step();
      ended += std::exchange(fibres[threadIdx.x].done, false);
    }
    if (ended % threads != 0) abort();
  }
}

template <class T> T __shfl(T, int, int);
template <class T> T __shfl_down(T, int, int);
template <class T> T __shfl_xor(T x, int mask, int) {
  static T posted[MOST_THREADS];
  posted[threadIdx.x] = x;
  __syncthreads();
  x = posted[threadIdx.x ^ mask];
  __syncthreads();
  return x;
}

// Trial reads each operand from standard input as a size and its bytes, and at its end writes the bytes back.
// Each has an allocation of its own, as the workspace has, so that the sanitizers see any stray or misaligned access.
struct Trial {
  std::vector<size_t> sizes, pointers;

  void* allocate(size_t size) {
    void* p;
    if (posix_memalign(&p, 16, size) != 0) abort();
    pointers.push_back(size_t(p));
    return memset(p, 0xff, size);
  }

  Trial(size_t operands, size_t workspace) : sizes(operands) {
    for (size_t& size : sizes) {
      if (fread(&size, 8, 1, stdin) != 1 || fread(allocate(size), 1, size, stdin) != size) abort();
    }
    if (workspace > 0) allocate(workspace);
  }

  ~Trial() {
    for (size_t i = 0; i < sizes.size(); i++) fwrite((void*)pointers[i], 1, sizes[i], stdout);
    for (size_t p : pointers) free((void*)p);
  }

  // launch calls every kernel through one type, which this platform's ABI allows, to spare the compiler.
  void launch(void (*kernel)(), unsigned blocks, unsigned threads, std::initializer_list<size_t> more) {
    std::vector<size_t> args = pointers;
    args.insert(args.end(), more);
    args.resize(MOST_ARGUMENTS);
    body = [&] { call(kernel, args.data(), std::make_index_sequence<MOST_ARGUMENTS>()); };
    for (blockIdx.x = 0; blockIdx.x < blocks; blockIdx.x++) run_block(threads);
  }

  static constexpr size_t MOST_ARGUMENTS = 96;

  template <size_t... I> static void call(void (*kernel)(), const size_t* args, std::index_sequence<I...>) {
    reinterpret_cast<void (*)(decltype(I)...)>(kernel)(args[I]...);
  }
};
