// Code generated from arity.tmpl by "go test -run TestArities -update". DO NOT EDIT.

package cabi

import "runtime"

// Func1 declares a C function of 1 parameters that returns a status.
func Func1[A0 any](api *API, name string) func(A0) error {
	f := declareStatus[func(A0)](api, name)
	return func(a0 A0) error {
		if !f.direct() {
			return f.callValues(a0)
		}
		err := f.callWords(word(a0))
		runtime.KeepAlive(a0)
		return err
	}
}

// Func2 declares a C function of 2 parameters that returns a status.
func Func2[A0, A1 any](api *API, name string) func(A0, A1) error {
	f := declareStatus[func(A0, A1)](api, name)
	return func(a0 A0, a1 A1) error {
		if !f.direct() {
			return f.callValues(a0, a1)
		}
		err := f.callWords(word(a0), word(a1))
		runtime.KeepAlive(a0)
		runtime.KeepAlive(a1)
		return err
	}
}

// Func3 declares a C function of 3 parameters that returns a status.
func Func3[A0, A1, A2 any](api *API, name string) func(A0, A1, A2) error {
	f := declareStatus[func(A0, A1, A2)](api, name)
	return func(a0 A0, a1 A1, a2 A2) error {
		if !f.direct() {
			return f.callValues(a0, a1, a2)
		}
		err := f.callWords(word(a0), word(a1), word(a2))
		runtime.KeepAlive(a0)
		runtime.KeepAlive(a1)
		runtime.KeepAlive(a2)
		return err
	}
}

// Func4 declares a C function of 4 parameters that returns a status.
func Func4[A0, A1, A2, A3 any](api *API, name string) func(A0, A1, A2, A3) error {
	f := declareStatus[func(A0, A1, A2, A3)](api, name)
	return func(a0 A0, a1 A1, a2 A2, a3 A3) error {
		if !f.direct() {
			return f.callValues(a0, a1, a2, a3)
		}
		err := f.callWords(word(a0), word(a1), word(a2), word(a3))
		runtime.KeepAlive(a0)
		runtime.KeepAlive(a1)
		runtime.KeepAlive(a2)
		runtime.KeepAlive(a3)
		return err
	}
}

// Func5 declares a C function of 5 parameters that returns a status.
func Func5[A0, A1, A2, A3, A4 any](api *API, name string) func(A0, A1, A2, A3, A4) error {
	f := declareStatus[func(A0, A1, A2, A3, A4)](api, name)
	return func(a0 A0, a1 A1, a2 A2, a3 A3, a4 A4) error {
		if !f.direct() {
			return f.callValues(a0, a1, a2, a3, a4)
		}
		err := f.callWords(word(a0), word(a1), word(a2), word(a3), word(a4))
		runtime.KeepAlive(a0)
		runtime.KeepAlive(a1)
		runtime.KeepAlive(a2)
		runtime.KeepAlive(a3)
		runtime.KeepAlive(a4)
		return err
	}
}

// Func6 declares a C function of 6 parameters that returns a status.
func Func6[A0, A1, A2, A3, A4, A5 any](api *API, name string) func(A0, A1, A2, A3, A4, A5) error {
	f := declareStatus[func(A0, A1, A2, A3, A4, A5)](api, name)
	return func(a0 A0, a1 A1, a2 A2, a3 A3, a4 A4, a5 A5) error {
		if !f.direct() {
			return f.callValues(a0, a1, a2, a3, a4, a5)
		}
		err := f.callWords(word(a0), word(a1), word(a2), word(a3), word(a4), word(a5))
		runtime.KeepAlive(a0)
		runtime.KeepAlive(a1)
		runtime.KeepAlive(a2)
		runtime.KeepAlive(a3)
		runtime.KeepAlive(a4)
		runtime.KeepAlive(a5)
		return err
	}
}

// Func7 declares a C function of 7 parameters that returns a status.
func Func7[A0, A1, A2, A3, A4, A5, A6 any](api *API, name string) func(A0, A1, A2, A3, A4, A5, A6) error {
	f := declareStatus[func(A0, A1, A2, A3, A4, A5, A6)](api, name)
	return func(a0 A0, a1 A1, a2 A2, a3 A3, a4 A4, a5 A5, a6 A6) error {
		if !f.direct() {
			return f.callValues(a0, a1, a2, a3, a4, a5, a6)
		}
		err := f.callWords(word(a0), word(a1), word(a2), word(a3), word(a4), word(a5), word(a6))
		runtime.KeepAlive(a0)
		runtime.KeepAlive(a1)
		runtime.KeepAlive(a2)
		runtime.KeepAlive(a3)
		runtime.KeepAlive(a4)
		runtime.KeepAlive(a5)
		runtime.KeepAlive(a6)
		return err
	}
}

