// Package miopen offers convolution, batch normalisation, pooling, softmax and activations through MIOpen.
//
// It offers only what, by MIOpen's source, keeps to package dnndriver's contract, if need be with elementwise kernels
// of our own around it. Any other problem is declined with the reason.
package miopen

import (
	"errors"
	"fmt"
	"unsafe"

	"github.com/streamexec/streamexec/executor/driver"
	"github.com/streamexec/streamexec/internal/native/cabi"
	"github.com/streamexec/streamexec/internal/native/dl"
	"github.com/streamexec/streamexec/platform/rocm/internal/hip"
	"github.com/streamexec/streamexec/platform/rocm/internal/rocblas"
)

// API is libMIOpen, whose soname is the same in ROCm 6 and 7.
var API = &cabi.API{
	Library: &dl.Library{
		Name:   "MIOpen",
		Remedy: "install miopen-hip or amdrocm-dnn, or set ROCM_PATH or STREAMEXEC_LIBRARY_PATH",
		Files:  []dl.File{{Name: "libMIOpen.so.1"}},
		Uses:   []*dl.Library{rocblas.API.Library},
	},
	Status: "miopenStatus_t",
}

type (
	ptr = driver.Ptr
	// factor is an alpha or a beta, in the host's memory.
	factor = unsafe.Pointer
)

// one and zero are the only alpha and beta that most functions take.
var one, zero = factor(new(float32(1))), factor(new(float32))

// Handles and tensors.
var (
	getErrorString = cabi.Value[func(status) (string, error)](API, "miopenGetErrorString")
	getVersion     = cabi.Func3[*uint64, *uint64, *uint64](API, "miopenGetVersion")
	create         = cabi.Func1[*handle](API, "miopenCreate")
	destroy        = cabi.Func1[handle](API, "miopenDestroy")
	setStream      = cabi.Func2[handle, hip.Stream](API, "miopenSetStream")
	createTensor   = cabi.Func1[*tensor](API, "miopenCreateTensorDescriptor")
	destroyTensor  = cabi.Func1[tensor](API, "miopenDestroyTensorDescriptor")
	setTensor      = cabi.Func5[tensor, dataType, int32, *int32, *int32](API, "miopenSetTensorDescriptor")
)

// Convolution.
var (
	createConv       = cabi.Func1[*convolution](API, "miopenCreateConvolutionDescriptor")
	destroyConv      = cabi.Func1[convolution](API, "miopenDestroyConvolutionDescriptor")
	initConv         = cabi.Func6[convolution, int32, *int32, *int32, *int32, convMode](API, "miopenInitConvolutionNdDescriptor")
	setConvGroups    = cabi.Func2[convolution, int32](API, "miopenSetConvolutionGroupCount")
	setConvAttribute = cabi.Func3[convolution, convAttribute, int32](API, "miopenSetConvolutionAttribute")

	convForward    = immediateMode("miopenConvolutionForward")
	convDataGrad   = immediateMode("miopenConvolutionBackwardData")
	convFilterGrad = immediateMode("miopenConvolutionBackwardWeights")
)

// immediate is the functions of one direction. Each takes two inputs, the convolution, and the output.
type immediate struct {
	list    func(h handle, a, b tensor, c convolution, out tensor, room uint64, count *uint64, found *solution) error
	compile func(h handle, a, b tensor, c convolution, out tensor, id uint64) error
	run     func(h handle, a tensor, as ptr, b tensor, bs ptr, c convolution, out tensor, outs, workspace ptr, size, id uint64) error
}

func immediateMode(prefix string) *immediate {
	return &immediate{
		list:    cabi.Func8[handle, tensor, tensor, convolution, tensor, uint64, *uint64, *solution](API, prefix+"GetSolution"),
		compile: cabi.Func6[handle, tensor, tensor, convolution, tensor, uint64](API, prefix+"CompileSolution"),
		run:     cabi.Func11[handle, tensor, ptr, tensor, ptr, convolution, tensor, ptr, ptr, uint64, uint64](API, prefix+"Immediate"),
	}
}

// Batch normalisation.
var (
	normInference = cabi.Func14[
		handle, normMode, factor, factor,
		tensor, ptr, tensor, ptr, // X, Y
		tensor, ptr, ptr, ptr, ptr, // scale, offset, mean, variance
		float64, // epsilon
	](API, "miopenBatchNormalizationForwardInference")

	normForward = cabi.Func17[
		handle, normMode, factor, factor,
		tensor, ptr, tensor, ptr, // X, Y
		tensor, ptr, ptr, // scale, offset
		float64, ptr, ptr, // the batch's share of the running mean and variance
		float64, ptr, ptr, // epsilon, and the saved mean and inverse deviation
	](API, "miopenBatchNormalizationForwardTraining")

	normBackward = cabi.Func19[
		handle, normMode, factor, factor, factor, factor,
		tensor, ptr, tensor, ptr, tensor, ptr, // X, DY, DX
		tensor, ptr, ptr, ptr, // scale, and the gradients of scale and offset
		float64, ptr, ptr, // epsilon, and the saved mean and inverse deviation
	](API, "miopenBatchNormalizationBackward")
)

