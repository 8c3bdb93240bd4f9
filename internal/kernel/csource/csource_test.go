package csource_test

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/streamexec/streamexec/executor"
	"github.com/streamexec/streamexec/internal/kernel/csource"
	"github.com/streamexec/streamexec/internal/testing/kerneltest"
)

func TestConstantsKeepTheirTypesAndValues(t *testing.T) {
	constants := csource.Constants{
		"T": executor.BF16, "Narrow": csource.Index(1<<31 - 1), "Long": csource.Index(1, 1<<31),
		"YES": true, "SMALL": -3, "LARGE": 1 << 40, "SINGLE": float32(1e-5), "DOUBLE": 0.1,
	}
	kerneltest.Compile(t, "sm_90", csource.New("constants", constants, `
		static_assert(is_same<T, bf16> && is_same<Wide<T>, f32> && is_same<Narrow, u32> && is_same<Long, u64>);
		static_assert(YES && SMALL == -3 && sizeof(SMALL) == 4 && LARGE == 1LL << 40);
		static_assert(SINGLE == 1e-5f && DOUBLE == 0.1);`))
}

func TestEveryDTypeMovesInPacks(t *testing.T) {
	for dtype := executor.Bool; dtype <= executor.C128; dtype++ {
		src := csource.New("packs", csource.Constants{"T": dtype, "N": 16 / dtype.Size()}, `
			static_assert(sizeof(Pack<T, N>) == 16 && alignof(Pack<T, N>) == 16);
			KERNEL(32) copy(const T* x, T* y) { store(y, narrow<T>(widen(load<N>(x)))); }`)
		// Conversions take other paths before sm_80.
		for _, arch := range []string{"sm_75", "sm_90"} {
			kerneltest.Compile(t, arch, src)
		}
	}
}

func TestTextIsNoConstant(t *testing.T) {
	code := csource.New("text", csource.Constants{"NAME": "user text"}).Code
	assert.Contains(t, code, "#error constant NAME has the Go type string")
	assert.NotContains(t, code, "user text")
}
