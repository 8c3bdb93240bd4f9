package miopen

import (
	"slices"

	"github.com/streamexec/streamexec/dnn/dnndriver"
	"github.com/streamexec/streamexec/executor"
	"github.com/streamexec/streamexec/platform/rocm/internal/hip"
)

// solvers are numbers from MIOpen's src/solver.cpp, which stay the same from one release to the next.
type solvers []uint64

func (list solvers) has(s solution) bool { return slices.Contains(list, s.ID) }

var (
	// naive are the reference convolutions, which are there to check the others. They apply to every problem, so they
	// would be taken ahead of our tiled kernels wherever MIOpen has nothing else.
	naive = solvers{85, 86, 87}

	// alwaysAtomic are Composable Kernel's filter gradients. They add up their parts atomically in the tensor's own type,
	// and until 2025 were listed even when determinism was asked for.
	alwaysAtomic = solvers{140, 151, 156}
	// roundParts are the OpenCL filter gradients, which keep each batch's part in the tensor's own type.
	roundParts = solvers{18, 19, 20, 21, 22, 23, 24}
	// maySplit are the implicit GEMMs that split a sum unless they are asked for determinism. In F16 they then add the
	// parts in F16, or convert from F32 with a clamp that makes 65504 of infinity.
	maySplit = solvers{57, 72, 73, 83, 100, 105, 107, 108, 110}

	// wholeGroups are the direct and GEMM solvers whose every launch is of whole groups. The next two lists are so with
	// no stride, and with two spatial axes. Others transpose, subsample or sum with a thread for each element.
	wholeGroups          = solvers{1, 11, 16, 88, 96, 101}
	wholeGroupsUnstrided = solvers{2, 17}
	wholeGroupsFlat      = solvers{91, 102}
)

// keepsPrecision reports whether a solution sums in F32 and lets infinity through.
func keepsPrecision(s solution, t executor.DType, deterministic bool) bool {
	switch {
	case t == executor.F32:
		return true
	case alwaysAtomic.has(s) || roundParts.has(s):
		return false
	}
	return t != executor.F16 || deterministic || !maySplit.has(s)
}

// replaysWhole reports whether a replay of a solution does all its work.
func replaysWhole(s solution, w dnndriver.Window) bool {
	return !hip.DropsPartialGroups() || s.Algorithm == algorithmImplicitGEMM || wholeGroups.has(s) ||
		wholeGroupsUnstrided.has(s) && w.Stride.Count() == 1 ||
		wholeGroupsFlat.has(s) && firstAxis(w) == 1
}

// checkWholeGroups is for a kernel that gives each thread up to 4 of a row's elements, in groups of 256.
func checkWholeGroups(row int) error {
	return declineIf(row%(4*256) != 0 && hip.DropsPartialGroups(), "before HIP 7.1, a replay may leave out the last elements of MIOpen's launch")
}
