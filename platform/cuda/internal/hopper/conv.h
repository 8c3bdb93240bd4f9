// What the convolutions share.
//
// Go gives them the convolution's sizes, and WGMMA(d, a, b), whose first factor is in registers and whose operand list
// depends on the tile's width. WGMMA_ONTO takes a fourth argument, and disregards what d held if that is false.

constexpr int TAPS = WINDOW_H * WINDOW_W, ROW_CHANNELS = ROW_BYTES / sizeof(T);
constexpr int CHANNEL_BLOCKS = (CHANNELS + ROW_CHANNELS - 1) / ROW_CHANNELS;
constexpr int FILTER_TILES = (FILTERS + TILE_FILTERS - 1) / TILE_FILTERS;
constexpr int FILTER_BYTES = TILE_FILTERS * ROW_BYTES;

// These kernels are launched to start while the one before is still running, which hides their launch and set-up.
// Until they have waited for it, the only global memory that they may touch is filters and a bias that are CONSTANT.
DEVICE void wait_for_filters() {
  if constexpr (!CONSTANT) wait_for_previous_kernel();
}

// With PHASE_FILTERS, so many filters make each of four phases, whose results are interleaved. A block keeps to one.
// The windows of the second phase along an axis start one pixel later.
DEVICE int phase() { return PHASE_FILTERS ? blockIdx.x % FILTER_TILES * TILE_FILTERS / max(PHASE_FILTERS, 1) : 0; }
DEVICE int phase_h() { return phase() / 2; }
DEVICE int phase_w() { return phase() % 2; }

// Gathers one tap of the windows of the output pixels from the given one on.
DEVICE void load_tap(u32 to, const TensorMap& map, u32 barrier, int channel, int pixel, int tap) {
  load_im2col(to, map, barrier, channel, pixel % OUT_W * STRIDE_W - PAD_W, pixel / OUT_W % OUT_H * STRIDE_H - PAD_H,
              pixel / (OUT_W * OUT_H), tap % WINDOW_W * DILATION_W + phase_w(), tap / WINDOW_W * DILATION_H + phase_h());
}

// Filters of bytes come in the order that codes.h describes.
DEVICE void load_filter_rows(u32 to, const TensorMap& map, u32 barrier, int channel, int tap, int filter) {
  if constexpr (sizeof(T) == 1) load_5d(to, map, barrier, channel, tap, 0, filter / 4, 0);
  else load_3d(to, map, barrier, channel, tap, filter);
}

// What a convolution multiplies. A sum has a step for each tap of each block of channels. A pointwise convolution may
// have a shortcut, another whose blocks follow its own.
constexpr int OWN_STEPS = CHANNEL_BLOCKS * TAPS, SUM_STEPS = OWN_STEPS + SHORTCUT_BLOCKS;

// A step takes up to four instructions.
[[maybe_unused]] constexpr int PARTS = SHORTCUT_BLOCKS > 0 || CHANNELS >= ROW_CHANNELS ? 4 : (4 * CHANNELS + ROW_CHANNELS - 1) / ROW_CHANNELS;

struct Factors {
  const TensorMap &x, &w, &shortcut_x, &shortcut_w;

  DEVICE void prefetch_maps() const {
    prefetch(x), prefetch(w);
    if constexpr (SHORTCUT_BLOCKS > 0) prefetch(shortcut_x), prefetch(shortcut_w);
  }

  DEVICE void load_filters(u32 to, u32 barrier, int step, int filter) const {
    if (SHORTCUT_BLOCKS == 0 || step < OWN_STEPS) {
      load_filter_rows(to, w, barrier, step / TAPS * ROW_CHANNELS, step % TAPS, filter);
    } else {
      load_3d(to, shortcut_w, barrier, (step - OWN_STEPS) * ROW_CHANNELS, 0, filter);
    }
  }

  template <bool CONSECUTIVE>
  DEVICE void load_inputs(u32 to, u32 barrier, int step, int pixel) const {
    if (SHORTCUT_BLOCKS == 0 || step < OWN_STEPS) {
      if constexpr (CONSECUTIVE) load_2d(to, x, barrier, step / TAPS * ROW_CHANNELS, pixel);
      else load_tap(to, x, barrier, step / TAPS * ROW_CHANNELS, pixel, step % TAPS);
    } else if constexpr (SHORTCUT_STRIDE_H * SHORTCUT_STRIDE_W == 1) {
      load_2d(to, shortcut_x, barrier, (step - OWN_STEPS) * ROW_CHANNELS, pixel);
    } else {
      load_im2col(to, shortcut_x, barrier, (step - OWN_STEPS) * ROW_CHANNELS, pixel % OUT_W * SHORTCUT_STRIDE_W,
                  pixel / OUT_W % OUT_H * SHORTCUT_STRIDE_H, pixel / (OUT_W * OUT_H), 0, 0);
    }
  }
};

#define FACTORS MAP x, MAP w, MAP shortcut_x, MAP shortcut_w

// A warp's results leave through slots, with a row for each of 16 pixels.
constexpr int SLOT_BYTES = 16 * ROW_BYTES;
