// A product's kernel ends its parameters with EPILOGUE_PARAMETERS, with no comma before it, and makes an EPILOGUE of
// them. For N adjacent columns of a row, it reads the Operands, as early as it likes, and applies them to its sums.
// N is a power of two that divides the first of those columns and their number in a row. The place must be in the result.
// Go fills in each word that begins with a dollar sign.
$functions

// This is within a few units of the last place, and may take what is subnormal to 0.
DEVICE f32 quick_reciprocal(f32 x) {
#ifdef __CUDA_ARCH__
  asm("rcp.approx.ftz.f32 %0, %0;" : "+f"(x));
  return x;
#elif defined(__AMDGCN__)
  return __builtin_amdgcn_rcpf(x);
#else
  return 1 / x;
#endif
}

DEVICE f32 quick_logistic(f32 x) { return quick_reciprocal(1 + two_to(x)); }

// This is normal_cdf with a shorter fit, which leaves the tail within 2^-13 (1 + x^2) of itself, and the result within 3.4e-5.
DEVICE f32 gelu_of_half(f32 x) {
  constexpr f32 FIT[] = {5.00053606e-3f, -4.59348946e-2f, -0.466002162f, -1.14915237f, -1};
  f32 distance = fabsf(x), exponent = -2.31317751e-4f;
  UNROLL for (f32 term : FIT) exponent = exponent * distance + term;
  return x * fabsf(f32(x > 0) - two_to(exponent));
}

constexpr f64 MINUS_LOG2_E = -1.4426950408889634;

DEVICE f32 quick_sigmoid(f32 x) { return quick_logistic(x * f32(MINUS_LOG2_E)); }
DEVICE f32 quick_silu(f32 x) { return x * quick_sigmoid(x); }
DEVICE f32 quick_gelu_gate(f32 x) {
  return quick_logistic(x * (f32(MINUS_LOG2_E * GELU_LINEAR) + f32(MINUS_LOG2_E * GELU_CUBIC) * x * x));
}
DEVICE f32 quick_gelu_tanh(f32 x) { return x * quick_gelu_gate(x); }
DEVICE f32 quick_gelu_tanh_grad(f32 dy, f32 x) { return dy * op_gelu_tanh_slope(x, quick_gelu_gate(x)); }

// One special function takes the place of two. On Hopper the results stay within 1e-5, which the instruction's
// definition does not promise of other GPUs.
#if defined(__CUDA_ARCH__) && __CUDA_ARCH__ == 900
DEVICE f32 times_one_plus_tanh(f32 x, f32 of) {
  asm("tanh.approx.f32 %0, %0;" : "+f"(of));
  return x * of + x;
}
DEVICE f32 silu_of_half(f32 x) { return times_one_plus_tanh(0.5f * x, 0.5f * x); }
DEVICE f32 gelu_tanh_of_half(f32 x) { return times_one_plus_tanh(0.5f * x, x * (f32(GELU_LINEAR / 2) + f32(GELU_CUBIC / 2) * x * x)); }
#else
DEVICE f32 silu_of_half(f32 x) { return quick_silu(x); }
DEVICE f32 gelu_tanh_of_half(f32 x) { return quick_gelu_tanh(x); }
#endif

#define EPILOGUE_PARAMETERS $parameters
#define EPILOGUE Epilogue{$arguments}

struct Epilogue {
  static constexpr bool GATED = $gated;
$pointers
  template <int N> struct Operands {
$packs  };

  template <int N> DEVICE Operands<N> read([[maybe_unused]] u32 row, [[maybe_unused]] u32 column) const {
    Operands<N> o;
$reads    return o;
  }

  template <int N>
  static DEVICE Pack<f32, N> apply([[maybe_unused]] Pack<f32, N> sums, [[maybe_unused]] Pack<f32, N> partners,
                                   [[maybe_unused]] const Operands<N>& o) {
$nodes    return $result;
  }
};
