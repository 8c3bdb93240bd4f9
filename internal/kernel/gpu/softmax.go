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
	by := func(r rowSet, t team, room int) program {
		return program{
			name: "rows", files: files, signature: signature{operands: inputs + 1},
			constants: merge(r.constants(t, room), csource.Constants{"LOG": p.Log}),
			launches:  t.launch(kernel, r.rows),
		}
	}
	t := r.usualTeam(desc)
	exact := by(r, t, t.roomBeside(inputs))
	exact.general = func() program {
		plain := r
		plain.vec = 1
		return by(plain, team{blockSize, 64, 1}, 0).withSizes("ROWS", "COUNT", "INNER", "RUN", "EACH")
	}
	return []driver.Candidate{exact.candidate()}
}
