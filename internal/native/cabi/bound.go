package cabi

import "github.com/ebitengine/purego"

// Bound is a call of one function with its arguments in place. It is for a path so hot that the frames between it and C
// count: in a profile, each return that follows a driver's call stands out.
type Bound struct {
	address uintptr
	words   [4]uintptr
}

// Succeeds makes the call, and is small enough to be inlined. To learn why it failed, call the function as usual.
func (b *Bound) Succeeds() bool {
	status, _, _ := purego.SyscallN(b.address, b.words[:]...)
	return int32(status) == 0
}

// Bindable4 is Func4, and also returns a function that fills a Bound. That reports false if the function must be called
// as usual, as when calls are traced. Its caller keeps what the arguments point to alive.
func Bindable4[A0, A1, A2, A3 any](api *API, name string) (func(A0, A1, A2, A3) error, func(*Bound, A0, A1, A2, A3) bool) {
	call := Func4[A0, A1, A2, A3](api, name)
	f := api.functions[len(api.functions)-1]
	return call, func(b *Bound, a0 A0, a1 A1, a2 A2, a3 A3) bool {
		if b.address == 0 {
			b.address, _ = f.address() // The usual call reports a missing symbol.
		}
		b.words = [...]uintptr{word(a0), word(a1), word(a2), word(a3)}
		return b.address != 0 && f.direct()
	}
}