// Func8 declares a C function of 8 parameters that returns a status.
func Func8[A0, A1, A2, A3, A4, A5, A6, A7 any](api *API, name string) func(A0, A1, A2, A3, A4, A5, A6, A7) error {
	f := declareStatus[func(A0, A1, A2, A3, A4, A5, A6, A7)](api, name)
	return func(a0 A0, a1 A1, a2 A2, a3 A3, a4 A4, a5 A5, a6 A6, a7 A7) error {
		if !f.direct() {
			return f.callValues(a0, a1, a2, a3, a4, a5, a6, a7)
		}
		err := f.callWords(word(a0), word(a1), word(a2), word(a3), word(a4), word(a5), word(a6), word(a7))
		runtime.KeepAlive(a0)
		runtime.KeepAlive(a1)
		runtime.KeepAlive(a2)
		runtime.KeepAlive(a3)
		runtime.KeepAlive(a4)
		runtime.KeepAlive(a5)
		runtime.KeepAlive(a6)
		runtime.KeepAlive(a7)
		return err
	}
}

// Func9 declares a C function of 9 parameters that returns a status.
func Func9[A0, A1, A2, A3, A4, A5, A6, A7, A8 any](api *API, name string) func(A0, A1, A2, A3, A4, A5, A6, A7, A8) error {
	f := declareStatus[func(A0, A1, A2, A3, A4, A5, A6, A7, A8)](api, name)
	return func(a0 A0, a1 A1, a2 A2, a3 A3, a4 A4, a5 A5, a6 A6, a7 A7, a8 A8) error {
		if !f.direct() {
			return f.callValues(a0, a1, a2, a3, a4, a5, a6, a7, a8)
		}
		err := f.callWords(word(a0), word(a1), word(a2), word(a3), word(a4), word(a5), word(a6), word(a7), word(a8))
		runtime.KeepAlive(a0)
		runtime.KeepAlive(a1)
		runtime.KeepAlive(a2)
		runtime.KeepAlive(a3)
		runtime.KeepAlive(a4)
		runtime.KeepAlive(a5)
		runtime.KeepAlive(a6)
		runtime.KeepAlive(a7)
		runtime.KeepAlive(a8)
		return err
	}
}

// Func10 declares a C function of 10 parameters that returns a status.
func Func10[A0, A1, A2, A3, A4, A5, A6, A7, A8, A9 any](api *API, name string) func(A0, A1, A2, A3, A4, A5, A6, A7, A8, A9) error {
	f := declareStatus[func(A0, A1, A2, A3, A4, A5, A6, A7, A8, A9)](api, name)
	return func(a0 A0, a1 A1, a2 A2, a3 A3, a4 A4, a5 A5, a6 A6, a7 A7, a8 A8, a9 A9) error {
		if !f.direct() {
			return f.callValues(a0, a1, a2, a3, a4, a5, a6, a7, a8, a9)
		}
		err := f.callWords(word(a0), word(a1), word(a2), word(a3), word(a4), word(a5), word(a6), word(a7), word(a8), word(a9))
		runtime.KeepAlive(a0)
		runtime.KeepAlive(a1)
		runtime.KeepAlive(a2)
		runtime.KeepAlive(a3)
		runtime.KeepAlive(a4)
		runtime.KeepAlive(a5)
		runtime.KeepAlive(a6)
		runtime.KeepAlive(a7)
		runtime.KeepAlive(a8)
		runtime.KeepAlive(a9)
		return err
	}
}

