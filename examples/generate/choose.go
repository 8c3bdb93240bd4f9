package main

import (
	"context"
	"errors"

	"github.com/streamexec/streamexec/executor"
	"github.com/streamexec/streamexec/graph"
	"github.com/streamexec/streamexec/program"
)

// choice says how a token is chosen from the scores of all.
type choice struct {
	temperature, topP float64
	topK              int
	seed              uint64
}

// output ends a graph with the token for some scores, so that only it leaves the device. It is -1 if any is NaN.
func (c choice) output(g *graph.Graph, scores graph.Value) {
	scalar := func(x float64) graph.Value { return g.Fill(executor.F32.Shape(), x) }
	token := g.ArgMax(scores, -1, graph.ArgOptions{})
	if c.temperature > 0 {
		opts := graph.SampleOptions{Temperature: scalar(c.temperature), TopK: c.topK, Seed: c.seed}
		if c.topP > 0 {
			opts.TopP = scalar(c.topP)
		}
		token = g.Sample(scores, opts)
	}
	// Both ways prefer a NaN to any number.
	damaged := g.IsNaN(g.Gather(g.Reshape(scores, -1), token, 0))
	g.Output("token", g.Select(damaged, g.Fill(executor.I32.Shape(), -1), g.Cast(token, executor.I32)))
}

// callForToken runs a program of one input that [choice.output] has ended.
func callForToken[T executor.Element](ctx context.Context, stream *executor.Stream, p *program.Program, input []T) (_ int32, err error) {
	x, err := executor.Upload(stream, input, len(input))
	if err != nil {
		return 0, err
	}
	defer func() { err = errors.Join(err, x.Free()) }()
	outputs, err := p.Call(ctx, stream, []*executor.Tensor{x})
	if err != nil {
		return 0, err
	}
	token, err := executor.Download[int32](ctx, stream, outputs[0])
	if err = errors.Join(err, outputs[0].Free()); err != nil {
		return 0, err
	}
	if token[0] < 0 {
		return 0, errors.New("the model's scores are not numbers: its weights may be damaged, or overflow their type")
	}
	return token[0], nil
}

// chooser makes the choice for a model that only gives scores.
type chooser struct {
	choice
	stream *executor.Stream
	opts   program.Options
	// program is compiled for the first scores.
	program *program.Program
}

func (c *chooser) choose(ctx context.Context, scores []float32) (_ int32, err error) {
	if c.program == nil {
		g := graph.New()
		c.output(g, g.Input("scores", executor.F32.Shape(len(scores))))
		if c.program, err = program.Compile(ctx, c.stream.Device(), g, c.opts); err != nil {
			return 0, err
		}
	}
	return callForToken(ctx, c.stream, c.program, scores)
}

func (c *chooser) Close() error {
	if c.program == nil {
		return nil
	}
	return c.program.Close()
}
