// Carries NaN past a Max or Min that would drop it. Elements are floats of width bytes, and are seen only as bits.

extern "C" __global__ void mark_nan(const void* x, unsigned char* marks, long long count, int width, unsigned long long infinity) {
  unsigned long long magnitude = ~0ull >> (65 - 8 * width);
  long long step = (long long)gridDim.x * blockDim.x;
  for (long long i = (long long)blockIdx.x * blockDim.x + threadIdx.x; i < count; i += step) {
    unsigned long long bits;
    if (width == 2) bits = ((const unsigned short*)x)[i];
    else if (width == 4) bits = ((const unsigned int*)x)[i];
    else bits = ((const unsigned long long*)x)[i];
    marks[i] = (bits & magnitude) > infinity;
  }
}

extern "C" __global__ void restore_nan(void* x, const unsigned char* marks, long long count, int width) {
  unsigned long long nan = ~0ull >> (65 - 8 * width);
  long long step = (long long)gridDim.x * blockDim.x;
  for (long long i = (long long)blockIdx.x * blockDim.x + threadIdx.x; i < count; i += step) {
    if (!marks[i]) continue;
    if (width == 2) ((unsigned short*)x)[i] = (unsigned short)nan;
    else if (width == 4) ((unsigned int*)x)[i] = (unsigned int)nan;
    else ((unsigned long long*)x)[i] = nan;
  }
}