// Func11 declares a C function of 11 parameters that returns a status.
func Func11[A0, A1, A2, A3, A4, A5, A6, A7, A8, A9, A10 any](api *API, name string) func(A0, A1, A2, A3, A4, A5, A6, A7, A8, A9, A10) error {
	f := declareStatus[func(A0, A1, A2, A3, A4, A5, A6, A7, A8, A9, A10)](api, name)
	return func(a0 A0, a1 A1, a2 A2, a3 A3, a4 A4, a5 A5, a6 A6, a7 A7, a8 A8, a9 A9, a10 A10) error {
		if !f.direct() {
			return f.callValues(a0, a1, a2, a3, a4, a5, a6, a7, a8, a9, a10)
		}
		err := f.callWords(word(a0), word(a1), word(a2), word(a3), word(a4), word(a5), word(a6), word(a7), word(a8), word(a9), word(a10))
		runtime.KeepAlive(a0)
		runtime.KeepAlive(a1)
		runtime.KeepAlive(a2)
		runtime.KeepAlive(a3)
		runtime.KeepAlive(a4)
		runtime.KeepAlive(a5)
		runtime.KeepAlive(a6)
		runtime.KeepAlive(a7)
		runtime.KeepAlive(a8)
		runtime.KeepAlive(a9)
		runtime.KeepAlive(a10)
		return err
	}
}

// Func12 declares a C function of 12 parameters that returns a status.
func Func12[A0, A1, A2, A3, A4, A5, A6, A7, A8, A9, A10, A11 any](api *API, name string) func(A0, A1, A2, A3, A4, A5, A6, A7, A8, A9, A10, A11) error {
	f := declareStatus[func(A0, A1, A2, A3, A4, A5, A6, A7, A8, A9, A10, A11)](api, name)
	return func(a0 A0, a1 A1, a2 A2, a3 A3, a4 A4, a5 A5, a6 A6, a7 A7, a8 A8, a9 A9, a10 A10, a11 A11) error {
		if !f.direct() {
			return f.callValues(a0, a1, a2, a3, a4, a5, a6, a7, a8, a9, a10, a11)
		}
		err := f.callWords(word(a0), word(a1), word(a2), word(a3), word(a4), word(a5), word(a6), word(a7), word(a8), word(a9), word(a10), word(a11))
		runtime.KeepAlive(a0)
		runtime.KeepAlive(a1)
		runtime.KeepAlive(a2)
		runtime.KeepAlive(a3)
		runtime.KeepAlive(a4)
		runtime.KeepAlive(a5)
		runtime.KeepAlive(a6)
		runtime.KeepAlive(a7)
		runtime.KeepAlive(a8)
		runtime.KeepAlive(a9)
		runtime.KeepAlive(a10)
		runtime.KeepAlive(a11)
		return err
	}
}

// Func13 declares a C function of 13 parameters that returns a status.
func Func13[A0, A1, A2, A3, A4, A5, A6, A7, A8, A9, A10, A11, A12 any](api *API, name string) func(A0, A1, A2, A3, A4, A5, A6, A7, A8, A9, A10, A11, A12) error {
	f := declareStatus[func(A0, A1, A2, A3, A4, A5, A6, A7, A8, A9, A10, A11, A12)](api, name)
	return func(a0 A0, a1 A1, a2 A2, a3 A3, a4 A4, a5 A5, a6 A6, a7 A7, a8 A8, a9 A9, a10 A10, a11 A11, a12 A12) error {
		if !f.direct() {
			return f.callValues(a0, a1, a2, a3, a4, a5, a6, a7, a8, a9, a10, a11, a12)
		}
		err := f.callWords(word(a0), word(a1), word(a2), word(a3), word(a4), word(a5), word(a6), word(a7), word(a8), word(a9), word(a10), word(a11), word(a12))
		runtime.KeepAlive(a0)
		runtime.KeepAlive(a1)
		runtime.KeepAlive(a2)
		runtime.KeepAlive(a3)
		runtime.KeepAlive(a4)
		runtime.KeepAlive(a5)
		runtime.KeepAlive(a6)
		runtime.KeepAlive(a7)
		runtime.KeepAlive(a8)
		runtime.KeepAlive(a9)
		runtime.KeepAlive(a10)
		runtime.KeepAlive(a11)
		runtime.KeepAlive(a12)
		return err
	}
}

