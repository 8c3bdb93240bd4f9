// The window of window.h seen from the input: which outputs read an input pixel, and with which taps.
//
// Along an axis with no dilation, only every period'th tap can reach a given input, and the inputs that lie a period apart,
// a phase, are reached by the same taps. A turn counts those taps, and a cell counts those inputs.

struct Axis {
  Index in, out, size, stride, dilation, pad;

  DEVICE constexpr Index period() const { return dilation == 1 ? stride : 1; }
  DEVICE constexpr Index phases() const { return period() < in ? period() : in; }
  DEVICE constexpr Index cells() const { return (in + period() - 1) / period(); }
  DEVICE constexpr Index turns() const { return (size + period() - 1) / period(); }

  DEVICE Index input(Index phase, Index cell) const { return cell % cells() * period() + phase % phases(); }
  DEVICE bool has(Index input) const { return in % period() == 0 || input < in; }
};

#define DEEP (Axis{IN_D, OUT_D, SIZE_D, STRIDE_D, DILATION_D, PAD_D})
#define HIGH (Axis{IN_H, OUT_H, SIZE_H, STRIDE_H, DILATION_H, PAD_H})
#define BROAD (Axis{IN_W, OUT_W, SIZE_W, STRIDE_W, DILATION_W, PAD_W})

#define PHASES (DEEP.phases() * HIGH.phases() * BROAD.phases())
#define CELLS (DEEP.cells() * HIGH.cells() * BROAD.cells())
#define WINDOW_TURNS (DEEP.turns() * HIGH.turns() * BROAD.turns())

// place may lie past the input's end, since phases differ in length.
DEVICE Point place(Index phase, Index cell) {
  return {DEEP.input(phase / BROAD.phases() / HIGH.phases(), cell / BROAD.cells() / HIGH.cells()),
          HIGH.input(phase / BROAD.phases(), cell / BROAD.cells()), BROAD.input(phase, cell)};
}

DEVICE bool in_input(Point at) { return DEEP.has(at.d) & HIGH.has(at.h) & BROAD.has(at.w); }

// Reading is a Reader along one axis.
struct Reading {
  Axis a;
  Index tap, output;
  bool exists, reads;

  DEVICE Reading(Axis a, Index input, Index turn) : a(a), tap((input + a.pad) % a.period() + turn % a.turns() * a.period()) {
    Index start = input + a.pad - tap * a.dilation;  // A negative one wraps round.
    output = start / a.stride;
    exists = a.size % a.period() == 0 || tap < a.size;
    reads = exists & (start <= (a.out - 1) * a.stride) & (a.dilation == 1 || start % a.stride == 0);
  }

  // taps_below counts those of the output that lie before a place in the padded input.
  DEVICE Index taps_below(Index limit) const {
    Index start = output * a.stride;
    return start < limit ? minimum<Index>(a.size, (limit - start + a.dilation - 1) / a.dilation) : 0;
  }
  DEVICE Index taps_inside() const { return taps_below(a.pad + a.in) - taps_below(a.pad); }
};

// Reader is the output, if any, that reads a place at one turn.
struct Reader {
  Reading d, h, w;

  DEVICE Reader(Point at, Index turn)
      : d(DEEP, at.d, turn / BROAD.turns() / HIGH.turns()), h(HIGH, at.h, turn / BROAD.turns()), w(BROAD, at.w, turn) {}
  DEVICE bool tap_exists() const { return d.exists & h.exists & w.exists; }
  DEVICE bool reads() const { return d.reads & h.reads & w.reads; }
  DEVICE Index tap() const { return (d.tap * SIZE_H + h.tap) * SIZE_W + w.tap; }
  DEVICE Index pixel() const { return (d.output * OUT_H + h.output) * OUT_W + w.output; }
};
