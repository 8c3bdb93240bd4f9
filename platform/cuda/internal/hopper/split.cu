// NHWC convolution of a problem so small that its time is latency, not work.
//
// A cluster of SPLIT blocks takes one tile of pixels by filters, and each block a share of the steps of its sums. That
// share fits in shared memory, so all copies start at once, and those of CONSTANT filters while the kernel before is
// still running. Each block then hands its partial sums to the blocks that finish them, which add them in a fixed order.

constexpr int WARPS = GROUPS * 4, THREADS = WARPS * 32;
constexpr int TILE_PIXELS = GROUPS * 64;
constexpr int STAGES = (SUM_STEPS + SPLIT - 1) / SPLIT;
constexpr int STAGE_BYTES = FILTER_BYTES + TILE_PIXELS * ROW_BYTES;

// Sums change hands in squares of 16 pixels by 16 filters: two halves of 8 filters, each in the order of its pixels.
constexpr int SQUARE_BYTES = 16 * 16 * 4;
constexpr int ROW_SQUARES = TILE_FILTERS / 16, SQUARES = WARPS * ROW_SQUARES;
constexpr int BLOCK_SQUARES = (SQUARES + SPLIT - 1) / SPLIT, WARP_SQUARES = (BLOCK_SQUARES + WARPS - 1) / WARPS;

// A lone block knows when it has done with its stages, and puts its sums there.
constexpr int SUMS_AT = SPLIT == 1 ? 0 : STAGES * STAGE_BYTES, SUMS_END = SUMS_AT + BLOCK_SQUARES * SPLIT * SQUARE_BYTES;
constexpr int BARRIERS_AT = SUMS_END > STAGES * STAGE_BYTES ? SUMS_END : STAGES * STAGE_BYTES;
static_assert(BARRIERS_AT + 8 * STAGES + 1024 <= SHARED_BYTES, "the host's layout agrees");

// Stores two sums at an address in the shared memory of a block of the cluster.
DEVICE void hand_over(u32 address, u32 block, float first, float second) {
  if constexpr (SPLIT == 1) {
    asm volatile("st.shared.v2.f32 [%0], {%1, %2};" ::"r"(address), "f"(first), "f"(second) : "memory");
  } else {
    asm volatile("{ .reg .u32 at; mapa.shared::cluster.u32 at, %0, %1; st.shared::cluster.v2.f32 [at], {%2, %3}; }" ::"r"(address),
                 "r"(block), "f"(first), "f"(second)
                 : "memory");
  }
}

DEVICE void add_four(float* sums, u32 address) {
  float part[4];
  asm volatile("ld.shared.v4.f32 {%0, %1, %2, %3}, [%4];"
               : "=f"(part[0]), "=f"(part[1]), "=f"(part[2]), "=f"(part[3])
               : "r"(address)
               : "memory");
  UNROLL for (int i = 0; i < 4; i++) sums[i] += part[i];
}

// The results that a thread finishes: eight filters at one pixel.
struct Result {
  bool wanted;
  u32 pixel, filter;
  BiasPair bias[4];
  Run residual;
  Epilogue::Operands<8> operands;

  DEVICE u32 run() const { return pixel * (FILTERS / 8) + filter / 8; }
};

