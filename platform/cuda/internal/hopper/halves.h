// How a convolution of halves ends. Go gives it PTX_PAIR (the name of two T in PTX), BIAS, SHORTCUT_BIAS, and an
// Activation or an Epilogue.

template <class Function = Activation>
DEVICE u32 activate_pair(float low, float high) {
  u32 pair;
  if constexpr (is_same<Function, Relu>) {
    // The conversion's own clamp keeps NaN.
    asm("cvt.rn.relu." PTX_PAIR ".f32 %0, %1, %2;" : "=r"(pair) : "f"(high), "f"(low));
  } else {
    asm("cvt.rn." PTX_PAIR ".f32 %0, %1, %2;" : "=r"(pair) : "f"(Function::apply(high)), "f"(Function::apply(low)));
  }
  return pair;
}

DEVICE Run finish_run(Pack<f32, 8> sums, const Epilogue::Operands<8>& operands) {
  const Pack<f32, 8> results = Epilogue::apply(sums, sums, operands);
  Run run;
  UNROLL for (int i = 0; i < 4; i++) run.pairs[i] = activate_pair(results[2 * i], results[2 * i + 1]);
  return run;
}

// The biases of two adjacent filters. The shortcut's stay apart, since their sum in T would be rounded.
struct BiasPair {
  u32 own = 0, shortcut = 0;

  DEVICE float low() const { return SHORTCUT_BIAS ? low_half(own) + low_half(shortcut) : low_half(own); }
  DEVICE float high() const { return SHORTCUT_BIAS ? high_half(own) + high_half(shortcut) : high_half(own); }
};

DEVICE BiasPair bias_pair(const u32* bias, const u32* shortcut_bias, u32 at) {
  return {BIAS ? bias[at] : 0, SHORTCUT_BIAS ? shortcut_bias[at] : 0};
}

// Ending is what tiled.cu does with its sums.

#define ENDING_PARAMETERS const u32 *bias, const u32 *shortcut_bias EPILOGUE_PARAMETERS
#define ENDING_ARGUMENTS bias, shortcut_bias, EPILOGUE

struct Ending {
  using Sum = f32;
  // PADS says that padding need not be 0, STARTS that sums need not start there, and TABLE_BYTES is the shared memory that prepare fills.
  static constexpr bool PADS = false, STARTS = true;
  static constexpr int SLOT_FILTERS = ROW_ELEMENTS, TABLE_BYTES = 0;

  BiasPair biases[TILE_FILTERS / 8];
  int first_filter;
  Epilogue epilogue;

  static DEVICE u32 prepare(u32, int, const u32*, const u32*, Epilogue) { return 0; }

  DEVICE Ending(u32, int first_filter, const u32* bias, const u32* shortcut_bias, Epilogue epilogue)
      : first_filter(first_filter), epilogue(epilogue) {
    UNROLL for (int j = 0; j < TILE_FILTERS / 8; j++) {
      const int filter = first_filter + 8 * j;
      biases[j] = FILTERS % TILE_FILTERS == 0 || filter < FILTERS ? bias_pair(bias, shortcut_bias, filter / 2 + threadIdx.x % 4) : BiasPair{};
    }
  }

  DEVICE Sum start(int i) const { return i % 2 ? biases[i / 4].high() : biases[i / 4].low(); }

  // fill writes a row's n'th slot of results over their residual. The slot's 16 pixels begin with the given one.
  DEVICE void fill(u32 slot, const Sum (&sums)[TILE_FILTERS / 2], int n, int pixel) const {
    const u32 lane = threadIdx.x % 32, filter = first_filter + n * SLOT_FILTERS;
    Epilogue::Operands<2> operands[16];
    UNROLL for (int i = 0; i < 16; i++)
      operands[i] = epilogue.read<2>(min(pixel + i % 2 * 8 + lane / 4, PIXELS - 1), min(filter + i / 2 * 8 + lane % 4 * 2, FILTERS - 2));
    UNROLL for (int j = 0; j < 4; j++) {
      if (FILTERS % TILE_FILTERS != 0 && filter + 16 * j >= FILTERS) break;
      const u32 address = slot + swizzled(lane % 16, 2 * j + lane / 16);
      u32 pairs[4];
      if constexpr (RESIDUAL) load_fragment(pairs, address);
      UNROLL for (int i = 0; i < 4; i++) {
        const int at = n * 32 + 8 * j + 2 * i;
        Pack<f32, 2> pair{sums[at], sums[at + 1]};
        if constexpr (RESIDUAL) pair[0] += low_half(pairs[i]), pair[1] += high_half(pairs[i]);
        pair = Epilogue::apply(pair, pair, operands[4 * j + i]);
        pairs[i] = activate_pair(pair[0], pair[1]);
      }
      store_fragment(address, pairs);
    }
  }
};
