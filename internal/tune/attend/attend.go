// Package attend plans attention: that of package dnn, and the fuller kind that the compiler makes.
package attend

import (
	"context"
	"slices"

	"github.com/streamexec/streamexec/dnn/dnndriver"
	"github.com/streamexec/streamexec/executor"
	"github.com/streamexec/streamexec/executor/driver"
	"github.com/streamexec/streamexec/internal/base/errs"
	"github.com/streamexec/streamexec/internal/base/haste"
	"github.com/streamexec/streamexec/internal/kernel/joined"
	"github.com/streamexec/streamexec/internal/tune/plan"
)

// Name begins errors, and keys among the tuning results.
const Name = "dnn: attention"

// Config is attention's settings, with those that only the compiler gives it. The backward pass takes Spans alone.
type Config struct {
	Settings
	Placed Placement
	// Cap and Spans are those of [joined.Attention].
	Cap   float64
	Spans bool
}

// Placement, unless it is the zero value, says where Q, K, V and Y lie, in place of the layout.
type Placement struct {
	// Inputs are the shapes of the first three operands, of which the last two may be absent. Output is that of Y.
	Inputs     [3]executor.Shape
	Output     executor.Shape
	Q, K, V, Y dnndriver.HeadView
}

// IsSet reports whether it is not the zero value.
func (p Placement) IsSet() bool { return p.Output.DType != 0 }

// Shapes has the fields of dnn.AttentionShapes.
type Shapes struct{ Y, LogSumExp, QKV executor.Shape }

// Shapes checks the config and returns the shapes of the other operands.
func (c Config) Shapes() (Shapes, error) {
	p, err := c.plain(false)
	if err != nil {
		return Shapes{}, errs.In(Name, err)
	}
	return c.shapes(p), nil
}

func (c Config) shapes(p dnndriver.Attention) Shapes {
	s := Shapes{
		Y:         p.DType.Shape(p.Batch, c.Q.Dims[1], c.Q.Dims[2], p.ValueSize),
		LogSumExp: executor.F32.Shape(p.Batch, p.Heads, p.Queries),
	}
	switch {
	case c.Placed.IsSet():
		s.Y = c.Placed.Output
	case c.Layout == dnndriver.PackedQKV:
		s.QKV = p.DType.Shape(p.Batch, p.Queries, p.Heads*p.KeySize+p.KeyHeads*(p.KeySize+p.ValueSize))
	}
	return s
}

func (c Config) problem(backward bool) (joined.Attention, error) {
	plain, err := c.plain(backward)
	if err != nil {
		return joined.Attention{}, errs.In(Name, err)
	}
	p := joined.PlainAttention(dnndriver.RaggedAttention{Attention: plain, Lengths: c.Lengths})
	if c.paged() && p.Keys > 0 {
		p = p.InPages(c.K.Dims[0], p.Keys/c.Pages.Dims[1])
	}
	if p.Cap, p.Spans = c.Cap, c.Spans; c.Placed.IsSet() {
		p = p.Through(c.Placed.Q, c.Placed.K, c.Placed.V, c.Placed.Y)
	}
	return p, nil
}

// inputs describes Q, K and V, or their gradients.
func (c Config) inputs(s Shapes, prefix string, output bool) (operands []plan.Operand) {
	names, shapes := [3]string{"Q", "K", "V"}, [3]executor.Shape{c.Q, c.K, c.V}
	switch {
	case c.Placed.IsSet():
		shapes = c.Placed.Inputs
	case c.Layout == dnndriver.PackedQKV:
		names[0], shapes = "QKV", [3]executor.Shape{s.QKV}
	}
	for i, name := range names {
		operands = append(operands, plan.Operand{Name: prefix + name, Shape: shapes[i], Output: output})
	}
	return operands
}

// New plans the forward pass, whose operands are those of [joined.Attention].
func New(ctx context.Context, dev *executor.Device, c Config) (*plan.Plan, error) {
	p, err := c.problem(false)
	if err != nil {
		return nil, err
	}
	s := c.shapes(p.Attention)
	return c.plan(ctx, dev, p, append(c.inputs(s, "", false),
		plan.In("Mask", c.Mask), plan.Out("Y", s.Y), plan.Out("LogSumExp", s.LogSumExp).If(p.Statistics),
		plan.In("Lengths", c.Lengths.Shape(p.Batch)).If(c.Lengths != 0), plan.In("Spans", SpansOf(c.Mask)).If(c.Spans),
		plan.In("Pages", c.Pages)))
}

// Args holds the operands of the forward pass.
type Args struct{ Q, K, V, Mask, Y, LogSumExp, Lengths, Spans, Pages *executor.Tensor }

// Forward enqueues a plan that [New] made.
func Forward(p *plan.Plan, s *executor.Stream, a Args) error {
	return p.Run(s, []*executor.Tensor{a.Q, a.K, a.V, a.Mask, a.Y, a.LogSumExp, a.Lengths, a.Spans, a.Pages})
}

// NewGrad plans the backward pass, whose operands are those of [dnndriver.Attention] and then any spans.
func NewGrad(ctx context.Context, dev *executor.Device, c Config) (*plan.Plan, error) {
	p, err := c.problem(true)
	if err != nil {
		return nil, err
	}
	s := c.shapes(p.Attention)
	saved := []plan.Operand{plan.In("Mask", c.Mask), plan.In("Y", s.Y), plan.In("LogSumExp", s.LogSumExp), plan.In("DY", s.Y)}
	operands := slices.Concat(c.inputs(s, "", false), saved, c.inputs(s, "D", true))
	if c.Spans {
		operands = append(operands, plan.In("Spans", SpansOf(c.Mask)))
	}
	return c.plan(ctx, dev, p, operands)
}

// GradArgs holds the operands of the backward pass.
type GradArgs struct {
	Args
	DY, DQ, DK, DV *executor.Tensor
}

// Backward enqueues a plan that [NewGrad] made.
func Backward(p *plan.Plan, s *executor.Stream, a GradArgs) error {
	tensors := []*executor.Tensor{a.Q, a.K, a.V, a.Mask, a.Y, a.LogSumExp, a.DY, a.DQ, a.DK, a.DV, a.Spans}
	if a.Spans == nil {
		tensors = tensors[:len(tensors)-1]
	}
	return p.Run(s, tensors)
}

func (c Config) plan(ctx context.Context, dev *executor.Device, p joined.Attention, operands []plan.Operand) (*plan.Plan, error) {
	offers := func() []driver.Candidate { return candidates(dev, p, haste.On(ctx)) }
	problem := plan.Problem{Name: Name, Key: keyOf(p), Operands: operands, Candidates: offers}
	return plan.New(ctx, dev, plan.ClearedIfEmpty(c.K, plan.ClearedIfEmpty(p.DType.Shape(p.Batch, p.Heads, p.Queries, min(p.Keys, 1)), problem)), c.Tuning)
}

// keyOf returns the simplest problem that says as much, since stored results are found by it.
func keyOf(p joined.Attention) any {
	switch {
	case !p.IsPlain():
		return p
	case p.Lengths != 0:
		return p.RaggedAttention
	}
	return p.Attention
}
