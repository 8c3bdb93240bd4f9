// Local response normalisation, an element to a thread. The neighbours that it reads again and again are in the cache.

// each visits the elements of the channels from BACK before that of element i to ON after it.
template <Index BACK, Index ON, class Visit> DEVICE void each(Index i, Visit visit) {
  Index channel = i / INNER % CHANNELS;
  _Pragma("unroll 5") for (Index k = 0; k <= BACK + ON; k++) {
    if (channel + k - BACK < CHANNELS) visit(i + (k - BACK) * INNER);  // A negative channel wraps round.
  }
}

DEVICE f32 base(const T* x, Index i) {
  f32 sum = 0;
  each<BEFORE, AFTER>(i, [&](Index j) { sum += widen(x[j]) * widen(x[j]); });
  return BIAS + SCALE * sum;
}

KERNEL(THREADS) lrn(const T* __restrict__ x, T* __restrict__ y) {
  Index i = block_index() * THREADS + threadIdx.x;
  if (i < JOBS) y[i] = narrow<T>(widen(x[i]) * powf(base(x, i), -BETA));
}

KERNEL(THREADS) lrn_grad(const T* __restrict__ dy, const T* __restrict__ x, T* __restrict__ dx) {
  Index i = block_index() * THREADS + threadIdx.x;
  if (i >= JOBS) return;
  f32 direct = 0, pull = 0;
  each<AFTER, BEFORE>(i, [&](Index j) {
    f32 b = base(x, j), g = widen(dy[j]) * powf(b, -BETA);
    if (j == i) direct = g;
    pull += g * widen(x[j]) / b;
  });
  dx[i] = narrow<T>(direct - 2 * SCALE * BETA * widen(x[i]) * pull);
}
