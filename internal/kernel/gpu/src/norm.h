// Layer and group normalisation are both of rows. Rows take turns through GROUPS sets of WIDTH parameters, and each
// parameter serves REPEAT adjacent elements.

DEVICE Values parameters(const P* p, Share share, Index i) {
  if (!share.has(i)) return splat<VEC>(0.0f);
  p += share.row % GROUPS * WIDTH + (GROUPS == 1 && WIDTH == COUNT ? share.column(i) : share.column(i) / REPEAT % WIDTH);
  if (REPEAT > 1) return splat<VEC>(widen(*p));
  return widen(load<VEC>(p));
}
