package kernels

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/streamexec/streamexec/executor"
	"github.com/streamexec/streamexec/internal/native/nvrtc"
	"github.com/streamexec/streamexec/internal/testing/kerneltest"
)

const kernel = `extern "C" __global__ void k`

var signatures = map[string]string{
	kernel + `() {}`:     "",
	kernel + `(void) {}`: "",
	kernel + `(unsigned n, long long unsigned int, signed char c, short, bool b, double d = 1) {}`: "n uint32, uint64, c int8, int16, b bool, d float64",
	kernel + "(const float* __restrict__ x, // a, b)\n float const *const y /* ) */, f16 z[]) {}":  "x []float32, y []float32, z []executor.Float16",
	kernel + `(uint8_t a, int64_t b, size_t c, bf16 d, c64* e) {}`:                                 "a uint8, b int64, c uint64, d executor.BFloat16, e []complex64",

	`struct S {}; ` + kernel + `(void* a, struct S* b, float** c, Pack<f16, 8>* d) {}`: "a *, b *, c *, d *",

	"typedef unsigned int uint32_t; using real = double;\n#define IN const real*\n" + kernel + `(uint32_t n, IN x) {}`: "n uint32, x []float64",
	`typedef unsigned long u64; struct f16 { int x; }; ` + kernel + `(u64 n, f16* x) {}`:                               "n uint64, x *",
	`__device__ void f() { typedef int T; } typedef float T; ` + kernel + `(T x) {}`:                                   "x float32",

	"// " + kernel + "(float x)\n" + `extern "C" { __global__ void __launch_bounds__(256, 2) k(int x) { printf("}"); } }`: "x int32",
	"#define API extern \"C\" \\\n __global__\nAPI void k(int x) {}":                                                      "x int32",
	kernel + `(int); ` + kernel + `2(float) {} __global__ void k(int x) {}`:                                               "x int32",

	"constexpr int WARP_SIZE = 32, Relu = 1'000, DEVICE = '{';\n" + kernel + `(f16* p) {
	  auto x = widen(load<8>(p));
	  x[0] = shuffle(x[1], 0) + shuffle_down(x[2], 1) + shuffle_xor(x[3], warpSize / 2);
	  store(p, narrow<f16>(x));
	}`: "p []executor.Float16",
}

func TestSignatures(t *testing.T) {
	for code, want := range signatures {
		params, err := scan(code).signature("k")
		require.NoError(t, err, code)
		var got []string
		for _, p := range params {
			text := describe(p)
			if p.DType == 0 {
				text = "*"
			}
			got = append(got, strings.TrimSpace(p.Name+" "+text))
		}
		assert.Equal(t, want, strings.Join(got, ", "), code)
	}
}

func TestNVRTCAcceptsTheSameSources(t *testing.T) {
	kerneltest.Require(t)
	for code := range signatures {
		assert.NotEmpty(t, kerneltest.Compile(t, "sm_90", scan(code).withPrelude(Source{Name: "k", Code: code})))
	}
}

func TestCompileErrorsKeepTheirLines(t *testing.T) {
	kerneltest.Require(t)
	code := "\n" + kernel + "() {\n  missing();\n}"
	_, err := nvrtc.Compile("sm_90", scan(code).withPrelude(Source{Name: "k", Code: code}))
	assert.Regexp(t, `k\S*\(3\): error.*missing`, err)
}

func TestSignaturesThatCannotBeChecked(t *testing.T) {
	for code, want := range map[string]string{
		``:                                       "no __global__ function",
		`__device__ void k(int x) {}`:            "no __global__ function",
		`__global__ void k(int x) {}`:            `extern "C"`,
		kernel + `(int n, Config c) {}`:          "parameter 1 (Config c): cannot check this type",
		kernel + `(long double x) {}`:            "cannot check this type",
		kernel + `(c64 x) {}`:                    "cannot check this type",
		kernel + `(int n,) {}`:                   "cannot check this type",
		kernel + `(int& x) {}`:                   "cannot check this form",
		kernel + `(int x;`:                       "end of its parameters",
		kernel + "(\n#if A\nint x\n#endif\n) {}": "preprocessor line",
		kernel + `(int); ` + kernel + `(float);`: "declared twice",
		"#define T T\n" + kernel + `(T* x) {}`:   "cannot check T",

		"#if A\ntypedef float T;\n#else\ntypedef double T;\n#endif\n" + kernel + `(T* x) {}`: "T, which has more than one meaning",
	} {
		_, err := scan(code).signature("k")
		require.ErrorContains(t, err, want, code)
		assert.ErrorIs(t, err, executor.ErrInvalid)
	}
}

func FuzzSignature(f *testing.F) {
	for code := range signatures {
		f.Add(code)
	}
	f.Fuzz(func(t *testing.T, code string) {
		if _, err := scan(code).signature("k"); err != nil {
			require.ErrorIs(t, err, executor.ErrInvalid)
		}
	})
}
