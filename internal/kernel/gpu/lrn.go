package gpu

import (
	"github.com/streamexec/streamexec/dnn/dnndriver"
	"github.com/streamexec/streamexec/executor/driver"
	"github.com/streamexec/streamexec/internal/kernel/csource"
)

// LRN offers local response normalisation.
func LRN(_ driver.Description, p dnndriver.LRN) []driver.Candidate {
	c, kernel, operands := p.Channels, "lrn", 2
	if p.Backward {
		kernel, operands = "lrn_grad", 3
	}
	jobs := c.Outer * c.Count * c.Inner
	exact := program{
		name: "elements", files: []string{"lrn.cu"}, signature: signature{operands: operands},
		constants: csource.Constants{
			"T": p.DType, "Index": csource.Index(jobs), "THREADS": blockSize, "JOBS": jobs, "CHANNELS": c.Count, "INNER": c.Inner,
			"BEFORE": min((p.Size-1)/2, c.Count-1), "AFTER": min(p.Size/2, c.Count-1),
			"SCALE": float32(p.Alpha / float64(p.Size)), "BETA": float32(p.Beta), "BIAS": float32(p.Bias),
		},
		launches: []launch{{kernel, ceilDiv(jobs, blockSize), blockSize}},
	}
	return []driver.Candidate{exact.orInHaste(func() program { return exact.withSizes("JOBS", "INNER") }).candidate()}
}
