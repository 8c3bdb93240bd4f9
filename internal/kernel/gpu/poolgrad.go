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
	by := func(t team) program {
		prog := p.program("windows", t, "winner.h", "pool_indexed.cu")
		prog.signature, prog.launches = signature{operands: 3}, t.launch("pool_indexed", p.jobs)
		prog.constants["COLUMN_MAJOR"] = problem.ColumnMajor
		return prog
	}
	return []driver.Candidate{by(p.electorate(p.team(desc))).orInHaste(p.general(by)).candidate()}
}

// PoolGrad offers the gradient of pooling.
func PoolGrad(desc driver.Description, problem dnndriver.PoolGrad) []driver.Candidate {
	const mostRereads = 16 // of each input, past which noting the winners surely pays
	p := newPool(problem.Pool)
	p.Window = backwardWindow(p.Window)
	gather := func(t team) program { return p.gradient("gather", t) }
	alone := gather(team{threads: blockSize, lanes: 1, stride: 1})
	if p.Mode != dnndriver.MaxPool {
		return []driver.Candidate{alone.orInHaste(p.general(gather, "INPUT_JOBS")).candidate()}
	}
	alone.fallback = readersOf(p.Window).turns*p.Window.Size.Count() > mostRereads
	noted := p.noted(p.electorate(p.team(desc)), p.tapType(executor.U8))
	noted.general = p.general(func(t team) program { return p.noted(t, p.tapType(executor.I32)) }, "INPUT_JOBS")
	return []driver.Candidate{noted.candidate(), alone.candidate()}
}

// noted finds each window's winner once, and leaves its tap in the workspace.
func (p pool) noted(t team, tap executor.DType) program {
	prog := p.gradient("note-gather", t)
	prog.constants["NOTED"], prog.constants["Tap"], prog.workspace = true, tap, p.jobs*p.vec*tap.Size()
	prog.launches = append(t.launch("pool_note", p.jobs), prog.launches...)
	return prog
}

// electorate returns a team that can find a window's winner. It compares taps as f32, so it needs them to be exact.
func (p pool) electorate(t team) team {
	if p.Window.Size.Count() > 1<<24 {
		t.lanes, t.stride = 1, 1
	}
	return t
}

// tapType holds any tap, and their count. It is no narrower than least.
func (p pool) tapType(least executor.DType) executor.DType {
	switch taps := p.Window.Size.Count(); {
	case taps <= math.MaxUint8:
		return least
	case taps <= math.MaxInt32:
		return executor.I32
	}
	return executor.I64
}

func (p pool) gradient(name string, t team) program {
	jobs := p.Batch * p.Channels * p.Window.In.Count() / p.vec
	prog := p.program(name, t, "readers.h", "winner.h", "pool_grad.cu")
	prog.signature = signature{operands: 3, workspace: true}
	prog.constants = merge(prog.constants, csource.Constants{"INPUT_JOBS": jobs, "NOTED": false, "Tap": p.tapType(executor.I32)})
	prog.launches = []launch{{"pool_grad", ceilDiv(jobs, blockSize), blockSize}}
	return prog
}
