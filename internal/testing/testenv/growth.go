package testenv

import (
	"strconv"
	"testing"
)

// Growth runs a benchmark at its usual size and at ten times that. prepare returns the work to time.
// Beside the clock's time it reports the processor's, which other programs disturb less.
func Growth(b *testing.B, usual int, prepare func(b *testing.B, size int) (work func())) {
	for _, size := range []int{usual, 10 * usual} {
		b.Run(strconv.Itoa(size), func(b *testing.B) {
			work := prepare(b, size)
			b.ReportAllocs()
			start := ProcessorTime()
			for b.Loop() {
				work()
			}
			if spent := ProcessorTime() - start; spent > 0 {
				b.ReportMetric(float64(spent)/float64(b.N), "cpu-ns/op")
			}
		})
	}
}
