package cudnn

import (
	"errors"
	"sync"

	lru "github.com/hashicorp/golang-lru/v2"

	"github.com/streamexec/streamexec/executor/driver"
	"github.com/streamexec/streamexec/internal/native/gpuhost"
	"github.com/streamexec/streamexec/platform/cuda/internal/cu"
)

// Library is cuDNN on one device. It loads nothing until it is asked for candidates.
type Library struct {
	ctx     cu.Context
	major   int // of the compute capability
	Handles gpuhost.Pool[handle]
	// searched has the candidates of the latest problems and forms.
	searched *lru.Cache[string, []driver.Candidate]
}

// New returns the library for a context. Its owner closes Handles.
func New(ctx cu.Context, major int) *Library {
	searched, _ := lru.New[string, []driver.Candidate](1024) // The size is positive.
	return &Library{ctx: ctx, major: major, searched: searched, Handles: gpuhost.Pool[handle]{
		Create:  newHandle,
		Destroy: func(h handle) error { return errors.Join(setStream(h, 0), destroy(h)) },
	}}
}

var firstHandle sync.Once

// newHandle makes the process's first handle before any other, as cuDNN's notes on thread safety ask.
func newHandle() (h handle, err error) {
	first := false
	firstHandle.Do(func() { first, err = true, create(&h) })
	if !first {
		err = create(&h)
	}
	return h, err
}

// use lends a handle that is set to a stream. Planning sets one too, as the handle's last stream may be gone.
func (l *Library) use(stream uintptr, fn func(handle) error) error {
	return l.ctx.Do(func() error {
		return l.Handles.Use(stream, func(h handle) error {
			if err := setStream(h, cu.Stream(stream)); err != nil {
				return err
			}
			return fn(h)
		})
	})
}
