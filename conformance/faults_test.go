package conformance

import (
	"context"
	"errors"
	"fmt"
	"math"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/streamexec/streamexec/blas/blasdriver"
	"github.com/streamexec/streamexec/conformance/internal/reference"
	"github.com/streamexec/streamexec/executor"
	"github.com/streamexec/streamexec/executor/driver"
	"github.com/streamexec/streamexec/internal/base/errs"
	"github.com/streamexec/streamexec/internal/base/hostmem"
)

// fault is one way for a platform to be wrong.
type fault struct {
	name, in string
	// want is in the reason for the failure, or is empty if the case should pass.
	want string

	build       error                               // is returned instead of an operation
	accumulate  func(sum, a, b float32) float32     // replaces sum + a*b
	store       func(i int, old, v float32) float32 // replaces v
	meddle      func(call *driver.Call, c int)      // runs last; C has c elements
	ignoresWait bool
}

func float32At(p driver.Ptr, i int) *float32 { return &hostmem.Slice[float32](p+driver.Ptr(4*i), 1)[0] }

func tf32(v float32) float32 {
	return math.Float32frombits((math.Float32bits(v) + 1<<12) &^ (1<<13 - 1))
}

func at(index int, change func(old, v float32) float32) func(int, float32, float32) float32 {
	return func(i int, old, v float32) float32 {
		if i == index {
			return change(old, v)
		}
		return v
	}
}

const odd = "blas/gemm/f32/odd"

var faults = []fault{
	{name: "none", in: odd},
	{name: "none with a long sum", in: "blas/gemm/f32/long-sum"},
	{name: "none with NaN", in: "blas/gemm/f32/nan"},
	{
		name: "wrong value", in: odd, want: `candidate suspect: C\[1 2\] of f32\[13 7\]: got \S+, want \S+ ± \S+ \(1 of 91`,
		store: at(9, func(_, v float32) float32 { return v + 0.001 }),
	},
	{
		name: "wrong value in a replay", in: "blas/gemm/f32/aligned/captured", want: `C\[0 9\]`,
		store: at(9, func(_, v float32) float32 { return v + 1 }),
	},
	{
		name: "unwritten element", in: odd, want: `C\[12 6\] .* never written`,
		store: at(90, func(old, _ float32) float32 { return old }),
	},
	{
		name: "unwritten NaN", in: "blas/gemm/f32/nan", want: `C\[0 0\] .* never written`,
		store: at(0, func(old, _ float32) float32 { return old }),
	},
	{
		name: "dropped NaN", in: "blas/gemm/f32/nan", want: `C\[0 3\] .* got 0, want NaN`,
		store: at(3, func(_, _ float32) float32 { return 0 }),
	},
	{
		name: "overrun", in: odd, want: "C: overrun: a write 0 bytes past its end",
		meddle: func(call *driver.Call, c int) { *float32At(call.Operands[2], c) = 0 },
	},
	{
		name: "underrun", in: odd, want: "C: overrun: a write 4 bytes before its start",
		meddle: func(call *driver.Call, _ int) { *float32At(call.Operands[2], -1) = 0 },
	},
	{
		name: "read past the end", in: odd, want: "got NaN",
		meddle: func(call *driver.Call, _ int) {
			*float32At(call.Operands[2], 0) += 0 * *float32At(call.Operands[0], 13*19)
		},
	},
	{
		name: "changed input", in: odd, want: `B\[1 1\]: an input was changed`,
		meddle: func(call *driver.Call, _ int) { *float32At(call.Operands[1], 8) = 0 },
	},
	{
		name: "workspace taken to be zero", in: odd, want: "got NaN",
		meddle: func(call *driver.Call, _ int) { *float32At(call.Operands[2], 0) += *float32At(call.Workspace, 0) },
	},
	{
		name: "TF32", in: "blas/gemm/f32/long-sum", want: "elements are wrong",
		accumulate: func(sum, a, b float32) float32 { return sum + tf32(a)*tf32(b) },
	},
	{
		name: "half accumulator", in: odd, want: "elements are wrong",
		accumulate: func(sum, a, b float32) float32 { return float32(reference.F16.Round(float64(sum + a*b))) },
	},
	{name: "compile error", in: odd, want: "candidate suspect: .*expected a semicolon", build: errors.New("expected a semicolon")},
	{name: "declines", in: odd, build: errs.Unsupported("rows are not a multiple of 8")},
	{name: "missing library", in: odd, build: &driver.LibraryError{Library: "BLAS", Err: errors.New("bad file")}},
	{name: "short of memory", in: odd, build: &executor.OutOfMemoryError{}},
	{name: "idle event wait", in: "executor/event/wait", want: "a copy that waited for another stream: byte", ignoresWait: true},
	{name: "idle peer wait", in: "executor/copy/peer-same-ordinal", want: "the peer's copy: byte", ignoresWait: true},
}

// wrapper is a platform whose devices are the host's, altered.
type wrapper struct {
	devices int
	wrap    func(ordinal int, host driver.Device) driver.Device
}

