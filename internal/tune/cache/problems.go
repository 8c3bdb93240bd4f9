package cache

import (
	"encoding/json"
	"strings"

	"github.com/streamexec/streamexec/executor/driver"
	"github.com/streamexec/streamexec/internal/base/errs"
	"github.com/streamexec/streamexec/internal/tune/canon"
	"github.com/streamexec/streamexec/tuning/store"
)

// Device is MIGraphX's device key.
type Device struct {
	Name         string `json:"device_name"`
	Architecture string `json:"gfx_name"`
	ComputeUnits int    `json:"cu_count"`
	WarpSize     int    `json:"wavefront_size"`
}

// DeviceOf returns a device's key. Target features are left out, since one card can run with or without them.
func DeviceOf(desc driver.Description) Device {
	return Device{desc.Name, BaseArchitecture(desc.Architecture), desc.ComputeUnits, desc.WarpSize}
}

// BaseArchitecture drops target features, as from "gfx90a:xnack-".
func BaseArchitecture(arch string) string {
	base, _, _ := strings.Cut(arch, ":")
	return base
}

// Key is an entry's key, as we write it.
type Key struct {
	Name    string  `json:"name"`
	Problem Problem `json:"problem"`
}

// Problem is all that decides a choice, besides the device.
type Problem struct {
	Version  int    `json:"version"`
	Platform string `json:"platform"`
	// Libraries has the version of each vendor library that offered a candidate.
	Libraries map[string]string `json:"libraries,omitempty"`
	// WorkspaceLimit is nil at its default.
	WorkspaceLimit *int            `json:"workspace_limit,omitempty"`
	Config         json.RawMessage `json:"config"`
}

// KeyVersion changes when old keys would mean something else.
const KeyVersion = 1

// Solution is an entry's solution, as we write it.
type Solution struct {
	Candidate string `json:"candidate"`
	// Kernels lists what the candidate loads from a kernel database.
	Kernels []KernelKey `json:"kernels,omitempty"`
	// Plans holds what a vendor's library compiled, in its own form.
	Plans map[string][]byte `json:"plans,omitempty"`
}

// Canonical returns the canonical JSON of a Device, a Key or a Solution.
func Canonical(v any) string {
	data, _ := json.Marshal(v)  // These types hold nothing that JSON cannot.
	text, _ := canon.Text(data) // And so this is JSON.
	return text
}

// FindSolution offers use each stored solution to a problem, until it accepts one. With shippedOnly, it asks only the
// read-only stores. A miss in a strict cache is an error.
func (s *Set) FindSolution(device Device, key Key, shippedOnly bool, use func(Solution) bool) (hit bool, err error) {
	deviceText, keyText := Canonical(device), Canonical(key)
	hit, err = find(&s.problems, shippedOnly,
		func(p problemStore) (string, bool, error) { return p.Get(deviceText, keyText) },
		func(text string) bool {
			var solution Solution
			return json.Unmarshal([]byte(text), &solution) == nil && solution.Candidate != "" && use(solution)
		})
	switch {
	case hit:
		s.problemHits.Add(1)
	case err == nil:
		if s.problemMisses.Add(1); s.strict {
			return false, errs.Of(ErrMiss, "the strict cache has no solution that runs for %s on %s", keyText, deviceText)
		}
	}
	return hit, err
}

// SaveSolution keeps a solution. A failure to is only warned of.
func (s *Set) SaveSolution(device Device, key Key, solution Solution) {
	entry := store.Entry{Device: Canonical(device), Key: Canonical(key), Solution: Canonical(solution)}
	s.problems.save(func(p problemStore) error { return p.Put(entry) })
}
