// The window of window.h seen from the input: which outputs read an input pixel, and with which taps.
//
// Along an axis with no dilation, only every PERIOD'th tap can reach a given input, and the inputs that lie PERIOD apart,
// a phase, are reached by the same taps. A turn counts those taps, and a cell counts those inputs.

template <Index IN, Index OUT, Index SIZE, Index STEP_OF_OUTPUT, Index DILATION, Index PAD> struct Axis {
  static constexpr Index PERIOD = DILATION == 1 ? STEP_OF_OUTPUT : 1;
  static constexpr Index PHASES = PERIOD < IN ? PERIOD : IN;
  static constexpr Index CELLS = (IN + PERIOD - 1) / PERIOD, TURNS = (SIZE + PERIOD - 1) / PERIOD;
  Index tap, output;
  bool exists, reads;

  static DEVICE Index input(Index phase, Index cell) { return cell % CELLS * PERIOD + phase % PHASES; }
  static DEVICE bool has(Index input) { return IN % PERIOD == 0 || input < IN; }

  DEVICE Axis(Index input, Index turn) : tap((input + PAD) % PERIOD + turn % TURNS * PERIOD) {
    Index start = input + PAD - tap * DILATION;  // A negative one wraps round.
    output = start / STEP_OF_OUTPUT;
    exists = SIZE % PERIOD == 0 || tap < SIZE;
    reads = exists & (start <= (OUT - 1) * STEP_OF_OUTPUT) & (DILATION == 1 || start % STEP_OF_OUTPUT == 0);
  }

  // taps_below counts those of the output that lie before a place in the padded input.
  DEVICE Index taps_below(Index limit) const {
    Index start = output * STEP_OF_OUTPUT;
    return start < limit ? minimum<Index>(SIZE, (limit - start + DILATION - 1) / DILATION) : 0;
  }
  DEVICE Index taps_inside() const { return taps_below(PAD + IN) - taps_below(PAD); }
};

using Deep = Axis<IN_D, OUT_D, SIZE_D, STRIDE_D, DILATION_D, PAD_D>;
using High = Axis<IN_H, OUT_H, SIZE_H, STRIDE_H, DILATION_H, PAD_H>;
using Broad = Axis<IN_W, OUT_W, SIZE_W, STRIDE_W, DILATION_W, PAD_W>;

[[maybe_unused]] constexpr Index PHASES = Deep::PHASES * High::PHASES * Broad::PHASES;
[[maybe_unused]] constexpr Index CELLS = Deep::CELLS * High::CELLS * Broad::CELLS;
constexpr Index TURNS = Deep::TURNS * High::TURNS * Broad::TURNS;

// place may lie past the input's end, since phases differ in length.
DEVICE Point place(Index phase, Index cell) {
  return {Deep::input(phase / Broad::PHASES / High::PHASES, cell / Broad::CELLS / High::CELLS),
          High::input(phase / Broad::PHASES, cell / Broad::CELLS), Broad::input(phase, cell)};
}

DEVICE bool in_input(Point at) { return Deep::has(at.d) & High::has(at.h) & Broad::has(at.w); }

// Reader is the output, if any, that reads a place at one turn.
struct Reader {
  Deep d;
  High h;
  Broad w;

  DEVICE Reader(Point at, Index turn)
      : d(at.d, turn / Broad::TURNS / High::TURNS), h(at.h, turn / Broad::TURNS), w(at.w, turn) {}
  DEVICE bool tap_exists() const { return d.exists & h.exists & w.exists; }
  DEVICE bool reads() const { return d.reads & h.reads & w.reads; }
  DEVICE Index tap() const { return (d.tap * SIZE_H + h.tap) * SIZE_W + w.tap; }
  DEVICE Index pixel() const { return (d.output * OUT_H + h.output) * OUT_W + w.output; }
};
