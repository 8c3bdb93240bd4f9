// Strided is the factor A or B, whose stored rows are LEADING apart.
template <bool IS_A, bool ALONG, int WIDTH, Index LEADING> struct Strided {
  static constexpr bool ALONG_K = ALONG;
  static constexpr int VEC = WIDTH;
  const T* data;
  Index start;

  DEVICE Strided(const T* data, Index batch, Index line)
      : data(data), start((IS_A ? offsets(batch).a : offsets(batch).b) + (ALONG_K ? line * LEADING : line)) {}
  DEVICE Source<T, VEC> find(Index k) const { return {data + (start + (ALONG_K ? k : k * LEADING)), true}; }
};

#define ARGUMENTS a, b, c, bias, residual, alpha_re, alpha_im, beta_re, beta_im

template <class Pass> DEVICE void solve(Pass pass, PARAMETERS) {
  using Left = Strided<true, !TRANSPOSE_A, A_VEC, LEADING_A>;
  using Right = Strided<false, TRANSPOSE_B, B_VEC, LEADING_B>;
  pass.template run<Left, Right>(a, b, OUTPUT);
}

PRODUCT_KERNELS(gemm)