// Func14 declares a C function of 14 parameters that returns a status.
func Func14[A0, A1, A2, A3, A4, A5, A6, A7, A8, A9, A10, A11, A12, A13 any](api *API, name string) func(A0, A1, A2, A3, A4, A5, A6, A7, A8, A9, A10, A11, A12, A13) error {
	f := declareStatus[func(A0, A1, A2, A3, A4, A5, A6, A7, A8, A9, A10, A11, A12, A13)](api, name)
	return func(a0 A0, a1 A1, a2 A2, a3 A3, a4 A4, a5 A5, a6 A6, a7 A7, a8 A8, a9 A9, a10 A10, a11 A11, a12 A12, a13 A13) error {
		if !f.direct() {
			return f.callValues(a0, a1, a2, a3, a4, a5, a6, a7, a8, a9, a10, a11, a12, a13)
		}
		err := f.callWords(word(a0), word(a1), word(a2), word(a3), word(a4), word(a5), word(a6), word(a7), word(a8), word(a9), word(a10), word(a11), word(a12), word(a13))
		runtime.KeepAlive(a0)
		runtime.KeepAlive(a1)
		runtime.KeepAlive(a2)
		runtime.KeepAlive(a3)
		runtime.KeepAlive(a4)
		runtime.KeepAlive(a5)
		runtime.KeepAlive(a6)
		runtime.KeepAlive(a7)
		runtime.KeepAlive(a8)
		runtime.KeepAlive(a9)
		runtime.KeepAlive(a10)
		runtime.KeepAlive(a11)
		runtime.KeepAlive(a12)
		runtime.KeepAlive(a13)
		return err
	}
}

// Func15 declares a C function of 15 parameters that returns a status.
func Func15[A0, A1, A2, A3, A4, A5, A6, A7, A8, A9, A10, A11, A12, A13, A14 any](api *API, name string) func(A0, A1, A2, A3, A4, A5, A6, A7, A8, A9, A10, A11, A12, A13, A14) error {
	f := declareStatus[func(A0, A1, A2, A3, A4, A5, A6, A7, A8, A9, A10, A11, A12, A13, A14)](api, name)
	return func(a0 A0, a1 A1, a2 A2, a3 A3, a4 A4, a5 A5, a6 A6, a7 A7, a8 A8, a9 A9, a10 A10, a11 A11, a12 A12, a13 A13, a14 A14) error {
		if !f.direct() {
			return f.callValues(a0, a1, a2, a3, a4, a5, a6, a7, a8, a9, a10, a11, a12, a13, a14)
		}
		err := f.callWords(word(a0), word(a1), word(a2), word(a3), word(a4), word(a5), word(a6), word(a7), word(a8), word(a9), word(a10), word(a11), word(a12), word(a13), word(a14))
		runtime.KeepAlive(a0)
		runtime.KeepAlive(a1)
		runtime.KeepAlive(a2)
		runtime.KeepAlive(a3)
		runtime.KeepAlive(a4)
		runtime.KeepAlive(a5)
		runtime.KeepAlive(a6)
		runtime.KeepAlive(a7)
		runtime.KeepAlive(a8)
		runtime.KeepAlive(a9)
		runtime.KeepAlive(a10)
		runtime.KeepAlive(a11)
		runtime.KeepAlive(a12)
		runtime.KeepAlive(a13)
		runtime.KeepAlive(a14)
		return err
	}
}

// Func16 declares a C function of 16 parameters that returns a status.
func Func16[A0, A1, A2, A3, A4, A5, A6, A7, A8, A9, A10, A11, A12, A13, A14, A15 any](api *API, name string) func(A0, A1, A2, A3, A4, A5, A6, A7, A8, A9, A10, A11, A12, A13, A14, A15) error {
	f := declareStatus[func(A0, A1, A2, A3, A4, A5, A6, A7, A8, A9, A10, A11, A12, A13, A14, A15)](api, name)
	return func(a0 A0, a1 A1, a2 A2, a3 A3, a4 A4, a5 A5, a6 A6, a7 A7, a8 A8, a9 A9, a10 A10, a11 A11, a12 A12, a13 A13, a14 A14, a15 A15) error {
		if !f.direct() {
			return f.callValues(a0, a1, a2, a3, a4, a5, a6, a7, a8, a9, a10, a11, a12, a13, a14, a15)
		}
		err := f.callWords(word(a0), word(a1), word(a2), word(a3), word(a4), word(a5), word(a6), word(a7), word(a8), word(a9), word(a10), word(a11), word(a12), word(a13), word(a14), word(a15))
		runtime.KeepAlive(a0)
		runtime.KeepAlive(a1)
		runtime.KeepAlive(a2)
		runtime.KeepAlive(a3)
		runtime.KeepAlive(a4)
		runtime.KeepAlive(a5)
		runtime.KeepAlive(a6)
		runtime.KeepAlive(a7)
		runtime.KeepAlive(a8)
		runtime.KeepAlive(a9)
		runtime.KeepAlive(a10)
		runtime.KeepAlive(a11)
		runtime.KeepAlive(a12)
		runtime.KeepAlive(a13)
		runtime.KeepAlive(a14)
		runtime.KeepAlive(a15)
		return err
	}
}

