package executor_test

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/streamexec/streamexec/executor"
	"github.com/streamexec/streamexec/internal/testing/testenv"
)

// Two streams take turns, so that each meets a pool full of the other's blocks.
func BenchmarkGrowthOfLiveBuffers(b *testing.B) {
	testenv.Growth(b, 10_000, func(b *testing.B, count int) func() {
		dev, first := openHost(b)
		second := must(dev.NewStream())
		b.Cleanup(func() { require.NoError(b, second.Close()) })
		buffers := make([]*executor.Buffer, count)
		return func() {
			for _, s := range []*executor.Stream{first, second} {
				for i := range buffers {
					buffers[i] = must(s.Alloc(1))
					require.NoError(b, s.Write(buffers[i], []byte{1}))
				}
				for _, buffer := range buffers {
					require.NoError(b, buffer.Free())
				}
				require.NoError(b, s.Synchronize(b.Context()))
			}
			require.NoError(b, dev.TrimMemory())
		}
	})
}
