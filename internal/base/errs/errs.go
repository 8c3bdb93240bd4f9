// Package errs makes errors that match a general condition without repeating its text in their message.
package errs

import (
	"errors"
	"fmt"
)

// Package executor exports these.
var (
	ErrInvalid   = errors.New("invalid argument")
	ErrCapturing = errors.New("not allowed while capturing")
)

type marked struct{ cause, kind error }

func (m marked) Error() string   { return m.cause.Error() }
func (m marked) Unwrap() []error { return []error{m.cause, m.kind} }

// Of formats an error that matches kind.
func Of(kind error, format string, args ...any) error {
	return marked{fmt.Errorf(format, args...), kind}
}

// Invalid formats an error that matches ErrInvalid.
func Invalid(format string, args ...any) error { return Of(ErrInvalid, format, args...) }

// Unsupported formats an error that matches errors.ErrUnsupported.
func Unsupported(format string, args ...any) error { return Of(errors.ErrUnsupported, format, args...) }

// In prefixes an error with where it happened. It returns nil for nil.
func In(where string, err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("%s: %w", where, err)
}
