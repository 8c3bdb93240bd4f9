package gpu

import (
	"cmp"
	"fmt"
	"math/bits"

	"github.com/streamexec/streamexec/blas/blasdriver"
	"github.com/streamexec/streamexec/dnn/dnndriver"
	"github.com/streamexec/streamexec/executor"
	"github.com/streamexec/streamexec/executor/driver"
	"github.com/streamexec/streamexec/internal/kernel/csource"
)

// quantized is a product with a quantised operand, for src/quantized.h.
type quantized struct {
	blasdriver.QuantizedGEMM
	// conv is set if the rows of A are an image's patches.
	conv *dnndriver.QuantizedConv
}

// QuantizedGEMM offers products with a quantised operand.
func QuantizedGEMM(desc driver.Description, p blasdriver.QuantizedGEMM) []driver.Candidate {
	return quantized{p, nil}.candidates(desc)
}

// QuantizedConv offers convolutions of integers, which are products that read each patch where it lies.
func QuantizedConv(desc driver.Description, p dnndriver.QuantizedConv) []driver.Candidate {
	return quantized{p.Product, &p}.candidates(desc)
}

func (q quantized) candidates(desc driver.Description) []driver.Candidate {
	const streamedRows, columnsEach = 32, 4
	switch {
	case q.N < columnsEach:
		return []driver.Candidate{q.streamed(1).candidate()}
	case q.M <= streamedRows:
		return []driver.Candidate{q.streamed(columnsEach).candidate(), q.streamed(columnsEach / 2).candidate()}
	default:
		return append(q.onMatrixUnits(desc), q.tiled(desc).candidate())
	}
}

// DecodeB returns a pass that writes the values of B to the workspace, in the type of A.
func DecodeB(p blasdriver.QuantizedGEMM) driver.Candidate {
	q := quantized{p, nil}
	run := q.run(packBytes / p.DType.Size())
	pass := q.program("decode", "quantized_decode.cu", run)
	pass.signature.workspace = true
	pass.launches = []launch{{"quantized_decode", ceilDiv(p.Batch*p.N*p.K/run, blockSize), blockSize}}
	return pass.orInHaste(func() program { return q.withAnyRows(pass) }).candidate()
}

// run returns the most successive codes, up to a power of two, that are aligned in every row and lie in one group.
func (q quantized) run(most int) int {
	lengths := q.K | most
	if q.Groups() > 1 {
		lengths |= q.Group
	}
	if c := q.conv; c != nil && c.Layout == dnndriver.NHWC {
		lengths |= c.InChannels / q.Batch
	} else if c != nil {
		lengths |= 1
	}
	return 1 << bits.TrailingZeros(uint(lengths))
}

func (q quantized) program(name, file string, run int) program {
	weights, results := q.Batch*q.N*q.K, q.Batch*q.M*q.N
	files, places := []string{"quantized_rows.h"}, csource.Constants{"Index": csource.Index(q.Batch*q.M*q.K, weights, results)}
	if c := q.conv; c != nil {
		files = []string{"window.h", "quantized_patches.h"}
		places = windowConstants(c.Window, c.Layout, c.Batch*c.InChannels*c.Window.In.Count(), weights, results)
	}
	return program{
		name: name, files: append(files, "quantized.h", file), signature: signature{operands: 9},
		constants: merge(places, csource.Constants{
			"T": q.DType, "Code": q.Codes, "Result": q.Result,
			"Bias": cmp.Or(q.Bias, q.Result), "Scale": cmp.Or(q.Scale, executor.F32), "Zero": cmp.Or(q.Zero, executor.U8),
			"BATCH": q.Batch, "M": q.M, "N": q.N, "K": q.K, "BITS": q.Bits, "ROW_BYTES": q.RowBytes(), "GROUP": q.Group, "GROUPS": q.Groups(),
			"SIGNED": q.Codes == executor.I8, "FLOAT8": q.Codes.IsFloat8(), "E4M3": q.Codes == executor.F8E4M3, "LEVELS": q.Levels,
			"ZERO": q.Zero != 0, "ZERO_A": q.ZeroA, "ZERO_C": q.ZeroC, "BIAS": q.Bias != 0, "RELU": q.Relu, "RUN": run, "THREADS": blockSize,
		}),
	}
}

// withAnyRows returns a program that takes M, and an image's sizes, as arguments.
func (q quantized) withAnyRows(p program) program {
	if q.conv != nil {
		return p.withAnyImage("M")
	}
	return p.withSizes("M")
}

// streamed gives a team some rows of B, which it reads once, and a band of A's rows.
func (q quantized) streamed(columns int) program {
	const mostRows, mostLanes, mostRuns, generalRows = 8, 32, 8, 4
	run := q.run(packBytes * 8 / q.Bits)
	by := func(lanes, rows, depth int) program {
		t := team{threads: blockSize, lanes: lanes, stride: 1}
		p := q.program(fmt.Sprint("streamed", columns), "quantized_streamed.cu", run)
		p.constants = merge(p.constants, t.constants(), csource.Constants{"ROWS": rows, "COLUMNS": columns, "DEPTH": depth})
		p.launches = t.launch("quantized_streamed", q.Batch*ceilDiv(q.M, rows)*ceilDiv(q.N, columns))
		return p
	}
	usualLanes := min(ceilPow2(max(q.K/run, 1)), mostLanes)
	lanes := usualLanes
	if q.M > mostLanes && q.K < mostLanes {
		lanes = 1 // There are rows enough to fill the device, and too few terms to share.
	}
	// With few rows there is little arithmetic to hide a load behind, so a lane starts several at once.
	depth := 1
	if step := lanes * run; q.M <= 2 && q.K%step == 0 {
		depth = 1 << bits.TrailingZeros(uint(q.K/step|mostRuns/max(columns, 2)))
	}
	exact := by(lanes, ceilDiv(q.M, ceilDiv(q.M, mostRows)), depth)
	return exact.orInHaste(func() program { return q.withAnyRows(by(usualLanes, generalRows, 1)) })
}

// tiled is a fallback, since it leaves the matrix units idle.
func (q quantized) tiled(desc driver.Description) program {
	const large, small = 128, 64
	blocks := func(side int) int { return q.Batch * ceilDiv(q.M, side) * ceilDiv(q.N, side) }
	by := func(side int) program {
		p := q.program(fmt.Sprint("tile", side), "quantized_tiled.cu", q.run(4))
		p.fallback, p.constants["SIDE"] = true, side
		p.launches = []launch{{"quantized_tiled", blocks(side), blockSize}}
		return p
	}
	side := large
	if min(q.M, q.N) <= small || blocks(large) < max(desc.ComputeUnits, 2) {
		side = small
	}
	return by(side).orInHaste(func() program { return q.withAnyRows(by(small)) })
}