extern "C" __global__ void __launch_bounds__(THREADS, 1)
    conv_split(FACTORS, const u32* bias, const u32* shortcut_bias, const Run* residual, Run* y EPILOGUE_PARAMETERS) {
  const Factors factors{x, w, shortcut_x, shortcut_w};
  let_next_kernel_start();
  const u32 shared = aligned_shared_memory(), barriers = shared + BARRIERS_AT, lane = threadIdx.x % 32;
  const u32 warp = shuffle(threadIdx.x / 32, 0), rank = blockIdx.x % SPLIT, tile = blockIdx.x / SPLIT;
  const u32 first_pixel = tile / FILTER_TILES * TILE_PIXELS, first_filter = tile % FILTER_TILES * TILE_FILTERS;
  const u32 first_step = rank * SUM_STEPS / SPLIT, steps = (rank + 1) * SUM_STEPS / SPLIT - first_step;

  if (threadIdx.x < STAGES) barrier_init(barriers + 8 * threadIdx.x, 1);
  if (threadIdx.x == THREADS - 1) factors.prefetch_maps();
  fence_async_proxy();
  __syncthreads();
  // A block's shared memory may be written only once it has started.
  if constexpr (SPLIT > 1) asm volatile("barrier.cluster.arrive.relaxed;" ::: "memory");

  // The warps take turns to start the copies.
  wait_for_filters();
  for (u32 stage = warp; stage < steps && lane == 0; stage += WARPS) {
    barrier_expect(barriers + 8 * stage, STAGE_BYTES);
    factors.load_filters(shared + stage * STAGE_BYTES, barriers + 8 * stage, first_step + stage, first_filter);
  }
  __syncwarp();
  Result results[WARP_SQUARES] = {};
  UNROLL for (int i = 0; i < WARP_SQUARES; i++) {
    const u32 square = (warp + i * WARPS) * SPLIT + rank;
    const u32 pixel = first_pixel + square / ROW_SQUARES * 16 + lane % 16, filter = first_filter + square % ROW_SQUARES * 16 + lane / 16 * 8;
    results[i].wanted = square < SQUARES && pixel < PIXELS && filter < FILTERS;
    results[i].pixel = pixel, results[i].filter = filter;
    UNROLL for (int j = 0; j < 4; j++)
      if (results[i].wanted) results[i].bias[j] = bias_pair(bias, shortcut_bias, filter / 2 + j);
  }

  wait_for_previous_kernel();
  for (u32 stage = warp; stage < steps && lane == 0; stage += WARPS)
    factors.load_inputs<POINTWISE>(shared + stage * STAGE_BYTES + FILTER_BYTES, barriers + 8 * stage, first_step + stage, first_pixel);
  __syncwarp();
  UNROLL for (Result& result : results) {
    if (RESIDUAL && result.wanted) result.residual = residual[result.run()];
    if (result.wanted) result.operands = EPILOGUE.read<8>(result.pixel, result.filter);
  }

  float sums[TILE_FILTERS / 2] = {};
  u32 fragments[4][4];
  pin(sums);
#pragma unroll 1
  for (u32 stage = 0; stage < steps; stage++) {
    const u32 filters = shared + stage * STAGE_BYTES, row = filters + FILTER_BYTES + swizzled(16 * warp + lane % 16, lane / 16);
    barrier_wait(barriers + 8 * stage, 0);
    UNROLL for (int k = 0; k < 4; k++) {
      load_fragment(fragments[k], row ^ (k << 5));
      mma_begin();
      WGMMA(sums, fragments[k], matrix_descriptor(filters) + 2 * k);
      mma_commit();
      mma_wait<2>();
    }
  }
  mma_wait<0>();
  pin(sums);

  if constexpr (SPLIT > 1) asm volatile("barrier.cluster.wait;" ::: "memory");
  else __syncthreads();
  UNROLL for (int j = 0; j < ROW_SQUARES; j++) {
    const u32 square = warp * ROW_SQUARES + j, to = shared + SUMS_AT + (square / SPLIT * SPLIT + rank) * SQUARE_BYTES + 8 * lane;
    UNROLL for (int i = 0; i < 4; i++) hand_over(to + i * (SQUARE_BYTES / 4), square % SPLIT, sums[8 * j + 2 * i], sums[8 * j + 2 * i + 1]);
  }
  if constexpr (SPLIT > 1) asm volatile("barrier.cluster.arrive; barrier.cluster.wait;" ::: "memory");
  else __syncthreads();

  UNROLL for (int i = 0; i < WARP_SQUARES; i++) {
    const Result& result = results[i];
    if (!result.wanted) continue;
    Pack<f32, 8> totals{};
    UNROLL for (int part = 0; part < SPLIT; part++) {
      const u32 from = shared + SUMS_AT + ((warp + i * WARPS) * SPLIT + part) * SQUARE_BYTES + 32 * lane;
      add_four(totals.at, from), add_four(totals.at + 4, from + 16);
    }
    UNROLL for (int j = 0; j < 4; j++) {
      float &low = totals[2 * j], &high = totals[2 * j + 1];
      if constexpr (BIAS || SHORTCUT_BIAS) low += result.bias[j].low(), high += result.bias[j].high();
      if constexpr (RESIDUAL) low += low_half(result.residual.pairs[j]), high += high_half(result.residual.pairs[j]);
    }
    y[result.run()] = finish_run(totals, result.operands);
  }
}
