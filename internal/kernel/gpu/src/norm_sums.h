// The backward pass of a normalisation sums the gradients of its parameters in PARTS parts, which norm_finish adds up.
// Under SUMMED, the sums of DX are a third set.

constexpr int SETS = SUMMED ? 3 : 2;

#define OPERANDS                                                                                                       \
  const Result *__restrict__ dy, const T *__restrict__ x, const P *__restrict__ scale, const f32 *__restrict__ means,  \
      const f32 *__restrict__ inverses, T *__restrict__ dx, P *dscale, P *doffset, const T *__restrict__ carried,        \
      Added *__restrict__ dadded, Added *dbias, f32 *partials

KERNEL(COLUMN_THREADS) norm_finish(OPERANDS) {
  using Column = Team<COLUMN_THREADS, COLUMN_THREADS / FINISH_STRIDE, FINISH_STRIDE>;
  Index channel = Column::job();
  f32 sums[SETS] = {};
#pragma unroll 8
  for (Index part = Column::lane(); channel < CHANNELS && part < PARTS; part += COLUMN_THREADS / FINISH_STRIDE) {
    if constexpr (SCALE) sums[0] += partials[SETS * part * CHANNELS + channel];
    if constexpr (OFFSET) sums[1] += partials[(SETS * part + 1) * CHANNELS + channel];
    if constexpr (SUMMED) sums[SETS - 1] += partials[(SETS * part + 2) * CHANNELS + channel];
  }
  UNROLL for (int i = 0; i < SETS; i++) sums[i] = Column::sum(sums[i]);
  if (channel >= CHANNELS || Column::lane() != 0) return;
  if constexpr (SCALE) dscale[channel] = narrow<P>(sums[0]);
  if constexpr (OFFSET) doffset[channel] = narrow<P>(sums[1]);
  if constexpr (SUMMED) dbias[channel] = narrow<Added>(sums[SETS - 1]);
}
