// A block of THREADS takes one line of LENGTH boxes. Each box that it keeps strikes out the later ones that overlap it.

using Box = Pack<f32, 4>;

// The product of two f32 is exact in f64, so this rounds as the host does, and cannot fuse with a sum.
DEVICE f32 area(Box b) { return f32(f64(b[2] - b[0]) * f64(b[3] - b[1])); }

DEVICE bool overlap(Box a, Box b, f32 allowed) {
  Box both{{maximum(a[0], b[0]), maximum(a[1], b[1]), minimum(a[2], b[2]), minimum(a[3], b[3])}};
  return both[2] > both[0] && both[3] > both[1] && area(both) / (area(a) + area(b) - area(both)) > allowed;
}

KERNEL(THREADS) suppress(const f32* boxes, const u8* candidates, const f32* allowed, const i64* most, u8* kept) {
  Index first = Index(blockIdx.x) * LENGTH, end = first + LENGTH, at = first;
  for (Index i = first + threadIdx.x; i < end; i += THREADS) kept[i] = candidates[i] != 0;
  __syncthreads();
  for (i64 room = *most; at < end && room > 0; at++) {
    // Only later boxes are being struck out, so all threads agree on this one.
    if (!kept[at]) continue;
    Box best = load<4>(boxes + 4 * at);
    for (Index i = at + 1 + threadIdx.x; i < end; i += THREADS) {
      if (kept[i] && overlap(best, load<4>(boxes + 4 * i), *allowed)) kept[i] = 0;
    }
    room--;
    __syncthreads();
  }
  for (Index i = at + threadIdx.x; i < end; i += THREADS) kept[i] = 0;
}
