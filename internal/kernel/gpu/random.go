package gpu

import (
	"github.com/streamexec/streamexec/dnn/dnndriver"
	"github.com/streamexec/streamexec/executor"
	"github.com/streamexec/streamexec/executor/driver"
	"github.com/streamexec/streamexec/internal/kernel/csource"
	"github.com/streamexec/streamexec/rand/randdriver"
)

// philox returns a program that makes count elements from some blocks of words, and then moves the generator past them.
func philox(kernel string, t executor.DType, count, blocks, perThread int, constants csource.Constants) program {
	return program{
		name: "philox", files: []string{"philox.h", kernel + ".cu"}, signature: signature{operands: 4},
		constants: merge(constants, csource.Constants{
			"T": t, "Index": csource.Index(count), "THREADS": blockSize, "COUNT": count, "BLOCKS": blocks, "N": perThread,
		}),
		launches: []launch{threadEach(kernel, ceilDiv(count, perThread)), {"advance", 1, 1}},
	}
}

// Sample offers random numbers.
func Sample(_ driver.Description, p randdriver.Sample) []driver.Candidate {
	wide := executor.F32
	if p.DType == executor.F64 {
		wide = executor.F64
	}
	prog := philox("sample", p.DType, p.Count, p.Blocks(), max(packBytes/p.DType.Size(), p.PerBlock()), csource.Constants{
		"Distribution": csource.Type("struct " + p.Kind.String()), "F": wide, "PER_BLOCK": p.PerBlock(), "GIVEN": p.Given,
		"SHIFT": p.Shift, "SCALE": p.Scale, "LOWEST": p.Lowest, "HIGHEST": p.Highest,
		"BELOW": p.Below, "WITHIN": p.Within, "ABOVE": p.Above, "THRESHOLD": int(p.Threshold),
	})
	if p.Given {
		prog.name, prog.launches = "given", prog.launches[:1]
	}
	return []driver.Candidate{prog.candidate()}
}

// Dropout offers the forward pass of dropout.
func Dropout(_ driver.Description, p dnndriver.Dropout) []driver.Candidate {
	return []driver.Candidate{philox("dropout", p.DType, p.Count, ceilDiv(p.Count, 4), packBytes/p.DType.Size(), csource.Constants{
		"THRESHOLD": int(p.Threshold), "FACTOR": p.Factor, "MASK": p.Mask,
	}).candidate()}
}
