package gpu

import "github.com/streamexec/streamexec/internal/kernel/csource"

// team holds the arguments of Team in src/block.h: in a block of threads, lanes that are stride apart share a job.
type team struct{ threads, lanes, stride int }

func (t team) constants() csource.Constants {
	return csource.Constants{"THREADS": t.threads, "LANES": t.lanes, "STRIDE": t.stride}
}

func (t team) launch(kernel string, jobs int) []launch {
	return []launch{{kernel, ceilDiv(jobs, t.threads/t.lanes), t.threads}}
}
