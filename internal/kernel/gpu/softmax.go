package gpu

import (
	"github.com/streamexec/streamexec/dnn/dnndriver"
	"github.com/streamexec/streamexec/executor/driver"
	"github.com/streamexec/streamexec/internal/kernel/csource"
)

// Softmax offers softmax and its logarithm.
func Softmax(desc driver.Description, p dnndriver.Softmax) []driver.Candidate {
	return softmaxPass(desc, p, "softmax", 1, "softmax.cu")
}

// SoftmaxGrad offers their backward pass.
func SoftmaxGrad(desc driver.Description, p dnndriver.SoftmaxGrad) []driver.Candidate {
	return softmaxPass(desc, dnndriver.Softmax(p), "softmax_grad", 2, "rows.h", "softmax_grad.cu")
}

func softmaxPass(desc driver.Description, p dnndriver.Softmax, kernel string, inputs int, files ...string) []driver.Candidate {
	r := rowsAlong(p.DType, p.Channels)
	t := r.usualTeam(desc)
	return []driver.Candidate{program{
		name: "rows", files: files, signature: signature{operands: inputs + 1},
		constants: merge(r.constants(t, t.roomBeside(inputs)), csource.Constants{"LOG": p.Log}),
		launches:  t.launch(kernel, r.rows),
	}.candidate()}
}
