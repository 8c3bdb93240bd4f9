// Package trace writes the timeline that STREAMEXEC_TRACE asks for, in Chrome's JSON trace format.
package trace

import (
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/streamexec/streamexec/internal/base/env"
	"github.com/streamexec/streamexec/internal/base/errs"
	"github.com/streamexec/streamexec/internal/base/logs"
	"github.com/streamexec/streamexec/internal/base/staging"
)

const (
	variable = "STREAMEXEC_TRACE"
	// closing follows the last event. Each write replaces it and ends with it, so the file is always whole.
	closing = "\n]\n"
)

var (
	current     atomic.Pointer[file]
	configuring sync.Mutex
)

// Configure follows the variable. It begins a new file only if the value has changed.
func Configure() error {
	configuring.Lock()
	defer configuring.Unlock()
	path := strings.ReplaceAll(env.String(variable), "%p", strconv.Itoa(os.Getpid()))
	old := current.Load()
	if old != nil && old.path == path {
		return nil
	}
	var next *file
	if path != "" {
		var err error
		if next, err = create(path); err != nil {
			return errs.Invalid("%s: cannot write the timeline: %v", variable, err)
		}
	}
	if current.Store(next); old != nil {
		return old.close()
	}
	return nil
}

// Enabled reports whether a timeline is being written.
func Enabled() bool { return current.Load() != nil }

type file struct {
	path   string
	origin time.Time

	mu     sync.Mutex
	out    *os.File // nil once closed
	length int64    // without closing
	tracks int
	// idle holds the tracks for the host's work that no span is using, by kind.
	idle map[string][]*Track
}

type event struct {
	Name     string            `json:"name"`
	Phase    string            `json:"ph"`
	Process  int               `json:"pid"`
	Track    int               `json:"tid"`
	Start    float64           `json:"ts"`
	Duration float64           `json:"dur"`
	Args     map[string]string `json:"args,omitempty"`
}

// kind is known by the event that create writes first.
var kind = staging.Kind{Name: "an earlier timeline", Recognise: staging.BeginsWith("[\n" + `{"name":"process_name","ph":"M"`)}

func create(path string) (*file, error) {
	if err := kind.Check(path); err != nil {
		return nil, err
	}
	out, err := os.Create(path)
	if err != nil {
		return nil, err
	}
	f := &file{path: path, origin: time.Now(), out: out, idle: map[string][]*Track{}}
	if err := f.append(event{Name: "process_name", Phase: "M", Args: map[string]string{"name": "streamexec"}}); err != nil {
		return nil, errors.Join(err, out.Close())
	}
	return f, nil
}

func (f *file) append(events ...event) error {
	var text []byte
	for _, e := range events {
		e.Process = os.Getpid()
		encoded, err := json.Marshal(e)
		if err != nil {
			return err
		}
		text = append(append(text, ",\n"...), encoded...)
	}
	if f.length == 0 {
		text[0] = '['
	}
	if _, err := f.out.WriteAt(append(text, closing...), f.length); err != nil {
		return err
	}
	f.length += int64(len(text))
	return nil
}

// write gives up the timeline at the first failure, such as a full disk, and keeps what it held.
func (f *file) write(events ...event) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.out == nil || len(events) == 0 {
		return
	}
	if err := f.append(events...); err != nil {
		_, mend := f.out.WriteAt([]byte(closing), f.length)
		err = errors.Join(err, mend, f.out.Truncate(f.length+int64(len(closing))), f.out.Close())
		f.out = nil
		logs.Log(logs.Warning, "the timeline ends here", "file", f.path, "reason", err)
	}
}

func (f *file) close() (err error) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.out != nil {
		err, f.out = f.out.Close(), nil
	}
	return err
}

// Track is a row of the timeline. Its spans do not overlap.
type Track struct {
	file   *file
	number int
}

// Span is a named stretch of time.
type Span struct {
	Name       string
	Start, End time.Time
	Args       map[string]string
}

// NewTrack adds a row. It returns nil if there is no timeline.
func NewTrack(name string) *Track {
	if f := current.Load(); f != nil {
		return f.newTrack(name)
	}
	return nil
}

func (f *file) newTrack(name string) *Track {
	f.mu.Lock()
	f.tracks++
	t := &Track{f, f.tracks}
	f.mu.Unlock()
	f.write(event{Name: "thread_name", Phase: "M", Track: t.number, Args: map[string]string{"name": name}})
	return t
}

// Add writes spans.
func (t *Track) Add(spans ...Span) {
	micros := func(d time.Duration) float64 { return float64(d) / 1e3 }
	events := make([]event, len(spans))
	for i, s := range spans {
		events[i] = event{
			Name: s.Name, Phase: "X", Track: t.number, Args: s.Args,
			Start: micros(s.Start.Sub(t.file.origin)), Duration: micros(s.End.Sub(s.Start)),
		}
	}
	t.file.write(events...)
}

// Begin starts a span of the host's own work, on a track of the given kind that is free. The result ends it, and
// takes details as names and values in turn.
func Begin(kind, name string) (end func(details ...any)) {
	f := current.Load()
	if f == nil {
		return func(...any) {}
	}
	t, start := f.borrow(kind), time.Now()
	return func(details ...any) {
		s := Span{Name: name, Start: start, End: time.Now(), Args: map[string]string{}}
		for pair := range slices.Chunk(details, 2) {
			s.Args[fmt.Sprint(pair[0])] = fmt.Sprint(pair[1:]...)
		}
		t.Add(s)
		f.mu.Lock()
		defer f.mu.Unlock()
		f.idle[kind] = append(f.idle[kind], t)
	}
}

func (f *file) borrow(kind string) *Track {
	f.mu.Lock()
	idle := f.idle[kind]
	if last := len(idle) - 1; last >= 0 {
		defer f.mu.Unlock()
		f.idle[kind] = idle[:last]
		return idle[last]
	}
	f.mu.Unlock()
	return f.newTrack(kind)
}
