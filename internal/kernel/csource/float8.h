// The eight-bit floats, for storage. They widen and narrow as package float8 says.

// LARGEST is the code of the greatest finite number. Where that leaves no code for NaN, NaN takes that of -0.
template <int FRACTION, int BIAS, u32 LARGEST> struct Float8 {
  static constexpr bool UNSIGNED_ZERO = LARGEST == 0x7f, E4M3 = FRACTION == 3;
  static constexpr int DROPPED = 23 - FRACTION;
  u8 bits;

  DEVICE f32 value() const {
#if defined(__CUDA_ARCH__) && __CUDA_ARCH__ >= 890
    if constexpr (LARGEST == 0x7e) {
      u32 halves;
      asm("cvt.rn.f16x2.e4m3x2 %0, %1;" : "=r"(halves) : "h"(u16(bits)));
      return widen(f16{u16(halves)});
    }
#endif
    u32 code = bits & 0x7fu, sign = u32(bits & 0x80u) << 24;
    // Moved into an f32's fields, normal and subnormal numbers alike lack only a power of two.
    f32 x = __uint_as_float(sign | code << DROPPED) * __uint_as_float(u32(254 - BIAS) << 23);
    bool special = UNSIGNED_ZERO ? bits == 0x80 : code > LARGEST;
    return special ? __uint_as_float(LARGEST < 0x7c && code == 0x7c ? sign | 0x7f800000u : 0x7fc00000u) : x;
  }

  static DEVICE Float8 nearest(f32 x) {
#if defined(__CUDA_ARCH__) && __CUDA_ARCH__ >= 890
    if constexpr (LARGEST == 0x7e) {
      // The instruction saturates, where what rounds past 448 must become NaN.
      u16 codes;
      asm("cvt.rn.satfinite.e4m3x2.f32 %0, %1, %1;" : "=h"(codes) : "f"(x));
      return {u8(fabsf(x) > 464 ? codes | 0x7f : codes)};
    }
#endif
    u32 wide = __float_as_uint(x) & 0x7fffffffu, sign = __float_as_uint(x) >> 24 & 0x80u, code;
    if (x != x) {
      code = UNSIGNED_ZERO ? 0x80 : 0x7f;
    } else if (wide >> 23 <= 127 - BIAS) {
      code = u32(rintf(fabsf(x) * f32(1 << (BIAS - 1 + FRACTION))));
    } else {
      code = ((wide + (1u << (DROPPED - 1)) - 1 + (wide >> DROPPED & 1)) >> DROPPED) - (u32(127 - BIAS) << FRACTION);
      code = minimum(code, LARGEST + 1);
    }
    return {u8(UNSIGNED_ZERO && code == 0 ? 0 : sign | code)};
  }
};

#define DECLARE_FLOAT8(name, fraction, bias, largest) \
  using name = Float8<fraction, bias, largest>; \
  DEVICE f32 widen(name x) { return x.value(); } \
  template <> DEVICE name narrow<name>(f32 x) { return name::nearest(x); }

DECLARE_FLOAT8(f8e4m3, 3, 7, 0x7e)
DECLARE_FLOAT8(f8e5m2, 2, 15, 0x7b)
DECLARE_FLOAT8(f8e4m3fnuz, 3, 8, 0x7f)
DECLARE_FLOAT8(f8e5m2fnuz, 2, 16, 0x7f)
