// quotient scales a complex divisor by its larger part first, so that no square overflows.
template <class V> DEVICE V quotient(V a, V b) {
  if constexpr (is_complex<V>) {
    Part size = maximum(maximum(b.re, -b.re), maximum(b.im, -b.im));
    V unit{b.re / size, b.im / size}, product = a * conjugate(unit);
    Part divisor = unit.re * b.re + unit.im * b.im;
    return {product.re / divisor, product.im / divisor};
  } else {
    return a / b;
  }
}

// A team solves one system by substitution. Each unknown is read only by the lane that wrote it.
KERNEL(THREADS) trsm(const T* __restrict__ a, T* b, Part alpha_re, Part alpha_im) {
  using Solvers = Team<THREADS, LANES, STRIDE>;
  Number alpha = number(alpha_re, alpha_im);
  bool active = Solvers::job() < SYSTEMS;
  T* x = b + (active ? Solvers::job() * SYSTEM_STEP : 0);
  auto place = [](Index step) { return BACKWARD ? Index(ORDER) - 1 - step : step; };
  auto entry = [&](Index i, Index j) { return conjugate_if<CONJUGATE>(a[i * ROW_STEP + j * COLUMN_STEP]); };

  ROLLED for (Index step = 0; step < ORDER; step++) {
    Index i = place(step);
    Number known{};
    for (Index earlier = Solvers::lane(); active && earlier < step; earlier += LANES) {
      known = known + entry(i, place(earlier)) * x[place(earlier) * UNKNOWN_STEP];
    }
    known = combine<THREADS, LANES, STRIDE>(known, [](Number p, Number q) { return p + q; });
    if (active && step % LANES == Solvers::lane()) {
      Number rest = scaled(alpha, x[i * UNKNOWN_STEP]) - known;
      x[i * UNKNOWN_STEP] = is_zero(alpha) ? Number{} : UNIT ? rest : quotient(rest, entry(i, i));
    }
  }
}
