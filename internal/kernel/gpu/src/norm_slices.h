// Group normalisation in three kernels. slice_sums takes two sums for each channel of each of an image's SLICES,
// combine turns those into two numbers for each group, and slice_apply goes over the slices again.
// An image is [POSITIONS, CHANNELS], or if REPEAT is more than 1 the other way round.

using Values = Pack<f32, VEC>;
using Column = Team<COLUMN_THREADS, COLUMN_THREADS / COLUMN_STRIDE, COLUMN_STRIDE>;
using Row = Team<THREADS, LANES, STRIDE>;

constexpr int N = REPEAT > 1 ? 1 : VEC;  // channels in a pack

struct Pair {
  f32 first, second;
};

// The numbers of each group follow the partial sums in the workspace.
DEVICE Pair* group_pairs(f32* partials) { return reinterpret_cast<Pair*>(partials + 2 * Index(PARTS) * CHANNELS); }

// Slice is a team's job: N channels, at some of an image's positions.
struct Slice {
  static constexpr Index JOBS = (CHANNELS / N + COLUMN_STRIDE - 1) / COLUMN_STRIDE * COLUMN_STRIDE;
  static constexpr Index SPAN = COLUMN_THREADS / COLUMN_STRIDE, STEPS = REPEAT > 1 ? REPEAT / VEC : POSITIONS;
  Index part, channel;
  bool live, backwards;

  DEVICE explicit Slice(bool backwards = false)
      : part(Column::job() / JOBS), channel(Column::job() % JOBS * N), live(part < PARTS && channel < CHANNELS), backwards(backwards) {
    if (!live) part = channel = 0;
    if (backwards) part = PARTS - 1 - part;
  }

  DEVICE Index row(int j) const { return part / SLICES * GROUPS + (channel + j) / WIDTH; }

  DEVICE Index offset(Index step) const {
    if (backwards) step = STEPS - 1 - step;
    return part / SLICES * POSITIONS * CHANNELS + (REPEAT > 1 ? channel * REPEAT + step * VEC : step * CHANNELS + channel);
  }

  // each passes visit the offset and the values of each of a lane's packs in a and b, reading a batch ahead.
  template <int INPUTS, class Visit> DEVICE void each(const T* a, const T* b, Visit visit) const {
    constexpr Index APART = SLICES * SPAN;
    ROLLED for (Index first = part % SLICES * SPAN + Column::lane(); live && first < STEPS; first += BATCH * APART) {
      Pack<T, VEC> as[BATCH] = {}, bs[BATCH] = {};
      UNROLL for (int i = 0; i < BATCH; i++) {
        if (first + i * APART < STEPS) as[i] = load<VEC>(a + offset(first + i * APART));
        if (first + i * APART < STEPS && INPUTS > 1) bs[i] = load<VEC>(b + offset(first + i * APART));
      }
      UNROLL for (int i = 0; i < BATCH; i++) {
        if (first + i * APART < STEPS) visit(offset(first + i * APART), widen(as[i]), widen(bs[i]));
      }
    }
  }

  DEVICE void post(Pack<f32, N> first, Pack<f32, N> second, f32* partials) const {
    UNROLL for (int j = 0; j < N; j++) first[j] = Column::sum(first[j]), second[j] = Column::sum(second[j]);
    if (!live || Column::lane() != 0) return;
    store(partials + (2 * part * CHANNELS + channel), first);
    store(partials + ((2 * part + 1) * CHANNELS + channel), second);
  }
};

// averages adds up a group's partial sums, each times the weight of its channel, and divides by the group's size.
template <class Weight> DEVICE Pair averages(Index row, const f32* partials, Weight weight) {
  Pair sums = {};
  for (Index i = Row::lane(); row < ROWS && i < SLICES * WIDTH; i += LANES) {
    Index part = row / GROUPS * SLICES + i / WIDTH, channel = row % GROUPS * WIDTH + i % WIDTH;
    sums.first += partials[2 * part * CHANNELS + channel] * weight(channel);
    sums.second += partials[(2 * part + 1) * CHANNELS + channel] * weight(channel);
  }
  sums.first = Row::sum(sums.first) * f32(1.0 / COUNT);
  sums.second = Row::sum(sums.second) * f32(1.0 / COUNT);
  return sums;
}
