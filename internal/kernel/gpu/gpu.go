// Package gpu offers the portable kernels: candidates for the libraries' problems that need only a kernel compiler.
//
// Each is compiled for its problem, with every size a constant, from the files in src. All are deterministic, and
// every problem has one that needs no workspace.
package gpu

import (
	"context"
	"embed"
	"maps"
	"math"
	"math/bits"
	"slices"

	"github.com/streamexec/streamexec/executor"
	"github.com/streamexec/streamexec/executor/driver"
	"github.com/streamexec/streamexec/internal/kernel/csource"
)

//go:embed src
var sources embed.FS

const (
	// blockSize is the usual number of threads in a block.
	blockSize = 256
	// gridWidth is the most blocks in a row of a grid. AMD counts a row's threads in 32 bits.
	gridWidth = 1 << 21
	// packBytes is the widest access, and the alignment of every operand.
	packBytes = 16
)

// launch is one kernel of a program.
type launch struct {
	kernel          string
	blocks, threads int
}

func (l launch) dims() driver.LaunchDims {
	return driver.LaunchDims{
		Grid:  driver.Dim3{X: min(l.blocks, gridWidth), Y: ceilDiv(l.blocks, gridWidth), Z: 1},
		Block: driver.Dim3{X: l.threads, Y: 1, Z: 1},
	}
}

// signature describes the parameters that all kernels of a program take, in this order.
type signature struct {
	// operands and scalars may be more than a call has. The rest are 0.
	operands, scalars int
	// double makes the scalars f64 and not f32.
	double    bool
	workspace bool
}

func (s signature) appendArgs(args []uint64, call *driver.Call) []uint64 {
	for i := range s.operands {
		args = append(args, uint64(orZero(call.Operands, i)))
	}
	for i := range s.scalars {
		if x := orZero(call.Scalars, i); s.double {
			args = append(args, math.Float64bits(x))
		} else {
			args = append(args, uint64(math.Float32bits(float32(x))))
		}
	}
	if s.workspace {
		args = append(args, uint64(call.Workspace))
	}
	return args
}

// program is a source and the launches that solve a problem with it.
type program struct {
	name      string
	files     []string
	constants csource.Constants
	signature signature
	launches  []launch
	workspace int
	fallback  bool
	// overlaps says that the kernels call wait_for_previous_kernel, and are so short that starting early pays.
	overlaps bool
}

// Overlapper is implemented by a stream that may be able to start a kernel while the one before still runs.
type Overlapper interface {
	LaunchOverlapping(driver.Function, driver.LaunchDims, []uint64) error
}

func (p program) launch(call *driver.Call, fn driver.Function, dims driver.LaunchDims, args []uint64) error {
	if s, ok := call.Stream.(Overlapper); ok && p.overlaps {
		return s.LaunchOverlapping(fn, dims, slices.Clone(args)) // The copy keeps other launches' arguments off the heap.
	}
	return call.Launch(fn, dims, args...)
}

func (p program) candidate() driver.Candidate {
	return driver.Candidate{Name: "portable/" + p.name, Fallback: p.fallback, Build: p.build}
}

func (p program) source() (driver.Source, error) {
	var bodies []string
	for _, file := range append([]string{"block.h"}, p.files...) {
		body, err := sources.ReadFile("src/" + file)
		if err != nil {
			return driver.Source{}, err
		}
		bodies = append(bodies, string(body))
	}
	constants := merge(p.constants, csource.Constants{"GRID_WIDTH": gridWidth})
	return csource.New(p.files[len(p.files)-1], constants, bodies...), nil
}

func (p program) build(ctx context.Context, load driver.Loader) (driver.Operation, error) {
	src, err := p.source()
	if err != nil {
		return driver.Operation{}, err
	}
	module, err := load(ctx, src)
	if err != nil {
		return driver.Operation{}, err
	}
	functions := make([]driver.Function, len(p.launches))
	for i, l := range p.launches {
		if functions[i], err = module.Function(l.kernel); err != nil {
			return driver.Operation{}, err
		}
	}
	return driver.Operation{Workspace: p.workspace, Run: func(call *driver.Call) error {
		args := p.signature.appendArgs(make([]uint64, 0, 16), call)
		for i, l := range p.launches {
			if err := p.launch(call, functions[i], l.dims(), args); err != nil {
				return err
			}
		}
		return nil
	}}, nil
}

func merge(sets ...csource.Constants) csource.Constants {
	all := csource.Constants{}
	for _, set := range sets {
		maps.Copy(all, set)
	}
	return all
}

// packLength returns the most elements that one access can move, if runs of n are to hold whole packs.
func packLength(t executor.DType, n int) int {
	return 1 << bits.TrailingZeros(uint(n|packBytes/t.Size()))
}

func ceilDiv(a, b int) int { return (a + b - 1) / b }

// ceilPow2 rounds a positive number up to a power of two.
func ceilPow2(n int) int { return 1 << bits.Len(uint(n-1)) }

func orZero[T any](values []T, i int) (value T) {
	if i < len(values) {
		return values[i]
	}
	return value
}
