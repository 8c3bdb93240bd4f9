// The backward pass of a normalisation sums the gradients of its parameters in PARTS parts, which norm_finish adds up.

#define OPERANDS                                                                                                       \
  const T *__restrict__ dy, const T *__restrict__ x, const P *__restrict__ scale, const f32 *__restrict__ means,       \
      const f32 *__restrict__ inverses, T *__restrict__ dx, P *dscale, P *doffset, f32 *partials

KERNEL(COLUMN_THREADS) norm_finish(OPERANDS) {
  using Column = Team<COLUMN_THREADS, COLUMN_THREADS / FINISH_STRIDE, FINISH_STRIDE>;
  Index channel = Column::job();
  f32 sums[2] = {};
#pragma unroll 8
  for (Index part = Column::lane(); channel < CHANNELS && part < PARTS; part += COLUMN_THREADS / FINISH_STRIDE) {
    if constexpr (SCALE) sums[0] += partials[2 * part * CHANNELS + channel];
    if constexpr (OFFSET) sums[1] += partials[(2 * part + 1) * CHANNELS + channel];
  }
  sums[0] = Column::sum(sums[0]), sums[1] = Column::sum(sums[1]);
  if (channel >= CHANNELS || Column::lane() != 0) return;
  if constexpr (SCALE) dscale[channel] = narrow<P>(sums[0]);
  if constexpr (OFFSET) doffset[channel] = narrow<P>(sums[1]);
}
