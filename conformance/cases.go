package conformance

import (
	"fmt"
	"slices"
	"strings"

	"github.com/streamexec/streamexec/dnn"
	"github.com/streamexec/streamexec/executor"
)

// Cases returns every case. The list and its order are the same on all platforms.
func Cases() []Case {
	return slices.Concat(
		copyCases(), streamCases(), captureCases(), memoryCases(), misuseCases(), goroutineCases(), kernelCases(),
		convCases(), activateCases(), batchNormCases(), poolCases(), softmaxCases(), gemmCases(), quantizedCases(), algebraCases(), fftCases(),
		convGradCases(), poolGradCases(), lrnCases(), packCases(), repeatCases(),
		attentionCases(), spannedCases(), rnnCases(),
		rowNormCases(), lossCases(), curveCases(), embeddingCases(), optimizerCases(), randomCases(), surveyCases(),
		collectiveCases(),
		tensorCases(), passCases(), trainingCases(), transformerCases(), tokenCases(),
		fusionCases(), propagationCases(), blockCases(), layerCases(), exciteCases(), programCases(), controlCases(), sizeCases(), grownCases(), firstResultCases(), hugeCases(),
	)
}

// newCase names a case by its operation and the parts that are not empty.
func newCase(operation string, dtype executor.DType, size Size, run func(*trial), parts ...string) Case {
	parts = slices.DeleteFunc(append([]string{operation}, parts...), func(part string) bool { return part == "" })
	return Case{Name: strings.Join(parts, "/"), Operation: operation, DType: dtype, Size: size, run: run}
}

// small makes a case that covers no one element type.
func small(operation, name string, run func(*trial)) Case {
	return newCase(operation, 0, Small, run, name)
}

// form is how a problem's tensors are stored.
type form struct {
	layout dnn.Layout
	dtype  executor.DType
}

func (f form) String() string { return lower(f.layout) + "/" + f.dtype.String() }

func lower(s fmt.Stringer) string { return strings.ToLower(s.String()) }

var (
	nhwcF32, nhwcF16, nhwcBF16 = form{dnn.NHWC, executor.F32}, form{dnn.NHWC, executor.F16}, form{dnn.NHWC, executor.BF16}
	nchwF32, nchwF16, nchwBF16 = form{dnn.NCHW, executor.F32}, form{dnn.NCHW, executor.F16}, form{dnn.NCHW, executor.BF16}

	allForms = []form{nhwcF32, nchwF16, nhwcBF16, nchwF32, nhwcF16, nchwBF16}

	channelsLast, halves       = []form{nhwcF32, nhwcF16, nhwcBF16}, []form{nhwcF16, nhwcBF16}
	f32Only, f16Only, bf16Only = []form{nhwcF32}, []form{nhwcF16}, []form{nhwcBF16}
)

// formsOf returns the forms that a row of a table names. Each form costs a GPU a compilation, so a row that names none
// takes one of each layout, and the rows take turns with the types.
func formsOf(named []form, row int) []form {
	if named != nil {
		return named
	}
	return allForms[row%3*2:][:2]
}

// rigged makes a case that runs on a rig.
func rigged(operation string, f form, name string, m mode, size Size, run func(*rig, executor.DType)) Case {
	return newCase(operation, f.dtype, size, func(t *trial) {
		run(&rig{trial: t, mode: m, layout: f.layout}, f.dtype)
	}, f.String(), name, string(m))
}

// flat is rigged for an operation that has no layout.
func flat(operation string, dtype executor.DType, name string, m mode, size Size, run func(*rig, executor.DType)) Case {
	return newCase(operation, dtype, size, func(t *trial) { run(&rig{trial: t, mode: m}, dtype) }, dtype.String(), name, string(m))
}

// The most work that a Small case does.
const (
	smallProducts = 1 << 22
	smallElements = 1 << 15
)

func sizeOf(work, limit int) Size {
	if work > limit {
		return Medium
	}
	return Small
}

// ints shortens the tables.
type ints = []int
