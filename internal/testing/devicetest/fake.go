package devicetest

import (
	"context"
	"fmt"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/streamexec/streamexec/executor"
	"github.com/streamexec/streamexec/executor/driver"
	_ "github.com/streamexec/streamexec/internal/testing/testenv" // It keeps tests out of the user's caches.
)

var fakes atomic.Int64

// Fake is a platform with one device, which has the host's memory and streams but pretends to compile and launch.
// An image is its source, and its kernels are the words in it.
type Fake struct {
	driver.Device
	// Name is the platform's, and the compiler's version. No two fakes share one.
	Name string
	// BeforeCompile, if set, can delay or fail a compilation.
	BeforeCompile func() error
	// ParamSizes, if set, is what every kernel reports.
	ParamSizes []int
	// Compilations counts calls, and Modules those that are loaded now.
	Compilations, Modules atomic.Int64
	// Args holds the arguments of the latest launch.
	Args []uint64
}

// NewFake registers a fake.
func NewFake(t testing.TB) *Fake {
	t.Helper()
	host, _ := Open(t, "host")
	f := &Fake{Device: host.Driver(), Name: fmt.Sprint("fake", fakes.Add(1))}
	require.NoError(t, executor.Register(f.Name, f))
	return f
}

// Devices implements driver.Platform.
func (f *Fake) Devices() ([]driver.Description, error) {
	return []driver.Description{f.Description()}, nil
}

// Open implements driver.Platform.
func (f *Fake) Open(int) (driver.Device, error) { return f, nil }

// NewStream implements driver.Device.
func (f *Fake) NewStream(p driver.Priority) (driver.Stream, error) {
	s, err := f.Device.NewStream(p)
	return fakeStream{s, f}, err
}

// CompilerOptions implements driver.Cacheable.
func (f *Fake) CompilerOptions() string { return f.Name }

// CompilerVersion implements driver.Compiler.
func (f *Fake) CompilerVersion() (string, error) { return f.Name, nil }

// Compile implements driver.Compiler.
func (f *Fake) Compile(_ context.Context, src driver.Source) ([]byte, error) {
	f.Compilations.Add(1)
	if f.BeforeCompile != nil {
		if err := f.BeforeCompile(); err != nil {
			return nil, err
		}
	}
	return []byte(src.Code), nil
}

// LoadModule implements driver.Compiler.
func (f *Fake) LoadModule(image []byte) (driver.Module, error) {
	f.Modules.Add(1)
	return fakeModule{f, string(image)}, nil
}

type fakeStream struct {
	driver.Stream
	fake *Fake
}

func (s fakeStream) Launch(_ driver.Function, _ driver.LaunchDims, args []uint64) error {
	s.fake.Args = append(s.fake.Args[:0], args...)
	return nil
}

type fakeModule struct {
	fake  *Fake
	image string
}

func (m fakeModule) Function(name string) (driver.Function, error) {
	for kernel := range strings.FieldsSeq(m.image) {
		if kernel == name {
			return fakeFunction{name, m.fake.ParamSizes}, nil
		}
	}
	return nil, fmt.Errorf("no kernel %s", name)
}

func (m fakeModule) Close() error {
	m.fake.Modules.Add(-1)
	return nil
}

type fakeFunction struct {
	name  string
	sizes []int
}

func (f fakeFunction) Name() string { return f.name }

func (f fakeFunction) ParamSizes() ([]int, bool) { return f.sizes, f.sizes != nil }