// Func17 declares a C function of 17 parameters that returns a status.
func Func17[A0, A1, A2, A3, A4, A5, A6, A7, A8, A9, A10, A11, A12, A13, A14, A15, A16 any](api *API, name string) func(A0, A1, A2, A3, A4, A5, A6, A7, A8, A9, A10, A11, A12, A13, A14, A15, A16) error {
	f := declareStatus[func(A0, A1, A2, A3, A4, A5, A6, A7, A8, A9, A10, A11, A12, A13, A14, A15, A16)](api, name)
	return func(a0 A0, a1 A1, a2 A2, a3 A3, a4 A4, a5 A5, a6 A6, a7 A7, a8 A8, a9 A9, a10 A10, a11 A11, a12 A12, a13 A13, a14 A14, a15 A15, a16 A16) error {
		if !f.direct() {
			return f.callValues(a0, a1, a2, a3, a4, a5, a6, a7, a8, a9, a10, a11, a12, a13, a14, a15, a16)
		}
		err := f.callWords(word(a0), word(a1), word(a2), word(a3), word(a4), word(a5), word(a6), word(a7), word(a8), word(a9), word(a10), word(a11), word(a12), word(a13), word(a14), word(a15), word(a16))
		runtime.KeepAlive(a0)
		runtime.KeepAlive(a1)
		runtime.KeepAlive(a2)
		runtime.KeepAlive(a3)
		runtime.KeepAlive(a4)
		runtime.KeepAlive(a5)
		runtime.KeepAlive(a6)
		runtime.KeepAlive(a7)
		runtime.KeepAlive(a8)
		runtime.KeepAlive(a9)
		runtime.KeepAlive(a10)
		runtime.KeepAlive(a11)
		runtime.KeepAlive(a12)
		runtime.KeepAlive(a13)
		runtime.KeepAlive(a14)
		runtime.KeepAlive(a15)
		runtime.KeepAlive(a16)
		return err
	}
}

// Func19 declares a C function of 19 parameters that returns a status.
func Func19[A0, A1, A2, A3, A4, A5, A6, A7, A8, A9, A10, A11, A12, A13, A14, A15, A16, A17, A18 any](api *API, name string) func(A0, A1, A2, A3, A4, A5, A6, A7, A8, A9, A10, A11, A12, A13, A14, A15, A16, A17, A18) error {
	f := declareStatus[func(A0, A1, A2, A3, A4, A5, A6, A7, A8, A9, A10, A11, A12, A13, A14, A15, A16, A17, A18)](api, name)
	return func(a0 A0, a1 A1, a2 A2, a3 A3, a4 A4, a5 A5, a6 A6, a7 A7, a8 A8, a9 A9, a10 A10, a11 A11, a12 A12, a13 A13, a14 A14, a15 A15, a16 A16, a17 A17, a18 A18) error {
		if !f.direct() {
			return f.callValues(a0, a1, a2, a3, a4, a5, a6, a7, a8, a9, a10, a11, a12, a13, a14, a15, a16, a17, a18)
		}
		err := f.callWords(word(a0), word(a1), word(a2), word(a3), word(a4), word(a5), word(a6), word(a7), word(a8), word(a9), word(a10), word(a11), word(a12), word(a13), word(a14), word(a15), word(a16), word(a17), word(a18))
		runtime.KeepAlive(a0)
		runtime.KeepAlive(a1)
		runtime.KeepAlive(a2)
		runtime.KeepAlive(a3)
		runtime.KeepAlive(a4)
		runtime.KeepAlive(a5)
		runtime.KeepAlive(a6)
		runtime.KeepAlive(a7)
		runtime.KeepAlive(a8)
		runtime.KeepAlive(a9)
		runtime.KeepAlive(a10)
		runtime.KeepAlive(a11)
		runtime.KeepAlive(a12)
		runtime.KeepAlive(a13)
		runtime.KeepAlive(a14)
		runtime.KeepAlive(a15)
		runtime.KeepAlive(a16)
		runtime.KeepAlive(a17)
		runtime.KeepAlive(a18)
		return err
	}
}

