package cudnn

import (
	"runtime"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/streamexec/streamexec/internal/native/cabi"
)

func TestTheFirstHandleIsMadeAlone(t *testing.T) {
	firstHandle = sync.Once{}
	calls, first := make(chan struct{}, 8), make(chan struct{}, 1)
	first <- struct{}{}
	defer cabi.Intercept(func(string) int {
		calls <- struct{}{}
		select {
		case <-first:
			for range 100 {
				runtime.Gosched()
			}
			assert.Equal(t, 1, len(calls), "calls that began before the first ended")
		default:
		}
		return int(statusNotSupported)
	})()
	var makers sync.WaitGroup
	for range cap(calls) {
		makers.Go(func() {
			_, err := newHandle()
			assert.Equal(t, int(statusNotSupported), cabi.Code(err))
		})
	}
	makers.Wait()
}
