package repo_test

import (
	"context"
	"reflect"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/streamexec/streamexec/blas"
	"github.com/streamexec/streamexec/collective"
	"github.com/streamexec/streamexec/dnn"
	"github.com/streamexec/streamexec/executor"
	"github.com/streamexec/streamexec/fft"
	"github.com/streamexec/streamexec/kernels"
	"github.com/streamexec/streamexec/onnx"
	"github.com/streamexec/streamexec/program"
	"github.com/streamexec/streamexec/rand"
	"github.com/streamexec/streamexec/tuning"
)

// handles are what the layers above the executor make. Package conformance tests the executor's own.
var handles = []any{
	new(blas.Axpy), new(blas.GEMM), new(blas.GEMV), new(blas.GER), new(blas.Reduction), new(blas.SYRK), new(blas.Scal),
	new(blas.TRSM), new(dnn.Activate), new(dnn.ActivateGrad), new(dnn.Attention), new(dnn.AttentionGrad),
	new(dnn.BatchNorm), new(dnn.BatchNormGrad), new(dnn.BatchNormTraining), new(dnn.Conv), new(dnn.ConvBiasGrad),
	new(dnn.ConvDataGrad), new(dnn.ConvFilterGrad), new(dnn.CrossEntropy), new(dnn.CrossEntropyGrad), new(dnn.Dropout),
	new(dnn.DropoutGrad), new(dnn.Embedding), new(dnn.EmbeddingGrad), new(dnn.GroupNorm), new(dnn.LRN), new(dnn.LRNGrad),
	new(dnn.LayerNorm), new(dnn.NormGrad), new(dnn.Optimizer), new(dnn.Pack), new(dnn.Pool), new(dnn.PoolGrad),
	new(dnn.RNN), new(dnn.RNNGrad), new(dnn.Relayout), new(dnn.Softmax), new(dnn.SoftmaxGrad), new(fft.Transform),
	new(rand.Generator), new(rand.Sampler), new(collective.Communicator), new(kernels.Kernel), new(program.Program),
	new(onnx.Model), new(onnx.Session), new(onnx.Cache), new(tuning.Cache), new(blas.QuantizedGEMM), new(dnn.QuantizedConv),
}

// A constructor that fails returns nil, and a deferred Close may still meet it.
func TestMethodsOfANilHandleFail(t *testing.T) {
	for _, handle := range handles {
		for method := range reflect.TypeOf(handle).Methods() {
			last := method.Type.NumOut() - 1
			if last < 0 || method.Type.Out(last) != reflect.TypeFor[error]() {
				continue
			}
			var args []reflect.Value
			for in := range method.Type.Ins() {
				if in == reflect.TypeFor[context.Context]() {
					args = append(args, reflect.ValueOf(t.Context()))
				} else {
					args = append(args, reflect.Zero(in))
				}
			}
			if method.Type.IsVariadic() {
				args = args[:len(args)-1]
			}
			assert.NotPanics(t, func() {
				err, _ := method.Func.Call(args)[last].Interface().(error)
				assert.ErrorIs(t, err, executor.ErrInvalid, "%T.%s", handle, method.Name)
			}, "%T.%s", handle, method.Name)
		}
	}
}
