package dnn

import (
	"cmp"
	"context"
	"slices"

	"github.com/streamexec/streamexec/dnn/dnndriver"
	"github.com/streamexec/streamexec/executor"
	"github.com/streamexec/streamexec/internal/base/errs"
	"github.com/streamexec/streamexec/internal/kernel/gpu"
	"github.com/streamexec/streamexec/internal/tune/plan"
	"github.com/streamexec/streamexec/tuning"
)

const embeddingName = "dnn: embedding"

// EmbeddingConfig describes looking up a row of a table for each index. It serves the forward and the backward pass.
// An index outside the table, such as -1 for padding, gives zeros and has no gradient.
type EmbeddingConfig struct {
	// Table is [rows, width]. Indices is I32 or I64, of any shape.
	Table, Indices executor.Shape
	Tuning         tuning.Options
}

// EmbeddingArgs holds the operands of the forward pass.
type EmbeddingArgs struct {
	Table, Indices, Y *executor.Tensor
}

// EmbeddingGradArgs holds the operands of the backward pass. Each row of DTable becomes the sum of the rows of DY that
// came from it, or 0, and is the same in every run.
type EmbeddingGradArgs struct {
	DY, Indices, DTable *executor.Tensor
}

type (
	// Embedding is a planned look-up.
	Embedding struct{ planned }
	// EmbeddingGrad is its planned backward pass.
	EmbeddingGrad struct{ planned }
)

// Output checks the config and returns the shape of Y: that of Indices, and then the width.
func (c EmbeddingConfig) Output() (y executor.Shape, err error) {
	if err := cmp.Or(checkFloat("table", c.Table), checkIndices("indices", c.Indices)); err != nil {
		return y, errs.In(embeddingName, err)
	}
	if c.Table.Rank() != 2 {
		return y, errs.Invalid("%s: table %v must be [rows, width]", embeddingName, c.Table.Dims)
	}
	y = c.Table.DType.Shape(slices.Concat(c.Indices.Dims, c.Table.Dims[1:])...)
	return y, errs.In(embeddingName+": output", y.Validate())
}

func (c EmbeddingConfig) plan(ctx context.Context, dev *executor.Device, backward bool) (*plan.Plan, error) {
	y, err := c.Output()
	if err != nil {
		return nil, err
	}
	p := dnndriver.Embedding{
		Backward: backward, DType: c.Table.DType, Indices: c.Indices.DType, Rows: c.Table.Dims[0], Width: c.Table.Dims[1], Count: c.Indices.Len(),
	}
	in, out := plan.In("Table", c.Table), plan.Out("Y", y)
	if backward {
		in, out = plan.In("DY", y), plan.Out("DTable", c.Table)
	}
	return plan.New(ctx, dev, plan.ClearedIfEmpty(in.Shape, plan.Problem{
		Name: embeddingName, Key: p, Operands: []plan.Operand{in, plan.In("Indices", c.Indices), out},
		Candidates: plan.Offers(dev, p, dnndriver.EmbeddingProvider.Embedding, gpu.Embedding),
	}), c.Tuning)
}

// NewEmbedding plans the forward pass.
func NewEmbedding(ctx context.Context, dev *executor.Device, c EmbeddingConfig) (*Embedding, error) {
	return as[Embedding](c.plan(ctx, dev, false))
}

// NewEmbeddingGrad plans the backward pass.
func NewEmbeddingGrad(ctx context.Context, dev *executor.Device, c EmbeddingConfig) (*EmbeddingGrad, error) {
	return as[EmbeddingGrad](c.plan(ctx, dev, true))
}

// Forward enqueues the look-up.
func (p *Embedding) Forward(s *executor.Stream, a EmbeddingArgs) error {
	return plan.OrZero(p).run(s, a.Table, a.Indices, a.Y)
}

// Close releases the plan, once the work that uses it has finished.
func (p *Embedding) Close() error { return plan.OrZero(p).plan.Close() }

// Backward enqueues the backward pass.
func (p *EmbeddingGrad) Backward(s *executor.Stream, a EmbeddingGradArgs) error {
	return plan.OrZero(p).run(s, a.DY, a.Indices, a.DTable)
}

// Close releases the plan, once the work that uses it has finished.
func (p *EmbeddingGrad) Close() error { return plan.OrZero(p).plan.Close() }
