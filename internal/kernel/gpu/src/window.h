// A window that slides over depth, height and width.

#define IN_PIXELS (Index(IN_D) * IN_H * IN_W)
#define OUT_PIXELS (Index(OUT_D) * OUT_H * OUT_W)
#define TAPS (Index(SIZE_D) * SIZE_H * SIZE_W)

// Point is a place in the input. A coordinate in the leading padding wraps round, so one comparison tests both ends.
struct Point {
  Index d, h, w;

  // corner is the first tap of an output pixel.
  static DEVICE Point corner(Index pixel) {
    return {pixel / OUT_W / OUT_H % OUT_D * STRIDE_D - PAD_D, pixel / OUT_W % OUT_H * STRIDE_H - PAD_H,
            pixel % OUT_W * STRIDE_W - PAD_W};
  }

  DEVICE Point tap(Index i) const {
    return {d + i / SIZE_W / SIZE_H % SIZE_D * DILATION_D, h + i / SIZE_W % SIZE_H * DILATION_H,
            w + i % SIZE_W * DILATION_W};
  }

  DEVICE bool inside() const {
    return !EMPTY && (!OVERHANG_D || d < IN_D) & (!OVERHANG_H || h < IN_H) & (!OVERHANG_W || w < IN_W);
  }

  DEVICE bool inside_padding() const { return d + PAD_D < PADDED_D && h + PAD_H < PADDED_H && w + PAD_W < PADDED_W; }

  DEVICE Index pixel() const { return (d * IN_H + h) * IN_W + w; }
};

// element indexes a tensor of images that have so many channels and pixels.
DEVICE Index element(Index channels, Index pixels, Index image, Index channel, Index pixel) {
  return NHWC ? (image * pixels + pixel) * channels + channel : (image * channels + channel) * pixels + pixel;
}

// Site is the i'th element of such a tensor.
struct Site {
  Index image, channel, pixel;
  DEVICE Site(Index channels, Index pixels, Index i)
      : image(i / (channels * pixels)),
        channel(NHWC ? i % channels : i / pixels % channels),
        pixel(NHWC ? i / channels % pixels : i % pixels) {}
};