// Pooling, softmax and activations. A forward function takes X and Y, and a backward one Y, DY, perhaps X, and DX.
var (
	createPool   = cabi.Func1[*pooling](API, "miopenCreatePoolingDescriptor")
	destroyPool  = cabi.Func1[pooling](API, "miopenDestroyPoolingDescriptor")
	setPool      = cabi.Func6[pooling, poolMode, int32, *int32, *int32, *int32](API, "miopenSetNdPoolingDescriptor")
	poolForward  = cabi.Func11[handle, pooling, factor, tensor, ptr, factor, tensor, ptr, bool, ptr, uint64](API, "miopenPoolingForward")
	poolBackward = cabi.Func13[handle, pooling, factor, tensor, ptr, tensor, ptr, tensor, ptr, factor, tensor, ptr, ptr](API, "miopenPoolingBackward")

	softmaxForward  = cabi.Func9[handle, factor, tensor, ptr, factor, tensor, ptr, softmaxAlgorithm, softmaxMode](API, "miopenSoftmaxForward_V2")
	softmaxBackward = cabi.Func11[handle, factor, tensor, ptr, tensor, ptr, factor, tensor, ptr, softmaxAlgorithm, softmaxMode](API, "miopenSoftmaxBackward_V2")

	createActivation   = cabi.Func1[*activation](API, "miopenCreateActivationDescriptor")
	destroyActivation  = cabi.Func1[activation](API, "miopenDestroyActivationDescriptor")
	setActivation      = cabi.Func5[activation, activationMode, float64, float64, float64](API, "miopenSetActivationDescriptor")
	activationForward  = cabi.Func8[handle, activation, factor, tensor, ptr, factor, tensor, ptr](API, "miopenActivationForward")
	activationBackward = cabi.Func12[handle, activation, factor, tensor, ptr, tensor, ptr, tensor, ptr, factor, tensor, ptr](API, "miopenActivationBackward")
)

// Fusion plans.
var (
	createPlan    = cabi.Func3[*fusionPlan, fusionDirection, tensor](API, "miopenCreateFusionPlan")
	destroyPlan   = cabi.Func1[fusionPlan](API, "miopenDestroyFusionPlan")
	addConv       = cabi.Func4[fusionPlan, *fusionOp, convolution, tensor](API, "miopenCreateOpConvForward")
	addBias       = cabi.Func3[fusionPlan, *fusionOp, tensor](API, "miopenCreateOpBiasForward")
	addNorm       = cabi.Func4[fusionPlan, *fusionOp, normMode, tensor](API, "miopenCreateOpBatchNormInference")
	addActivation = cabi.Func3[fusionPlan, *fusionOp, activationMode](API, "miopenCreateOpActivationForward")
	compilePlan   = cabi.Func2[handle, fusionPlan](API, "miopenCompileFusionPlan")
	executePlan   = cabi.Func7[handle, fusionPlan, tensor, ptr, tensor, ptr, fusionArgs](API, "miopenExecuteFusionPlan")

	createArgs        = cabi.Func1[*fusionArgs](API, "miopenCreateOperatorArgs")
	destroyArgs       = cabi.Func1[fusionArgs](API, "miopenDestroyOperatorArgs")
	setConvArgs       = cabi.Func5[fusionArgs, fusionOp, factor, factor, ptr](API, "miopenSetOpArgsConvForward")
	setBiasArgs       = cabi.Func5[fusionArgs, fusionOp, factor, factor, ptr](API, "miopenSetOpArgsBiasForward")
	setNormArgs       = cabi.Func9[fusionArgs, fusionOp, factor, factor, ptr, ptr, ptr, ptr, float64](API, "miopenSetOpArgsBatchNormInference")
	setActivationArgs = cabi.Func7[fusionArgs, fusionOp, factor, factor, float64, float64, float64](API, "miopenSetOpArgsActivForward")
)

func init() {
	API.Explain = func(code int) (message string, kind error) {
		message, _ = getErrorString(status(code)) // The status alone still tells what happened.
		switch status(code) {
		case statusAllocFailed:
			kind = driver.ErrOutOfMemory
		case statusNotImplemented, statusUnsupportedOp:
			kind = errors.ErrUnsupported
		}
		return message, kind
	}
}

// Version returns the version of MIOpen, such as "3.2.0".
func Version() (string, error) {
	var major, minor, patch uint64
	err := getVersion(&major, &minor, &patch)
	return fmt.Sprintf("%d.%d.%d", major, minor, patch), err
}
