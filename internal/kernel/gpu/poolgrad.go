package gpu

import (
	"math"

	"github.com/streamexec/streamexec/dnn/dnndriver"
	"github.com/streamexec/streamexec/executor"
	"github.com/streamexec/streamexec/executor/driver"
	"github.com/streamexec/streamexec/internal/kernel/csource"
)

// IndexedPool offers max pooling with indices.
func IndexedPool(desc driver.Description, problem dnndriver.IndexedPool) []driver.Candidate {
	p := newPool(problem.Pool)
	t := p.electorate(desc)
	prog := p.program("windows", t, "winner.h", "pool_indexed.cu")
	prog.signature, prog.launches = signature{operands: 3}, t.launch("pool_indexed", p.jobs)
	prog.constants["COLUMN_MAJOR"] = problem.ColumnMajor
	return []driver.Candidate{prog.candidate()}
}

// PoolGrad offers the gradient of pooling.
func PoolGrad(desc driver.Description, problem dnndriver.PoolGrad) []driver.Candidate {
	const mostRereads = 16 // of each input, past which noting the winners surely pays
	p := newPool(problem.Pool)
	p.Window = backwardWindow(p.Window)
	alone := p.gradient("gather", team{threads: blockSize, lanes: 1, stride: 1})
	if p.Mode != dnndriver.MaxPool {
		return []driver.Candidate{alone.candidate()}
	}
	alone.fallback = readersOf(p.Window).turns*p.Window.Size.Count() > mostRereads

	t := p.electorate(desc)
	noted := p.gradient("note-gather", t)
	noted.constants["NOTED"], noted.workspace = true, p.jobs*p.vec*p.tapType().Size()
	noted.launches = append(t.launch("pool_note", p.jobs), noted.launches...)
	return []driver.Candidate{noted.candidate(), alone.candidate()}
}

// electorate is the team that finds a window's winner. It compares taps as f32, so it needs them to be exact.
func (p pool) electorate(desc driver.Description) team {
	t := p.team(desc)
	if p.Window.Size.Count() > 1<<24 {
		t.lanes, t.stride = 1, 1
	}
	return t
}

// tapType holds any tap, and their count.
func (p pool) tapType() executor.DType {
	switch taps := p.Window.Size.Count(); {
	case taps <= math.MaxUint8:
		return executor.U8
	case taps <= math.MaxInt32:
		return executor.I32
	}
	return executor.I64
}

func (p pool) gradient(name string, t team) program {
	jobs := p.Batch * p.Channels * p.Window.In.Count() / p.vec
	prog := p.program(name, t, "readers.h", "winner.h", "pool_grad.cu")
	prog.signature = signature{operands: 3, workspace: true}
	prog.constants = merge(prog.constants, csource.Constants{"INPUT_JOBS": jobs, "NOTED": false, "Tap": p.tapType()})
	prog.launches = []launch{{"pool_grad", ceilDiv(jobs, blockSize), blockSize}}
	return prog
}