// registerWrapper takes a name that sorts after "host", so that it is never opened by default.
func registerWrapper(name string, devices int, wrap func(int, driver.Device) driver.Device) error {
	return executor.Register(name, wrapper{devices, wrap})
}

func (w wrapper) Devices() ([]driver.Description, error) {
	return make([]driver.Description, w.devices), nil
}

func (w wrapper) Open(ordinal int) (driver.Device, error) {
	host, err := executor.Open("host")
	if err != nil {
		return nil, err
	}
	return w.wrap(ordinal, host.Driver()), nil
}

var errRegister = registerWrapper("test_faults", len(faults), func(ordinal int, host driver.Device) driver.Device {
	return faultyDevice{host, faults[ordinal]}
})

type faultyDevice struct {
	driver.Device
	fault fault
}

// Description differs between the faults, so that the tuner does not take one's choice for another's.
func (d faultyDevice) Description() driver.Description {
	desc := d.Device.Description()
	desc.Name = d.fault.name
	return desc
}

type deafStream struct{ driver.Stream }

func (deafStream) Wait(driver.Event) error { return nil }

func (d faultyDevice) NewStream(p driver.Priority) (driver.Stream, error) {
	s, err := d.Device.NewStream(p)
	if d.fault.ignoresWait {
		s = deafStream{s}
	}
	return s, err
}

// GEMM hides the faulty candidate behind an honest one, where only forcing it finds the fault.
func (d faultyDevice) GEMM(p blasdriver.GEMM) []driver.Candidate {
	candidate := func(name string, f fault, fallback bool) driver.Candidate {
		run := func(c *driver.Call) error {
			call := &driver.Call{Operands: slices.Clone(c.Operands), Workspace: c.Workspace}
			return d.Device.(driver.GoDevice).Go(c.Stream, name, func() error {
				f.multiply(p, call)
				return nil
			})
		}
		return driver.Candidate{Name: name, Fallback: fallback, Build: func(context.Context, driver.Loader) (driver.Operation, error) {
			return driver.Operation{Workspace: 4, Run: run}, f.build
		}}
	}
	return []driver.Candidate{candidate("honest", fault{}, false), candidate("suspect", d.fault, true)}
}

func (f fault) multiply(p blasdriver.GEMM, call *driver.Call) {
	for i := range p.M * p.N {
		var sum float32
		for k := range p.K {
			if a, b := *float32At(call.Operands[0], i/p.N*p.K+k), *float32At(call.Operands[1], k*p.N+i%p.N); f.accumulate != nil {
				sum = f.accumulate(sum, a, b)
			} else {
				sum += a * b
			}
		}
		c := float32At(call.Operands[2], i)
		if f.store != nil {
			sum = f.store(i, *c, sum)
		}
		*c = sum
	}
	if f.meddle != nil {
		f.meddle(call, p.M*p.N)
	}
}

func runNamed(t *testing.T, device, name string) Result {
	t.Helper()
	require.NoError(t, errRegister)
	cases := Cases()
	i := slices.IndexFunc(cases, func(c Case) bool { return c.Name == name })
	require.GreaterOrEqual(t, i, 0, "no case is named %s", name)
	return cases[i].Run(t.Context(), openDevice(t, device))
}

func TestFaultsAreCaught(t *testing.T) {
	for ordinal, f := range faults {
		t.Run(f.name, func(t *testing.T) {
			result := runNamed(t, fmt.Sprint("test_faults:", ordinal), f.in)
			// A busy machine can let a stream that does not wait come second anyway.
			for retry := 0; f.ignoresWait && result.Status == Passed && retry < 10; retry++ {
				result = runNamed(t, fmt.Sprint("test_faults:", ordinal), f.in)
			}
			switch {
			case f.want != "":
				assert.Equal(t, Failed, result.Status)
				assert.Regexp(t, f.want, result.Reason)
				assert.NotContains(t, result.Reason, "honest")
			case f.build != nil:
				assert.Equal(t, Passed, result.Status, result.Reason)
				assert.Equal(t, []string{"honest"}, result.Candidates)
				assert.Equal(t, []string{"suspect: " + f.build.Error()}, result.Declined)
			default:
				assert.Equal(t, Passed, result.Status, result.Reason)
				assert.Equal(t, []string{"honest", "suspect"}, result.Candidates)
				assert.Positive(t, result.WorstError)
			}
		})
	}
}

func TestAMissingOperationIsSkipped(t *testing.T) {
	result := runNamed(t, "test_faults", "dnn/softmax/f32/odd")
	assert.Equal(t, Skipped, result.Status)
	assert.Contains(t, result.Reason, "no implementation")
}

func TestOneFairReasonExcusesNoOther(t *testing.T) {
	unsupported := errs.In("first", errs.Unsupported("too wide"))
	assert.True(t, declines(errs.In("rejected", errors.Join(unsupported, unsupported))))
	assert.False(t, declines(errs.In("rejected", errors.Join(unsupported, errors.New("compile error")))))
	assert.False(t, declines(&executor.VendorError{Function: "launch"}))
	assert.False(t, declines(nil))
}
