package cu

import "github.com/streamexec/streamexec/internal/native/gpuhost"

// Select makes the context current on the calling thread.
func (c Context) Select() error { return CtxSetCurrent(c) }

// Do calls fn with the context current. It does not let fn escape, so a closure costs no allocation.
func (c Context) Do(fn func() error) error { return gpuhost.Current(c.Select).Do(fn) }
