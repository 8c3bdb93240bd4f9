// Package env reads the environment variables that configure streamexec.
// Values are trimmed, an empty value means unset, and a malformed one is an error that names the variable.
package env

import (
	"os"
	"strconv"
	"strings"

	"github.com/streamexec/streamexec/internal/base/errs"
)

// String returns the trimmed value of a variable.
func String(name string) string {
	return strings.TrimSpace(os.Getenv(name))
}

// Bool reads 1, true, 0 or false, in any letter case.
func Bool(name string, unset bool) (bool, error) {
	switch value := String(name); strings.ToLower(value) {
	case "":
		return unset, nil
	case "1", "true":
		return true, nil
	case "0", "false":
		return false, nil
	default:
		return false, errs.Invalid("%s is %q: want 1, true, 0 or false", name, value)
	}
}

// Int reads a whole number from least to most.
func Int(name string, unset, least, most int) (int, error) {
	value := String(name)
	if value == "" {
		return unset, nil
	}
	n, err := strconv.Atoi(value)
	if err != nil || n < least || n > most {
		return 0, errs.Invalid("%s is %q: want a whole number from %d to %d", name, value, least, most)
	}
	return n, nil
}

// Switch resolves a setting that is on when positive, off when negative, and otherwise follows a variable.
func Switch[S ~int8](setting S, name string, unset bool) (bool, error) {
	if setting != 0 {
		return setting > 0, nil
	}
	return Bool(name, unset)
}

// Adversarial reports whether devices should do the worst that their contract allows, so that faults of order show.
func Adversarial() (bool, error) { return Bool("STREAMEXEC_ADVERSARIAL", false) }
