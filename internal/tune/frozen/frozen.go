// Package frozen lets the plans for many shapes share what they derive from the same frozen weights.
package frozen

import (
	"context"
	"sync"
)

// Store holds derived values by their form, and by the address of the weights. Its zero value is empty.
type Store struct {
	mu    sync.Mutex
	forms map[any]*Form
}

// Form holds what is derived in one way, for as long as a plan derives it so.
type Form struct {
	store   *Store
	key     any
	plans   int
	derived map[uintptr]any
}

type contextKey struct{}

// With makes the plans that are built under a context share s. Its owner must call [Store.Forget].
func With(ctx context.Context, s *Store) context.Context {
	return context.WithValue(ctx, contextKey{}, s)
}

// Open returns the form that a comparable key names: in the context's store, or else in one of its own.
func Open(ctx context.Context, key any) *Form {
	s, ok := ctx.Value(contextKey{}).(*Store)
	if !ok {
		s = new(Store)
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.forms == nil {
		s.forms = map[any]*Form{}
	}
	if s.forms[key] == nil {
		s.forms[key] = &Form{store: s, key: key, derived: map[uintptr]any{}}
	}
	s.forms[key].plans++
	return s.forms[key]
}

// Close ends a plan's use of the form.
func (f *Form) Close() error {
	f.store.mu.Lock()
	defer f.store.mu.Unlock()
	if f.plans--; f.plans == 0 {
		delete(f.store.forms, f.key)
	}
	return nil
}

// At returns the form's T for the weights at an address, which starts as a zero value.
func At[T any](f *Form, address uintptr) *T {
	f.store.mu.Lock()
	defer f.store.mu.Unlock()
	if f.derived[address] == nil {
		f.derived[address] = new(T)
	}
	return f.derived[address].(*T)
}

// Forget drops all that was derived from an address, which may now be freed and used for other weights.
func (s *Store) Forget(address uintptr) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, f := range s.forms {
		delete(f.derived, address)
	}
}
