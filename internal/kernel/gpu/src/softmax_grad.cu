KERNEL(THREADS) softmax_grad(const T* dy, const T* y, T* dx) {
  Share share{Row::job()};
  Strip dys(dy, share), ys(y, share);
  f32 sum = 0;
  each_pack([&](Index i) {
    Values g = dys[i], v = ys[i];
    UNROLL for (int j = 0; j < VEC; j++) sum += LOG ? g[j] : g[j] * v[j];
  });
  sum = Row::sum(sum);
  if (share.row >= ROWS) return;
  each_pack([&](Index i) {
    Values g = dys[i], v = ys[i];
    UNROLL for (int j = 0; j < VEC; j++) g[j] = LOG ? g[j] - expf(v[j]) * sum : v[j] * (g[j] - sum);
    share.write(dx, i, g);
  });
}
