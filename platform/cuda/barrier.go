package cuda

import (
	"github.com/streamexec/streamexec/executor/driver"
	"github.com/streamexec/streamexec/internal/kernel/launcher"
)

// Some of our kernels let the next one start before they have finished, and trust it to wait before it reads. Other
// people's kernels do not all wait: cuDNN's convolution with a residual reads the residual first. So a barrier, a kernel
// that does nothing but wait, goes between such a kernel of ours and any that is not.
const barrierPTX = `.version 7.8
.target sm_90
.address_size 64
.visible .entry barrier() {
  griddepcontrol.wait;
  griddepcontrol.launch_dependents;
  ret;
}`

var oneThread = driver.LaunchDims{Grid: driver.Dim3{X: 1}, Block: driver.Dim3{X: 1}}

// Barrier is for a kernel that is known not to wait, since the libraries' kernels may let the next start early too.
func (s *stream) Barrier() error {
	if s.dev.major < 9 {
		return nil
	}
	if err := s.dev.loadBarrier(); err != nil {
		return err
	}
	return s.LaunchEx(s.dev.barrier.Load(), oneThread, launcher.Options{Programmatic: true}, nil)
}

// loadBarrier comes before the first launch that may need a barrier, which can report an error where Handle cannot.
func (d *device) loadBarrier() error {
	if d.barrier.Load() != nil {
		return nil
	}
	d.loadingBarrier.Lock()
	defer d.loadingBarrier.Unlock()
	if d.barrier.Load() != nil {
		return nil
	}
	m, err := d.LoadModule([]byte(barrierPTX))
	if err != nil {
		return err
	}
	f, err := m.Function("barrier")
	if err != nil {
		_ = m.Close()
		return err
	}
	d.barrierModule = m
	d.barrier.Store(f.(*function))
	return nil
}

// Handle is how the libraries, ours to call or the user's, come by the stream.
func (s *stream) Handle() uintptr {
	s.launch.mu.Lock()
	defer s.launch.mu.Unlock()
	if barrier := s.dev.barrier.Load(); s.launch.released && barrier != nil {
		// An empty kernel fails only on a broken context or capture, which the caller's own call reports.
		_ = s.launchWith(barrier, oneThread, launcher.Options{Programmatic: true}, nil)
	}
	return uintptr(s.handle)
}

// setReleased sets launchState.released, and returns what it was.
func (s *stream) setReleased(released bool) (was bool) {
	s.launch.mu.Lock()
	defer s.launch.mu.Unlock()
	was, s.launch.released = s.launch.released, released
	return was
}
