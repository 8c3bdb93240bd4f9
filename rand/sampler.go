package rand

import (
	"context"
	"errors"
	"reflect"

	"github.com/streamexec/streamexec/executor"
	"github.com/streamexec/streamexec/internal/base/errs"
	"github.com/streamexec/streamexec/internal/kernel/gpu"
	"github.com/streamexec/streamexec/internal/tune/plan"
	"github.com/streamexec/streamexec/rand/randdriver"
	"github.com/streamexec/streamexec/tuning"
)

const samplerName = "rand: sampler"

// SamplerConfig describes filling a tensor with independent values.
type SamplerConfig struct {
	Y            executor.Shape
	Distribution Distribution
	Tuning       tuning.Options
}

// Sampler is a plan for drawing values from a generator.
type Sampler struct {
	generator *Generator
	plan      *plan.Plan
	// words is the shape of what a vendor's generator supplies for each draw.
	words executor.Shape
}

func (c SamplerConfig) problem() (p randdriver.Sample, err error) {
	if !reflect.Indirect(reflect.ValueOf(c.Distribution)).IsValid() { // A pointer to a distribution is one too.
		return p, errs.Invalid("the distribution is nil")
	}
	if err := c.Y.Validate(); err != nil {
		return p, errs.In("output", err)
	}
	p, err = c.Distribution.sample(c.Y.DType)
	p.DType, p.Count = c.Y.DType, c.Y.Len()
	return p, err
}

// NewSampler plans drawing from a generator, which any number of samplers may share.
func NewSampler(ctx context.Context, g *Generator, c SamplerConfig) (*Sampler, error) {
	if err := g.check(); err != nil {
		return nil, errs.In(samplerName, err)
	}
	problem, err := c.problem()
	if err != nil {
		return nil, errs.In(samplerName, err)
	}
	problem.Given = g.vendor != nil
	sampler := &Sampler{generator: g, words: executor.U32.Shape(problem.Blocks(), 4)}
	candidates := plan.Offers(g.dev, problem, randdriver.SampleProvider.Sample, gpu.Sample)
	if problem.Count == 0 {
		candidates = plan.Nothing
	}
	sampler.plan, err = plan.New(ctx, g.dev, plan.Problem{
		Name: samplerName, Key: problem, Candidates: candidates,
		Operands: []plan.Operand{
			plan.Out("the generator's state", executor.U64.Shape(3)).If(!problem.Given),
			plan.In("the generator's words", sampler.words).If(problem.Given), plan.Out("Y", c.Y),
		},
	}, c.Tuning)
	if err != nil {
		return nil, err
	}
	return sampler, nil
}

// Fill enqueues drawing y, which is contiguous and of the configured shape.
// With a vendor's generator, the bits pass through temporary memory from the stream's pool.
func (p *Sampler) Fill(s *executor.Stream, y *executor.Tensor) (err error) {
	if p == nil || p.generator == nil {
		return errs.Invalid("%s: the sampler must come from NewSampler", samplerName)
	}
	if p.generator.vendor == nil {
		return p.plan.Run(s, []*executor.Tensor{p.generator.state, nil, y})
	}
	if _, err := s.Done(); errors.Is(err, executor.ErrCapturing) {
		return errs.Of(executor.ErrCapturing, "%s: a command buffer cannot advance a vendor's generator: use NewPhilox", samplerName)
	}
	words, err := executor.NewTensor(s, p.words)
	if err != nil {
		return errs.In(samplerName, err)
	}
	defer func() { err = errors.Join(err, words.Free()) }()
	if count := p.words.Len(); count > 0 {
		if err := s.Submit(p.generator.vendor, []*executor.Buffer{words.Buffer()}, float64(count)); err != nil {
			return err
		}
	}
	return p.plan.Run(s, []*executor.Tensor{nil, words, y})
}

// Report lists the plan's candidates and says which it uses.
func (p *Sampler) Report() tuning.Report { return p.plan.Report() }

// Close releases the plan, once the work that uses it has finished. It leaves the generator open.
func (p *Sampler) Close() error { return plan.OrZero(p).plan.Close() }
