#include <string.h>

typedef struct { double x; int n; } Pair;

int sum(long a, int b, unsigned char c, unsigned short d, long e, long f, long g, int h, long* out) {
  *out = a + b + c + d + e + f + g + h;
  return 0;
}
int mix(float scale, Pair pair, signed char offset, const char* text, double* out) {
  *out = scale * pair.x + pair.n + offset + strlen(text);
  return 0;
}
int difference(long a, int b, unsigned char c, long* out) { return (*out = a - b - c) < 0; }
int fail(int status) { return status; }
const char* greeting(void) { return "hello"; }
