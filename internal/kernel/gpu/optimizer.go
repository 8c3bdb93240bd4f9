package gpu

import (
	"cmp"
	"math"

	"github.com/streamexec/streamexec/dnn/dnndriver"
	"github.com/streamexec/streamexec/executor"
	"github.com/streamexec/streamexec/executor/driver"
	"github.com/streamexec/streamexec/internal/kernel/csource"
)

// Optimizer offers a step of SGD or AdamW.
func Optimizer(_ driver.Description, p dnndriver.Optimizer) []driver.Candidate {
	return optimizer(p, false)
}

// SkippableOptimizer offers a step that a flag in device memory can call off.
func SkippableOptimizer(_ driver.Description, p dnndriver.SkippableOptimizer) []driver.Candidate {
	return optimizer(p.Optimizer, true)
}

func optimizer(p dnndriver.Optimizer, skippable bool) []driver.Candidate {
	log := func(beta float64) float32 { return float32(math.Log(max(beta, math.SmallestNonzeroFloat32))) }
	return []driver.Candidate{program{
		name: "pieces", files: []string{"optimizer.cu"}, signature: signature{operands: 6},
		constants: csource.Constants{
			"Index": csource.Index(p.Pieces), "THREADS": blockSize, "PIECES": p.Pieces,
			"G": p.Gradients, "H": cmp.Or(p.Half, executor.F16), "HALF": p.Half != 0, "SCALED": p.ScaleGradients, "SKIPPABLE": skippable,
			"ADAM": p.AdamW, "MOMENT": p.HasMoment(), "NESTEROV": p.Nesterov, "EPSILON": float32(p.Epsilon),
			"BETA1": p.Beta1, "BETA2": p.Beta2, "LOG_BETA1": log(p.Beta1), "LOG_BETA2": log(p.Beta2),
		},
		launches: []launch{{"optimize", p.Pieces, blockSize}},
	}.candidate()}
}
