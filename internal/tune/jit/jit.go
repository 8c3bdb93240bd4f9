// Package jit turns kernel sources into images: from a cache or from memory if it can, and otherwise by compiling them.
package jit

import (
	"context"
	"crypto/sha256"
	"fmt"
	"time"

	"golang.org/x/sync/singleflight"

	"github.com/streamexec/streamexec/executor/driver"
	"github.com/streamexec/streamexec/internal/base/errs"
	"github.com/streamexec/streamexec/internal/base/logs"
	"github.com/streamexec/streamexec/internal/base/trace"
	"github.com/streamexec/streamexec/internal/tune/cache"
)

// compilations has those in progress, by the hash of compiler, target and source.
var compilations singleflight.Group

// Load gives load an image of src that it accepts. It returns the kernel's key in a database, which is zero if the
// device's images cannot be stored.
func Load(ctx context.Context, dev driver.Device, c *cache.Set, src driver.Source, load func(image []byte) error) (key cache.KernelKey, err error) {
	cacheable, stored := dev.(driver.Cacheable)
	if stored {
		key = cache.KeyOf(src, cacheable.CompilerOptions(), dev.Description().Architecture)
		if hit, err := c.FindKernel(key, load); hit || err != nil {
			return key, err
		}
	}
	image, err := Compile(ctx, dev, src)
	if err != nil {
		return key, err
	}
	if err := load(image); err != nil || !stored {
		return key, err
	}
	version, _ := dev.(driver.Compiler).CompilerVersion() // Compile has just had it.
	c.SaveKernel(key, version, image)
	return key, nil
}

// Compile returns the image of src for a device. A compiler cannot be interrupted, so when ctx ends first
// the compilation goes on in the background and serves the next caller.
func Compile(ctx context.Context, dev driver.Device, src driver.Source) ([]byte, error) {
	desc := dev.Description()
	compiler, ok := dev.(driver.Compiler)
	if !ok {
		return nil, errs.Unsupported("%s has no kernel compiler", desc.Name)
	}
	version, err := compiler.CompilerVersion()
	if err != nil {
		return nil, err
	}
	if err := ctx.Err(); err != nil {
		return nil, err
	}
	hash := sha256.Sum256(fmt.Appendf(nil, "%q %q %q %s", version, desc.Architecture, src.Architecture, src.Code))
	key := string(hash[:])
	done := compilations.DoChan(key, func() (any, error) {
		if image, ok := recent.get(key); ok {
			return image, nil
		}
		start := time.Now()
		defer trace.Begin("kernel compiler", src.Name)("architecture", desc.Architecture)
		image, err := compiler.Compile(context.WithoutCancel(ctx), src)
		if err == nil {
			recent.add(key, image)
		}
		logs.Log(logs.Debug, "compiled", "source", src.Name, "duration", time.Since(start), "error", err)
		return image, err
	})
	select {
	case result := <-done:
		return result.Val.([]byte), result.Err
	case <-ctx.Done():
		return nil, ctx.Err()
	}
}
