package conformance

import (
	"errors"
	"fmt"

	"github.com/streamexec/streamexec/conformance/internal/reference"
	"github.com/streamexec/streamexec/dnn"
	"github.com/streamexec/streamexec/executor"
)

// descent is a few steps of an optimiser. Its type is that of the gradients.
type descent struct {
	name                   string
	adam, nesterov, scaled bool
	momentum               float64
	half                   executor.DType
	// taken counts the steps before these. extra adds that many small parameters.
	taken, extra int
	mode         mode
	// skips puts a step that is called off before each of the others.
	skips bool
}

var descents = []descent{
	{name: "plain"},
	{name: "momentum-half-copy", momentum: 0.9, scaled: true, half: executor.F16},
	{name: "nesterov", momentum: 0.8, nesterov: true, mode: misaligned},
	{name: "first-steps", adam: true, extra: 40, mode: captured},
	{name: "late-half-copy", adam: true, taken: 700, scaled: true, half: executor.F16, mode: misaligned},
	{name: "half-copy", adam: true, taken: 5, half: executor.BF16},
	{name: "skips", adam: true, taken: 2, skips: true, mode: captured},
}

const (
	descentSteps  = 3
	learningRate  = 0.125
	weightDecay   = 0.0625
	gradientScale = 0.25
)

func optimizerCases() (cases []Case) {
	for i, d := range descents {
		operation := "dnn/sgd"
		if d.adam {
			operation = "dnn/adamw"
		}
		cases = append(cases, flat(operation, inTurn(i), d.name, d.mode, Small, d.run))
	}
	return cases
}

func (d descent) after(p reference.Trained, gradient reference.Array, decay float64) reference.Trained {
	if d.scaled {
		gradient = reference.Mul(gradient, reference.Scalar(gradientScale))
	}
	for step := range descentSteps {
		if d.adam {
			p = p.AdamW(gradient, d.taken+step+1, learningRate, decay, 0.9, 0.999, 1e-8)
		} else {
			p = p.SGD(gradient, learningRate, decay, d.momentum, d.nesterov)
		}
	}
	return p
}

// parameter adds the i'th to the rig. Every third has neither decay nor a half copy.
func (d descent) parameter(r *rig, dtype executor.DType, i, length int) dnn.Parameter {
	name := func(field string) string { return fmt.Sprintf("%s of parameter %d", field, i) }
	gradient, exempt, decay := r.normal(dtype, 0, 1, length), i%3 == 2, weightDecay
	if exempt {
		decay = 0
	}
	before := reference.Trained{
		Value: r.normal(executor.F32, 0, 1, length), Moment: r.normal(executor.F32, 0, 1, length), SecondMoment: r.normal(executor.F32, 1, 0.1, length),
	}
	after := d.after(before, gradient, decay)
	p := dnn.Parameter{
		Value: r.updated(name("Value"), executor.F32, before.Value, after.Value), Gradient: r.input(name("Gradient"), dtype, gradient), NoDecay: exempt,
	}
	if d.adam || d.momentum != 0 {
		p.Moment = r.updated(name("Moment"), executor.F32, before.Moment, after.Moment)
	}
	if d.adam {
		p.SecondMoment = r.updated(name("SecondMoment"), executor.F32, before.SecondMoment, after.SecondMoment)
	}
	if d.half != 0 && !exempt {
		p.Half = r.output(name("Half"), d.half, after.Value)
	}
	return p
}

func (d descent) run(r *rig, dtype executor.DType) {
	lengths := ints{1, 11003, 64, 0, 4096, 7}
	for range d.extra {
		lengths = append(lengths, 1+r.random.IntN(100))
	}
	var parameters []dnn.Parameter
	for i, length := range lengths {
		parameters = append(parameters, d.parameter(r, dtype, i, length))
	}
	args := dnn.OptimizerArgs{LearningRate: r.vector("LearningRate", reference.Scalar(learningRate))}
	if d.scaled {
		args.GradientScale = r.vector("GradientScale", reference.Scalar(gradientScale))
	}
	var yes *executor.Tensor
	if d.skips {
		args.Skip = r.verbatim("Skip", executor.Bool.Shape(), []byte{0}, []byte{0})
		yes = r.verbatim("Skip of the other steps", executor.Bool.Shape(), []byte{1}, []byte{1})
	}
	steps := func(o *dnn.Optimizer, s *executor.Stream, args dnn.OptimizerArgs) (err error) {
		for range descentSteps {
			if skipped := args; d.skips {
				skipped.Skip = yes
				err = errors.Join(err, o.Step(s, skipped))
			}
			err = errors.Join(err, o.Step(s, args))
		}
		return err
	}
	if !d.adam {
		config := dnn.SGDConfig{Parameters: parameters, Momentum: d.momentum, WeightDecay: weightDecay, Nesterov: d.nesterov, ScaleGradients: d.scaled}
		everyCandidate(r, dnn.NewSGD, &config, &config.Tuning, steps, args)
		return
	}
	args.Steps = r.verbatim("Steps", executor.I64.Shape(), integerBytes(executor.I64, d.taken), integerBytes(executor.I64, d.taken+descentSteps))
	config := dnn.AdamWConfig{Parameters: parameters, WeightDecay: weightDecay, ScaleGradients: d.scaled, Skippable: d.skips}
	everyCandidate(r, dnn.NewAdamW, &config, &config.Tuning, steps, args)
}