// Func23 declares a C function of 23 parameters that returns a status.
func Func23[A0, A1, A2, A3, A4, A5, A6, A7, A8, A9, A10, A11, A12, A13, A14, A15, A16, A17, A18, A19, A20, A21, A22 any](api *API, name string) func(A0, A1, A2, A3, A4, A5, A6, A7, A8, A9, A10, A11, A12, A13, A14, A15, A16, A17, A18, A19, A20, A21, A22) error {
	f := declareStatus[func(A0, A1, A2, A3, A4, A5, A6, A7, A8, A9, A10, A11, A12, A13, A14, A15, A16, A17, A18, A19, A20, A21, A22)](api, name)
	return func(a0 A0, a1 A1, a2 A2, a3 A3, a4 A4, a5 A5, a6 A6, a7 A7, a8 A8, a9 A9, a10 A10, a11 A11, a12 A12, a13 A13, a14 A14, a15 A15, a16 A16, a17 A17, a18 A18, a19 A19, a20 A20, a21 A21, a22 A22) error {
		if !f.direct() {
			return f.callValues(a0, a1, a2, a3, a4, a5, a6, a7, a8, a9, a10, a11, a12, a13, a14, a15, a16, a17, a18, a19, a20, a21, a22)
		}
		err := f.callWords(word(a0), word(a1), word(a2), word(a3), word(a4), word(a5), word(a6), word(a7), word(a8), word(a9), word(a10), word(a11), word(a12), word(a13), word(a14), word(a15), word(a16), word(a17), word(a18), word(a19), word(a20), word(a21), word(a22))
		runtime.KeepAlive(a0)
		runtime.KeepAlive(a1)
		runtime.KeepAlive(a2)
		runtime.KeepAlive(a3)
		runtime.KeepAlive(a4)
		runtime.KeepAlive(a5)
		runtime.KeepAlive(a6)
		runtime.KeepAlive(a7)
		runtime.KeepAlive(a8)
		runtime.KeepAlive(a9)
		runtime.KeepAlive(a10)
		runtime.KeepAlive(a11)
		runtime.KeepAlive(a12)
		runtime.KeepAlive(a13)
		runtime.KeepAlive(a14)
		runtime.KeepAlive(a15)
		runtime.KeepAlive(a16)
		runtime.KeepAlive(a17)
		runtime.KeepAlive(a18)
		runtime.KeepAlive(a19)
		runtime.KeepAlive(a20)
		runtime.KeepAlive(a21)
		runtime.KeepAlive(a22)
		return err
	}
}

// Func24 declares a C function of 24 parameters that returns a status.
func Func24[A0, A1, A2, A3, A4, A5, A6, A7, A8, A9, A10, A11, A12, A13, A14, A15, A16, A17, A18, A19, A20, A21, A22, A23 any](api *API, name string) func(A0, A1, A2, A3, A4, A5, A6, A7, A8, A9, A10, A11, A12, A13, A14, A15, A16, A17, A18, A19, A20, A21, A22, A23) error {
	f := declareStatus[func(A0, A1, A2, A3, A4, A5, A6, A7, A8, A9, A10, A11, A12, A13, A14, A15, A16, A17, A18, A19, A20, A21, A22, A23)](api, name)
	return func(a0 A0, a1 A1, a2 A2, a3 A3, a4 A4, a5 A5, a6 A6, a7 A7, a8 A8, a9 A9, a10 A10, a11 A11, a12 A12, a13 A13, a14 A14, a15 A15, a16 A16, a17 A17, a18 A18, a19 A19, a20 A20, a21 A21, a22 A22, a23 A23) error {
		if !f.direct() {
			return f.callValues(a0, a1, a2, a3, a4, a5, a6, a7, a8, a9, a10, a11, a12, a13, a14, a15, a16, a17, a18, a19, a20, a21, a22, a23)
		}
		err := f.callWords(word(a0), word(a1), word(a2), word(a3), word(a4), word(a5), word(a6), word(a7), word(a8), word(a9), word(a10), word(a11), word(a12), word(a13), word(a14), word(a15), word(a16), word(a17), word(a18), word(a19), word(a20), word(a21), word(a22), word(a23))
		runtime.KeepAlive(a0)
		runtime.KeepAlive(a1)
		runtime.KeepAlive(a2)
		runtime.KeepAlive(a3)
		runtime.KeepAlive(a4)
		runtime.KeepAlive(a5)
		runtime.KeepAlive(a6)
		runtime.KeepAlive(a7)
		runtime.KeepAlive(a8)
		runtime.KeepAlive(a9)
		runtime.KeepAlive(a10)
		runtime.KeepAlive(a11)
		runtime.KeepAlive(a12)
		runtime.KeepAlive(a13)
		runtime.KeepAlive(a14)
		runtime.KeepAlive(a15)
		runtime.KeepAlive(a16)
		runtime.KeepAlive(a17)
		runtime.KeepAlive(a18)
		runtime.KeepAlive(a19)
		runtime.KeepAlive(a20)
		runtime.KeepAlive(a21)
		runtime.KeepAlive(a22)
		runtime.KeepAlive(a23)
		return err
	}
}

