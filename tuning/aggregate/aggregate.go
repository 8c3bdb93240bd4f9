// Package aggregate merges, checks and converts problem caches, as the command streamexec cache does.
package aggregate

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/streamexec/streamexec/internal/base/errs"
	"github.com/streamexec/streamexec/internal/tune/canon"
	"github.com/streamexec/streamexec/tuning/store"
)

// ErrConflict is a merge that met a conflict under [FailOnConflict].
var ErrConflict = errors.New("conflicting solutions")

// Policy says what to do when one problem has two different solutions.
type Policy int

// The policies.
const (
	FailOnConflict Policy = iota
	FirstWins
	LastWins
)

// Options steers a merge.
type Options struct {
	Policy Policy
	// Entries from legacy files have no device. DropLegacy leaves them out, and LegacyDevice, a device key in JSON,
	// assigns them to that device. With neither they are kept as they are.
	DropLegacy   bool
	LegacyDevice string
}

// Report says what was found.
type Report struct {
	// Read counts the entries of all inputs. Each is dropped, a duplicate, the later side of a conflict, or kept.
	Read    int `json:"read"`
	Dropped int `json:"dropped"`
	// Duplicates have the same solution as an earlier entry, or one of the two has none.
	Duplicates int        `json:"duplicates"`
	Conflicts  []Conflict `json:"conflicts"`
	Kept       int        `json:"kept"`
	// Unfinished counts the kept entries whose solution is null.
	Unfinished int `json:"unfinished"`
	// Devices counts the kept entries by device.
	Devices []DeviceCount `json:"devices"`
}

// DeviceCount is the number of entries for a device key.
type DeviceCount struct {
	Device  JSON `json:"device"`
	Entries int  `json:"entries"`
}

// Conflict is one problem with two solutions.
type Conflict struct {
	Device JSON `json:"device"`
	Key    JSON `json:"key"`
	First  Side `json:"first"`
	Second Side `json:"second"`
}

// Side is a solution, and the path that it came from.
type Side struct {
	Source   string `json:"source"`
	Solution JSON   `json:"solution"`
}

// JSON is text that is marshalled as the value that it spells.
type JSON string

// MarshalJSON returns the text.
func (j JSON) MarshalJSON() ([]byte, error) { return []byte(j), nil }

// Read returns every entry of a cache, as it is stored.
func Read(ctx context.Context, f store.File) ([]store.Entry, error) {
	if err := ctx.Err(); err != nil {
		return nil, err
	}
	// A back end cannot be interrupted, but one that only reads can be left to finish by itself.
	var entries []store.Entry
	done := make(chan error, 1)
	go func() {
		var err error
		entries, err = read(f)
		done <- err
	}()
	select {
	case err := <-done:
		return entries, err
	case <-ctx.Done():
		return nil, ctx.Err()
	}
}

func read(f store.File) (entries []store.Entry, err error) {
	problems, err := store.OpenProblems(f, false)
	if err != nil {
		return nil, err
	}
	for e, err := range problems.All() {
		if err != nil {
			return nil, errs.In(f.Path, errors.Join(err, problems.Close()))
		}
		entries = append(entries, e)
	}
	return entries, errs.In(f.Path, problems.Close())
}

// Merge makes output hold the entries of all inputs, and nothing else. It may be one of them.
// A file that is there must be empty or a problem cache.
// If Merge fails or ctx ends, output is as it was; with [ErrConflict], the report is still complete.
func Merge(ctx context.Context, output store.File, inputs []store.File, opts Options) (Report, error) {
	file, err := prepare(output)
	if err != nil {
		return Report{}, err
	}
	entries, report, err := combine(ctx, inputs, opts)
	switch {
	case err != nil:
		return report, err
	case opts.Policy == FailOnConflict && len(report.Conflicts) > 0:
		return report, fmt.Errorf("%w for %d problems, so nothing was written", ErrConflict, len(report.Conflicts))
	}
	return report, write(ctx, file, output.Backend, entries)
}

// Convert copies a cache to another back end. It fails on a conflict within the input, as that would lose a solution.
func Convert(ctx context.Context, output, input store.File) (Report, error) {
	return Merge(ctx, output, []store.File{input}, Options{})
}

// Validate reads a cache. The error reports damage, and the report any conflicts and unfinished entries.
func Validate(ctx context.Context, f store.File) (Report, error) {
	_, report, err := combine(ctx, []store.File{f}, Options{})
	return report, err
}

func (o Options) legacyDevice() (string, error) {
	switch {
	case o.Policy < FailOnConflict || o.Policy > LastWins:
		return "", errs.Invalid("%d is not a conflict policy", o.Policy)
	case o.DropLegacy && o.LegacyDevice != "":
		return "", errs.Invalid("legacy entries cannot be both dropped and given a device")
	}
	e, err := store.NewEntry([]byte(cmp.Or(o.LegacyDevice, store.NoDevice)), []byte(`{"name":"","problem":0}`), []byte("null"))
	if err != nil {
		return "", errs.Invalid("the legacy device must be a key like %s: %v", store.NoDevice, err)
	}
	return e.Device, nil
}

func combine(ctx context.Context, inputs []store.File, opts Options) ([]store.Entry, Report, error) {
	m := merger{policy: opts.Policy, index: map[[2]string]int{}, report: Report{Conflicts: []Conflict{}, Devices: []DeviceCount{}}}
	legacy, err := opts.legacyDevice()
	if err != nil {
		return nil, m.report, err
	}
	for _, input := range inputs {
		entries, err := Read(ctx, input)
		if err != nil {
			return nil, m.report, err
		}
		m.report.Read += len(entries)
		for _, e := range entries {
			if e.Device == store.NoDevice {
				if opts.DropLegacy {
					m.report.Dropped++
					continue
				}
				e.Device = legacy
			}
			m.add(e, input.Path)
		}
	}
	m.count()
	return m.entries, m.report, nil
}

type merger struct {
	policy  Policy
	entries []store.Entry
	sources []string
	index   map[[2]string]int
	report  Report
}

func (m *merger) add(e store.Entry, source string) {
	key := [2]string{e.Device, e.Key}
	i, seen := m.index[key]
	if !seen {
		m.index[key], m.entries, m.sources = len(m.entries), append(m.entries, e), append(m.sources, source)
		return
	}
	held := m.entries[i]
	replace := !held.Finished()
	if held.Finished() && e.Finished() && !sameValue(held.Solution, e.Solution) {
		m.report.Conflicts = append(m.report.Conflicts, Conflict{
			Device: JSON(e.Device), Key: JSON(e.Key), First: Side{m.sources[i], JSON(held.Solution)}, Second: Side{source, JSON(e.Solution)},
		})
		replace = m.policy == LastWins
	} else {
		m.report.Duplicates++
	}
	if replace {
		m.entries[i], m.sources[i] = e, source
	}
}

func sameValue(a, b string) bool {
	if a == b {
		return true
	}
	x, errX := canon.Text([]byte(a))
	y, errY := canon.Text([]byte(b))
	return errX == nil && errY == nil && x == y
}

func (m *merger) count() {
	devices := map[string]int{}
	for _, e := range m.entries {
		devices[e.Device]++
		if !e.Finished() {
			m.report.Unfinished++
		}
	}
	m.report.Kept = len(m.entries)
	for _, device := range slices.Sorted(maps.Keys(devices)) {
		m.report.Devices = append(m.report.Devices, DeviceCount{JSON(device), devices[device]})
	}
}
