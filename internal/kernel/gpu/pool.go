package gpu

import (
	"github.com/streamexec/streamexec/dnn/dnndriver"
	"github.com/streamexec/streamexec/executor/driver"
	"github.com/streamexec/streamexec/internal/kernel/csource"
)

// Pool offers pooling.
func Pool(desc driver.Description, problem dnndriver.Pool) []driver.Candidate {
	p := newPool(problem)
	by := func(t team) program {
		prog := p.program("windows", t, "pool.cu")
		prog.signature, prog.launches = signature{operands: 2}, t.launch("pool", p.jobs)
		return prog
	}
	return []driver.Candidate{by(p.team(desc)).orInHaste(p.general(by)).candidate()}
}

// pool is a problem whose output is jobs packs of vec channels.
type pool struct {
	dnndriver.Pool
	vec, jobs int
}

func newPool(p dnndriver.Pool) pool {
	vec := 1
	if p.Layout == dnndriver.NHWC {
		vec = packLength(p.DType, p.Channels)
	}
	return pool{p, vec, p.Batch * p.Channels * p.Window.Out.Count() / vec}
}

func (p pool) program(name string, t team, files ...string) program {
	window := windowConstants(p.Window, p.Layout, p.Batch*p.Channels*p.Window.In.Count(), p.jobs*p.vec)
	return program{
		name: name, files: append([]string{"window.h"}, files...),
		constants: merge(window, t.constants(), csource.Constants{
			"T": p.DType, "CHANNELS": p.Channels, "VEC": p.vec, "JOBS": p.jobs,
			"MAX": p.Mode == dnndriver.MaxPool, "COUNT_PADDING": p.Mode == dnndriver.PaddedAveragePool,
		}),
	}
}

// general returns the form of a program for any image. Even the window may follow the image's size.
func (p pool) general(by func(team) program, names ...string) func() program {
	return func() program {
		sizes := append([]string{"JOBS"}, names...)
		for _, axis := range windowAxes {
			sizes = append(sizes, "SIZE"+axis, "STRIDE"+axis, "DILATION"+axis)
		}
		return by(p.electorate(team{blockSize, 4, 1})).withAnyImage(sizes...)
	}
}

// team shares a large window among threads where they would otherwise be too few, or would read far apart.
func (p pool) team(desc driver.Description) team {
	const fewestTaps = 8 // for each lane
	t, taps := team{threads: blockSize, lanes: 1, stride: 1}, p.Window.Size.Count()
	if taps <= 2*fewestTaps {
		return t
	}
	wanted := ceilPow2(ceilDiv(max(desc.ComputeUnits, 1)*1024, p.jobs))
	if p.Layout == dnndriver.NHWC {
		t.stride = min(ceilPow2(p.Channels/p.vec), 8)
	} else if p.Window.Out[2] == 1 {
		wanted = max(wanted, 32)
	}
	t.lanes = min(wanted, ceilPow2(ceilDiv(taps, fewestTaps)), blockSize/t.stride)
	return t
}
