// Package gpu offers the portable kernels: candidates for the libraries' problems that need only a kernel compiler.
//
// Each is compiled for its problem from the files in src, with its sizes as constants. Some have a second form for any
// size, which serves in haste. All are deterministic, and every problem has one that needs no workspace.
package gpu

import (
	"context"
	"embed"
	"fmt"
	"maps"
	"math/bits"
	"slices"

	"github.com/streamexec/streamexec/executor"
	"github.com/streamexec/streamexec/executor/driver"
	"github.com/streamexec/streamexec/internal/base/haste"
	"github.com/streamexec/streamexec/internal/kernel/csource"
	"github.com/streamexec/streamexec/internal/kernel/expr"
	"github.com/streamexec/streamexec/internal/kernel/launcher"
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
	// operands and scalars may be more than a call has. The others are 0.
	operands, scalars int
	// double makes the scalars f64 and not f32.
	double    bool
	workspace bool
}

func (s signature) params() []launcher.Param {
	scalar := launcher.Scalar32
	if s.double {
		scalar = launcher.Scalar64
	}
	params := append(launcher.First(s.operands, launcher.Operand), launcher.First(s.scalars, scalar)...)
	if s.workspace {
		params = append(params, launcher.Param{Kind: launcher.Workspace})
	}
	return params
}

// program is a source and the launches that solve a problem with it.
type program struct {
	name      string
	files     []string
	constants csource.Constants
	// epilogue, if it is set, goes before the files.
	epilogue *expr.Epilogue
	// layers are further epilogues, with no operands, by the names of their types.
	layers    map[string]expr.Epilogue
	signature signature
	launches  []launch
	// args follow the parameters of each launch.
	args []uint64
	// shared is the dynamic shared memory of each launch.
	shared, workspace int
	fallback          bool
	// overlaps says that the kernels call wait_for_previous_kernel, and are so short that starting early pays.
	overlaps bool
	// general, if it is set, returns the program to build in haste, whose source is the same at other sizes.
	general func() program
	anySize bool
}

// withSizes returns the program with the named constants as arguments.
func (p program) withSizes(names ...string) program {
	p.constants, p.anySize, p.general = launcher.WithSizes(p.constants, names...), true, nil
	return p
}

// orInHaste returns the program with a general form.
func (p program) orInHaste(general func() program) program {
	p.general = general
	return p
}

func (p program) candidate() driver.Candidate { return p.candidateTaking(p.signature.params()) }

func candidatesOf(programs []program) (candidates []driver.Candidate) {
	for _, p := range programs {
		candidates = append(candidates, p.candidate())
	}
	return candidates
}

func (p program) candidateTaking(params []launcher.Param) driver.Candidate {
	launches, options := make([]launcher.Launch, len(p.launches)), launcher.Options{Programmatic: p.overlaps}
	for i, l := range p.launches {
		launches[i] = launcher.Launch{Function: l.kernel, Dims: l.dims(), Params: params, Options: options}
		launches[i].Dims.SharedMemory, launches[i].Args = p.shared, p.args
	}
	return p.candidateOf(launches)
}

// sized returns a launch with dynamic shared memory, whose kernel takes sizes after the signature's parameters.
func (p program) sized(l launch, shared int, sizes ...int) launcher.Launch {
	full := launcher.Launch{Function: l.kernel, Dims: l.dims(), Params: p.signature.params()}
	full.Dims.SharedMemory = shared
	for _, size := range sizes {
		full.Args = append(full.Args, uint64(size))
	}
	return full
}

// candidateOf leaves the source to be put together by Build, which most candidates never reach.
func (p program) candidateOf(launches []launcher.Launch) driver.Candidate {
	build := func(ctx context.Context, load driver.Loader) (driver.Operation, error) {
		if p.general != nil && haste.On(ctx) {
			return p.general().candidate().Build(ctx, load)
		}
		var bodies []string
		for _, name := range slices.Sorted(maps.Keys(p.layers)) {
			const apart = "namespace of_%s {\n%s}\nusing %[1]s = of_%[1]s::Epilogue;\n#undef EPILOGUE\n#undef EPILOGUE_PARAMETERS\n"
			bodies = append(bodies, fmt.Sprintf(apart, name, p.layers[name].Source()))
		}
		if p.epilogue != nil {
			bodies = append(bodies, p.epilogue.Source())
		}
		for _, file := range append([]string{"block.h"}, p.files...) {
			body, err := sources.ReadFile("src/" + file)
			if err != nil {
				return driver.Operation{}, err
			}
			bodies = append(bodies, string(body))
		}
		constants := merge(p.constants, csource.Constants{"GRID_WIDTH": gridWidth})
		k, name := launcher.Kernel{Launches: launches}, p.files[len(p.files)-1]
		if p.anySize {
			k = launcher.AnySize(name, constants, bodies, launches)
		} else {
			k.Source = csource.New(name, constants, bodies...)
		}
		k.Workspace = p.workspace
		return k.Build(ctx, load)
	}
	return driver.Candidate{Name: "portable/" + p.name, Fallback: p.fallback, Build: build}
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