// Func29 declares a C function of 29 parameters that returns a status.
func Func29[A0, A1, A2, A3, A4, A5, A6, A7, A8, A9, A10, A11, A12, A13, A14, A15, A16, A17, A18, A19, A20, A21, A22, A23, A24, A25, A26, A27, A28 any](api *API, name string) func(A0, A1, A2, A3, A4, A5, A6, A7, A8, A9, A10, A11, A12, A13, A14, A15, A16, A17, A18, A19, A20, A21, A22, A23, A24, A25, A26, A27, A28) error {
	f := declareStatus[func(A0, A1, A2, A3, A4, A5, A6, A7, A8, A9, A10, A11, A12, A13, A14, A15, A16, A17, A18, A19, A20, A21, A22, A23, A24, A25, A26, A27, A28)](api, name)
	return func(a0 A0, a1 A1, a2 A2, a3 A3, a4 A4, a5 A5, a6 A6, a7 A7, a8 A8, a9 A9, a10 A10, a11 A11, a12 A12, a13 A13, a14 A14, a15 A15, a16 A16, a17 A17, a18 A18, a19 A19, a20 A20, a21 A21, a22 A22, a23 A23, a24 A24, a25 A25, a26 A26, a27 A27, a28 A28) error {
		if !f.direct() {
			return f.callValues(a0, a1, a2, a3, a4, a5, a6, a7, a8, a9, a10, a11, a12, a13, a14, a15, a16, a17, a18, a19, a20, a21, a22, a23, a24, a25, a26, a27, a28)
		}
		err := f.callWords(word(a0), word(a1), word(a2), word(a3), word(a4), word(a5), word(a6), word(a7), word(a8), word(a9), word(a10), word(a11), word(a12), word(a13), word(a14), word(a15), word(a16), word(a17), word(a18), word(a19), word(a20), word(a21), word(a22), word(a23), word(a24), word(a25), word(a26), word(a27), word(a28))
		runtime.KeepAlive(a0)
		runtime.KeepAlive(a1)
		runtime.KeepAlive(a2)
		runtime.KeepAlive(a3)
		runtime.KeepAlive(a4)
		runtime.KeepAlive(a5)
		runtime.KeepAlive(a6)
		runtime.KeepAlive(a7)
		runtime.KeepAlive(a8)
		runtime.KeepAlive(a9)
		runtime.KeepAlive(a10)
		runtime.KeepAlive(a11)
		runtime.KeepAlive(a12)
		runtime.KeepAlive(a13)
		runtime.KeepAlive(a14)
		runtime.KeepAlive(a15)
		runtime.KeepAlive(a16)
		runtime.KeepAlive(a17)
		runtime.KeepAlive(a18)
		runtime.KeepAlive(a19)
		runtime.KeepAlive(a20)
		runtime.KeepAlive(a21)
		runtime.KeepAlive(a22)
		runtime.KeepAlive(a23)
		runtime.KeepAlive(a24)
		runtime.KeepAlive(a25)
		runtime.KeepAlive(a26)
		runtime.KeepAlive(a27)
		runtime.KeepAlive(a28)
		return err
	}
}
