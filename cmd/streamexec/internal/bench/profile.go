package bench

import (
	"context"

	"github.com/streamexec/streamexec/program"
)

// Step is one row of a profile.
type Step struct {
	Name       string  `json:"name"`
	Operation  string  `json:"operation"`
	Candidate  string  `json:"candidate"`
	US         float64 `json:"us"`
	FloorUS    float64 `json:"floor_us"`
	Bytes      int     `json:"bytes"`
	Operations float64 `json:"operations"`
}

// profile returns each step's median time within whole runs, which begin with an empty cache.
func (r *Runner) profile(ctx context.Context, p *program.Program, o operands) ([]Step, error) {
	const runs = 5
	report := p.Report()
	timings := make([]timing, len(report.Steps))
	for range runs {
		if err := r.stream.Memset(r.flush, 0); err != nil {
			return nil, err
		}
		times, err := p.Profile(ctx, r.stream, o.inputs, o.outputs)
		if err != nil {
			return nil, err
		}
		for i, elapsed := range times {
			timings[i].batches = append(timings[i].batches, elapsed.Seconds()*1e6)
		}
	}
	steps := make([]Step, len(report.Steps))
	for i, s := range report.Steps {
		floor, err := r.floorOf(ctx, s.Bytes, s.Operations, s.DType)
		if err != nil {
			return nil, err
		}
		median, _, _ := timings[i].summary()
		steps[i] = Step{s.Name, s.Operation, s.Tuning.Chosen, median, floor, s.Bytes, s.Operations}
	}
	return steps, nil
}
