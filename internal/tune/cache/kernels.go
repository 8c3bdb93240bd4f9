package cache

import (
	"cmp"
	"crypto/sha256"
	"fmt"
	"slices"
	"strings"

	"github.com/streamexec/streamexec/executor/driver"
	"github.com/streamexec/streamexec/internal/base/errs"
	"github.com/streamexec/streamexec/tuning/store"
)

// KernelKey names a kernel in a database. It leaves out the compiler's version, so that it can be made with no compiler.
type KernelKey struct {
	Name string `json:"name"`
	Args string `json:"args"`
}

// KeyOf returns the key of a source that is compiled with some options for a device's architecture.
func KeyOf(src driver.Source, options, arch string) KernelKey {
	return KernelKey{
		Name: fmt.Sprintf("%.64s-%x", src.Name, sha256.Sum256([]byte(src.Code))),
		Args: options + " --arch=" + cmp.Or(src.Architecture, arch),
	}
}

// Generic returns the key of the same kernel built with no target features, which runs under any.
func (k KernelKey) Generic() KernelKey {
	i := strings.LastIndex(k.Args, " ") + 1
	return KernelKey{k.Name, k.Args[:i] + BaseArchitecture(k.Args[i:])}
}

// FindKernel offers load each stored image of a kernel, until it accepts one. A miss in a strict cache is an error.
func (s *Set) FindKernel(key KernelKey, load func(image []byte) error) (hit bool, err error) {
	for _, k := range slices.Compact([]KernelKey{key, key.Generic()}) {
		hit, err = find(&s.kernels, false,
			func(db kernelStore) (store.Kernel, bool, error) { return db.Get(k.Name, k.Args) },
			func(stored store.Kernel) bool {
				// A later compiler's code may be too new for this driver.
				err := load(stored.Image)
				if err != nil {
					s.warn("a stored kernel would not load, so it is compiled again", err)
				}
				return err == nil
			})
		if err != nil {
			return false, err
		}
		if hit {
			s.kernelHits.Add(1)
			return true, nil
		}
	}
	if s.kernelMisses.Add(1); s.strict {
		return false, errs.Of(ErrMiss, "the strict cache has no kernel %s for %s", key.Name, key.Args)
	}
	return false, nil
}

// SaveKernel keeps a compiled kernel. A failure to is only warned of.
func (s *Set) SaveKernel(key KernelKey, compiler string, image []byte) {
	s.kernels.save(func(db kernelStore) error {
		return db.Put(store.Kernel{Name: key.Name, Args: key.Args, Compiler: compiler, Image: image})
	})
}
