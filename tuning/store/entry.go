package store

import (
	"bytes"
	"encoding/json"

	"github.com/streamexec/streamexec/internal/base/errs"
	"github.com/streamexec/streamexec/internal/tune/canon"
)

// NoDevice is the Device of an entry from a legacy file, which names none. No real device matches it.
const NoDevice = `{"cu_count":0,"device_name":"","gfx_name":"","wavefront_size":0}`

// Entry is one problem's solution on one device. Each field is JSON.
type Entry struct {
	// Device is an object with device_name, gfx_name, cu_count and wavefront_size. Key is one with name and problem.
	// Both are canonical: equal values are equal text.
	Device, Key string
	// Solution is null for tuning that never finished.
	Solution string
}

// NewEntry checks three JSON values and makes the first two canonical. The solution only loses its spaces.
func NewEntry(device, key, solution []byte) (e Entry, err error) {
	if e.Device, err = canonicalDevice(device); err != nil {
		return e, err
	}
	return e.with(key, solution)
}

// member is a name that an object must have. A device's types are checked, since with others it would match no card.
type member struct {
	name, kind string
	fits       func(any) bool
}

func is[T any](value any) bool {
	_, ok := value.(T)
	return ok
}

var (
	deviceMembers = []member{
		{"device_name", "text", is[string]}, {"gfx_name", "text", is[string]},
		{"cu_count", "a number", is[json.Number]}, {"wavefront_size", "a number", is[json.Number]},
	}
	keyMembers = []member{{name: "name"}, {name: "problem"}}
)

func canonicalDevice(device []byte) (string, error) {
	return canonicalObject("device", device, deviceMembers)
}

func (e Entry) with(key, solution []byte) (_ Entry, err error) {
	if e.Key, err = canonicalObject("key", key, keyMembers); err != nil {
		return e, err
	}
	var compact bytes.Buffer
	if err := json.Compact(&compact, solution); err != nil {
		return e, errs.Of(ErrDamaged, "a solution is not JSON: %w", err)
	}
	e.Solution = compact.String()
	return e, nil
}

func canonicalObject(what string, data []byte, members []member) (string, error) {
	value, err := canon.Decode(data)
	if err != nil {
		return "", errs.Of(ErrDamaged, "a %s is not JSON: %w", what, err)
	}
	object, _ := value.(map[string]any)
	for _, m := range members {
		switch v, ok := object[m.name]; {
		case !ok:
			return "", errs.Of(ErrDamaged, "the %s %.80s has no %q", what, canon.Encode(value), m.name)
		case m.fits != nil && !m.fits(v):
			return "", errs.Of(ErrDamaged, "a %s has %.40s for %q: want %s", what, canon.Encode(v), m.name, m.kind)
		}
	}
	return canon.Encode(value), nil
}

// Finished reports whether the entry has a solution.
func (e Entry) Finished() bool { return e.Solution != "null" }
