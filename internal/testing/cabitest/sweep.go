package cabitest

import (
	"errors"
	"maps"
	"runtime"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/streamexec/streamexec/executor/driver"
	"github.com/streamexec/streamexec/internal/native/cabi"
)

// Sweep fails the vendor calls of a scenario in turn. Calls are told apart by their stacks, so of those that a loop
// makes only the first is failed.
type Sweep struct {
	// Status gives the status with which a function fails, or 0 to leave it alone.
	Status cabi.Interceptor
	// Live counts what the libraries have made and not yet released. It must make no call through package cabi.
	Live func() int
	// Select is the function that makes a device current. Its failure stands for that of the calls that it precedes.
	Select string
}

// Run calls scenario once for each of its calls, and fails that one. The scenario must check its results, release all
// that it made, and return every error that it met. That must then be nil, or wrap the failed call's
// driver.VendorError. No goroutine may be left, and no handle but those that the failed call was to release.
//
// Run returns the sorted names of the functions whose failure gave no error at least once.
func (s Sweep) Run(t testing.TB, scenario func() error) (absorbed []string) {
	t.Helper()
	quiet := map[string]bool{}
	s.each(t, scenario, false, func(at site, releases, leaked int, err error) {
		if leaked > releases {
			t.Errorf("%d handles leaked, with the error %v, after the failure of %v", leaked-releases, err, at)
		}
		switch vendor, typed := errors.AsType[*driver.VendorError](err); {
		case err == nil:
			quiet[at.function] = true
		case !typed || vendor.Function != at.function || vendor.Error() == err.Error():
			t.Errorf("the error %q does not wrap the failure of %v", err, at)
		}
	})
	return slices.Sorted(maps.Keys(quiet))
}

// RunLost is Run for a device that faults: every later call fails too, and the error must match driver.ErrDeviceLost.
func (s Sweep) RunLost(t testing.TB, scenario func() error) {
	t.Helper()
	s.each(t, scenario, true, func(at site, _, _ int, err error) {
		if !errors.Is(err, driver.ErrDeviceLost) {
			t.Errorf("the error is %v, with the device lost from %v", err, at)
		}
	})
}

func (s Sweep) each(t testing.TB, scenario func() error, lasting bool, judge func(at site, releases, leaked int, err error)) {
	t.Helper()
	// With one processor the tuner builds its candidates one by one, so that each run makes its calls in one order.
	defer runtime.GOMAXPROCS(runtime.GOMAXPROCS(1))
	require.NoError(t, scenario(), "with no failure") // This run also makes the calls that a process makes only once.
	sites, releases := s.survey(t, scenario)
	for _, at := range sites {
		live, goroutines, reached := s.Live(), runtime.NumGoroutine(), false
		err := intercepting(scenario, func(function string) int {
			if reached && lasting || !reached && function == at.function && here(function) == at {
				reached = true
				return s.Status(function)
			}
			return 0
		})
		if reached { // Which calls the tuner makes can depend on the times that it measures.
			judge(at, releases[at], s.Live()-live, err)
		}
		require.True(t, settles(goroutines), "a goroutine leaked after the failure of %v", at)
	}
}

// survey returns the calls to fail, and how many handles each of them releases.
func (s Sweep) survey(t testing.TB, scenario func() error) (sites []site, releases map[site]int) {
	t.Helper()
	var calls []site
	var live []int // before each call, and after the last
	before := s.Live()
	require.NoError(t, intercepting(scenario, func(function string) int {
		calls, live = append(calls, here(function)), append(live, s.Live())
		return 0
	}), "with no failure")
	live = append(live, s.Live())
	require.Equal(t, before, s.Live(), "handles leaked with no failure")

	releases = map[site]int{}
	for i, at := range calls {
		if _, seen := releases[at]; !seen && s.Status(at.function) != 0 {
			sites = append(sites, at)
		}
		end := i + 1
		for at.function == s.Select && end < len(calls) && calls[end].function != s.Select {
			end++
		}
		releases[at] = max(releases[at], live[i]-live[end])
	}
	require.NotEmpty(t, sites, "the scenario makes no call that can fail")
	return sites, releases
}

// intercepting runs scenario, and gives fn its calls one at a time.
func intercepting(scenario func() error, fn cabi.Interceptor) error {
	var mu sync.Mutex
	defer cabi.Intercept(func(function string) int {
		mu.Lock()
		defer mu.Unlock()
		return fn(function)
	})()
	return scenario()
}

// settles waits for the goroutines that are on their way out.
func settles(goroutines int) bool {
	for deadline := time.Now().Add(10 * time.Second); runtime.NumGoroutine() > goroutines; time.Sleep(time.Millisecond) {
		if time.Now().After(deadline) {
			return false
		}
	}
	return true
}

// site is a vendor call, and the stack that leads to it from the scenario.
type site struct {
	function string
	stack    [64]uintptr
}

func here(function string) site {
	const skipped = 4 // Callers, here, and the two interceptors
	at := site{function: function}
	for i, pc := range at.stack[:runtime.Callers(skipped, at.stack[:])] {
		if strings.HasSuffix(runtime.FuncForPC(pc-1).Name(), "cabitest.intercepting") {
			clear(at.stack[i:])
			break
		}
	}
	return at
}

func (at site) String() string {
	text, frames := at.function, runtime.CallersFrames(at.stack[:])
	for frame, _ := frames.Next(); frame.PC != 0; frame, _ = frames.Next() {
		text += "\n\t" + frame.Function[strings.LastIndexByte(frame.Function, '/')+1:]
	}
	return text
}
