package onnxtest

import (
	"bytes"
	"math"
	"math/cmplx"
	"slices"

	"github.com/streamexec/streamexec/executor"
	"github.com/streamexec/streamexec/internal/base/hostmem"
	"github.com/streamexec/streamexec/onnx"
)

// erratum is a case of ONNX's whose stored output does not follow from its inputs as closely as its runner demands.
type erratum struct {
	reason string
	// exact takes the first input to the first output. It returns nil for an input that is not of the case's form.
	exact func(onnx.Tensor) []float32
	// Where exact is nil, an input of I64 that holds wrong is given right in its place.
	wrong, right []int64
}

var roundedInverseDFT = erratum{
	reason: "checked against a direct sum in float64, since the stored output has 1.9e-7 where the exact answer is 0",
	exact:  inverseDFT,
}

var errata = map[string]erratum{
	"test_dft_inverse":         roundedInverseDFT,
	"test_dft_inverse_opset19": roundedInverseDFT,
	"test_maxunpool_export_with_output_shape": {
		reason: "run with the indices of ONNX 1.24, since the stored ones count within a smaller image than output_shape",
		wrong:  []int64{5, 7, 13, 15}, right: []int64{6, 8, 16, 18},
	},
}

// Erratum says why [Case.Run] checks the case otherwise than as it is stored.
// For nearly all cases it is empty.
func (c Case) Erratum() string { return errata[c.Name()].reason }

// amend changes a data set of the model in place.
func (e erratum) amend(model *onnx.Model, inputs, outputs map[string]onnx.Tensor) {
	if e.exact != nil {
		in, out := model.Inputs()[0].Name, model.Outputs()[0].Name
		outputs[out] = e.correct(inputs[in], outputs[out])
		return
	}
	for name, t := range inputs {
		if bytes.Equal(t.Data, hostmem.Bytes(e.wrong)) {
			inputs[name] = onnx.Tensor{Shape: t.Shape, Data: hostmem.Bytes(e.right)}
		}
	}
}

// correct returns the exact output. It keeps a stored one that differs by more than rounding,
// since that belongs to some other case of the same name.
func (e erratum) correct(input, stored onnx.Tensor) onnx.Tensor {
	const rounding = 1e-5
	exact := e.exact(input)
	agree := func(a float32, b float64) bool { return math.Abs(float64(a)-b) <= rounding }
	if stored.Shape.DType != executor.F32 || !slices.EqualFunc(exact, floats(stored), agree) {
		return stored
	}
	return onnx.Tensor{Shape: stored.Shape, Data: hostmem.Bytes(exact)}
}

// inverseDFT transforms the columns of [1, rows, columns, 2] by the definition.
func inverseDFT(x onnx.Tensor) (y []float32) {
	dims := x.Shape.Dims
	if x.Shape.DType != executor.F32 || len(dims) != 4 || dims[0] != 1 || dims[3] != 2 {
		return nil
	}
	parts, rows, columns := floats(x), dims[1], dims[2]
	for row := range rows {
		for column := range columns {
			var sum complex128
			for k := range rows {
				at, angle := 2*(k*columns+column), 2*math.Pi*float64(row*k%rows)/float64(rows)
				sum += complex(parts[at], parts[at+1]) * cmplx.Rect(1/float64(rows), angle)
			}
			y = append(y, float32(real(sum)), float32(imag(sum)))
		}
	}
	return y
}

func floats(t onnx.Tensor) (elements []float64) {
	for element := range slices.Chunk(t.Data, t.Shape.DType.Size()) {
		elements = append(elements, float(t.Shape.DType, element))
	}
	return elements
}
