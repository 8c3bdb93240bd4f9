// Y += alpha * X, or without AXPY, X *= alpha.
KERNEL(THREADS) update(T* __restrict__ x, T* __restrict__ y, Part alpha_re, Part alpha_im) {
  Index i = (block_index() * THREADS + threadIdx.x) * VEC;
  if (i >= N) return;
  Pack<Number, VEC> values = read_pack<INC_X>(x, i);
  UNROLL for (int j = 0; j < VEC; j++) values[j] = scaled(number(alpha_re, alpha_im), values[j]);
  if constexpr (AXPY) {
    Pack<Number, VEC> old = read_pack<INC_Y>(y, i);
    UNROLL for (int j = 0; j < VEC; j++) values[j] = old[j] + values[j];
    write_pack<INC_Y>(y, i, values);
  } else {
    write_pack<INC_X>(x, i, values);
  }
}
