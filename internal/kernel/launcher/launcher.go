// Package launcher makes an operation of a kernel's source and its launches. It serves all kernels of our own:
// portable, generated and Hopper's.
package launcher

import (
	"context"
	"math"
	"slices"
	"strings"
	"sync"
	"unsafe"

	"github.com/streamexec/streamexec/executor/driver"
	"github.com/streamexec/streamexec/internal/base/haste"
)

// Kernel is a source and the launches that solve a problem with it.
type Kernel struct {
	// Name tells it from the problem's other kernels.
	Name     string
	Source   driver.Source
	Launches []Launch
	// Workspace is the scratch memory that it needs, in bytes.
	Workspace int
	// Fallback is that of its driver.Candidate.
	Fallback bool
	// AnySize says that the same source serves other sizes.
	AnySize bool
}

// Launch is one call of a function of the source.
type Launch struct {
	Function string
	Dims     driver.LaunchDims
	// The function takes Params and then the constants Args. With neither, it takes a call's operands as they are.
	Params []Param
	Args   []uint64
	// Copies says that it only copies a call's first operand to its last, and so is left out if they are one.
	Copies bool
	// Options are left out on a stream that is not Extended.
	Options Options
	// Patch may point elements of params at other values, of any size. It is called only where Options apply.
	Patch func(call *driver.Call, params []unsafe.Pointer) error
}

// Options are the optional attributes of a launch.
type Options struct {
	// Cluster counts the blocks of a cluster, which must divide the grid. The zero value leaves it to the kernel.
	Cluster driver.Dim3
	// Programmatic lets the kernel start before the previous one on the stream has finished. It must then execute
	// griddepcontrol.wait before it touches memory that earlier work uses. It does nothing where the GPU or the driver
	// is too old for it.
	Programmatic bool
	// Hospitable gives shared memory all that it can take from the first cache, so that another kernel's blocks fit too.
	Hospitable bool
	// Releases says that the kernel lets the next one start early. Build sets it from the source.
	Releases bool
}

// Extended is implemented by a driver.Stream that takes Options.
type Extended interface {
	// LaunchEx starts a kernel. Each element of params points to one parameter, of any size, which is copied before
	// LaunchEx returns. It allocates nothing if params and what they point to are already on the heap.
	// Its error is a *driver.LaunchError.
	LaunchEx(fn driver.Function, dims driver.LaunchDims, opts Options, params []unsafe.Pointer) error
}

// Param is an argument that comes from a call. An operand or a scalar that the call lacks, such as operand -1, is 0.
type Param struct {
	Kind Kind
	// At is the index of an operand or a scalar, or an offset in the workspace, in bytes.
	At int
}

// Kind is where in a call a Param comes from.
type Kind int

// The kinds of Param.
const (
	Operand Kind = iota
	Scalar32
	Scalar64
	Workspace
)

// First returns the first n Params of a kind.
func First(n int, kind Kind) []Param {
	params := make([]Param, n)
	for i := range params {
		params[i] = Param{kind, i}
	}
	return params
}

// Of returns the bits of the argument.
func (p Param) Of(call *driver.Call) uint64 {
	switch {
	case p.Kind == Operand && uint(p.At) < uint(len(call.Operands)):
		return uint64(call.Operands[p.At])
	case p.Kind == Scalar32 && p.At < len(call.Scalars):
		return uint64(math.Float32bits(float32(call.Scalars[p.At])))
	case p.Kind == Scalar64 && p.At < len(call.Scalars):
		return math.Float64bits(call.Scalars[p.At])
	case p.Kind == Workspace:
		return uint64(call.Workspace) + uint64(p.At)
	}
	return 0
}

// Build is that of a driver.Candidate.
func (k Kernel) Build(ctx context.Context, load driver.Loader) (driver.Operation, error) {
	if k.AnySize {
		ctx = haste.AnySize(ctx)
	}
	module, err := load(ctx, k.Source)
	if err != nil {
		return driver.Operation{}, err
	}
	launches, functions := slices.Clone(k.Launches), make([]driver.Function, len(k.Launches))
	for i, l := range launches {
		launches[i].Options.Releases = strings.Contains(k.Source.Code, "let_next_kernel_start();")
		if functions[i], err = module.Function(l.Function); err != nil {
			return driver.Operation{}, err
		}
	}
	return driver.Operation{Workspace: k.Workspace, Run: func(call *driver.Call) error {
		room := make([]uint64, 0, 32)
		for i := range launches {
			l := &launches[i]
			if l.Copies && call.Operands[0] == call.Operands[len(call.Operands)-1] {
				continue
			}
			// A Ptr is a uint64, and a copy of many operands would allocate.
			args := unsafe.Slice((*uint64)(unsafe.SliceData(call.Operands)), len(call.Operands))
			if count := len(l.Params) + len(l.Args); count > 0 {
				room = slices.Grow(room[:0], count)
				args = l.appendArgs(room, call)
			}
			if err := l.start(call, functions[i], args); err != nil {
				return err
			}
		}
		return nil
	}}, nil
}

func (l *Launch) appendArgs(args []uint64, call *driver.Call) []uint64 {
	for _, p := range l.Params {
		args = append(args, p.Of(call))
	}
	return append(args, l.Args...)
}

func (l *Launch) start(call *driver.Call, fn driver.Function, args []uint64) error {
	if l.Options != (Options{}) {
		if stream, ok := call.Stream.(Extended); ok {
			return l.startExtended(stream, call, fn, args)
		}
	}
	return call.Launch(fn, l.Dims, args...)
}

// arguments is a copy of a launch's that is on the heap already, so that it allocates nothing.
type arguments struct {
	values []uint64
	params []unsafe.Pointer
}

var heldArgs = sync.Pool{New: func() any { return new(arguments) }}

func (l *Launch) startExtended(stream Extended, call *driver.Call, fn driver.Function, args []uint64) error {
	held := heldArgs.Get().(*arguments)
	defer heldArgs.Put(held)
	held.values, held.params = append(held.values[:0], args...), held.params[:0]
	for i := range held.values {
		held.params = append(held.params, unsafe.Pointer(&held.values[i]))
	}
	params := held.params
	if l.Patch != nil {
		if err := l.Patch(call, params); err != nil {
			return err
		}
	}
	return stream.LaunchEx(fn, l.Dims, l.Options, params)
}
