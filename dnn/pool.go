package dnn

import (
	"context"

	"github.com/streamexec/streamexec/dnn/dnndriver"
	"github.com/streamexec/streamexec/executor"
	"github.com/streamexec/streamexec/internal/base/errs"
	"github.com/streamexec/streamexec/internal/kernel/gpu"
	"github.com/streamexec/streamexec/internal/tune/plan"
	"github.com/streamexec/streamexec/tuning"
)

const poolName = "dnn: pool"

// PoolMode says how a window is reduced.
type PoolMode = dnndriver.PoolMode

// The pooling modes.
const (
	MaxPool           = dnndriver.MaxPool           // the largest element; padding never wins
	AveragePool       = dnndriver.AveragePool       // the mean of the elements inside the input
	PaddedAveragePool = dnndriver.PaddedAveragePool // the mean with padding counted as zeros
)

// PoolIndices says whether max pooling also reports each window's winner, and how.
//
// As in ONNX, and whatever the layout, an index is (image*channels + channel)*pixels + pixel.
// That of a window with no element inside the input is -1.
type PoolIndices uint8

// The ways to number pixels.
const (
	NoIndices          PoolIndices = iota
	RowMajorIndices                // the last spatial axis varies fastest
	ColumnMajorIndices             // the first varies fastest
)

// PoolConfig describes reducing a sliding window of each channel, over 1 to 3 spatial axes. It also serves the gradient.
//
// On every platform, the winner of a window under MaxPool is its first NaN, or else the first of its largest elements,
// in row-major order.
type PoolConfig struct {
	X      executor.Shape
	Layout Layout
	Mode   PoolMode
	// Window holds one size for each spatial axis, or one for all. With none, it is the whole input: global pooling.
	Window []int
	// Stride, Dilation, Padding and PaddingAfter are as in [ConvConfig].
	Stride, Dilation, Padding, PaddingAfter []int
	// Ceil rounds the output's size up, so that a last, partial window counts.
	Ceil    bool
	Indices PoolIndices
	Tuning  tuning.Options
}

// PoolArgs holds pooling's operands.
type PoolArgs struct {
	X, Y *executor.Tensor
	// Indices is I64 of Y's shape, if the config asks for it.
	Indices *executor.Tensor
}

// Pool is planned pooling.
type Pool struct{ planned }

// Output checks the config and returns the shape of Y.
func (c PoolConfig) Output() (executor.Shape, error) {
	_, y, err := c.problem()
	return y, errs.In(poolName, err)
}

func (c PoolConfig) problem() (p dnndriver.Pool, y executor.Shape, err error) {
	x, err := splitImage("input", c.X, c.Layout)
	if err != nil {
		return p, y, err
	}
	switch {
	case c.Mode > PaddedAveragePool:
		return p, y, errs.Invalid("%v is not a pooling mode", c.Mode)
	case c.Indices > ColumnMajorIndices:
		return p, y, errs.Invalid("PoolIndices(%d) is not a way to number pixels", c.Indices)
	case c.Indices != NoIndices && c.Mode != MaxPool:
		return p, y, errs.Invalid("%v has no indices: only MaxPool has", c.Mode)
	}
	if len(c.Window) == 0 {
		c.Window = x.spatial
	}
	window, out, err := sliding{
		size: c.Window, stride: c.Stride, dilation: c.Dilation, padding: c.Padding, paddingAfter: c.PaddingAfter, ceil: c.Ceil,
	}.over(x.spatial)
	if err != nil {
		return p, y, err
	}
	y = image{x.count, x.channels, out}.shape(c.X.DType, c.Layout)
	p = dnndriver.Pool{Mode: c.Mode, DType: c.X.DType, Layout: c.Layout, Batch: x.count, Channels: x.channels, Window: window}
	return p, y, errs.In("output", y.Validate())
}

// NewPool plans pooling.
func NewPool(ctx context.Context, dev *executor.Device, c PoolConfig) (*Pool, error) {
	pool, y, err := c.problem()
	if err != nil {
		return nil, errs.In(poolName, err)
	}
	problem := plan.Problem{
		Name: poolName,
		Key:  pool,
		Operands: []plan.Operand{
			plan.In("X", c.X), plan.Out("Y", y), plan.Out("Indices", executor.I64.Shape(y.Dims...)).If(c.Indices != NoIndices),
		},
		Candidates: plan.Offers(dev, pool, dnndriver.PoolProvider.Pool, gpu.Pool),
	}
	if c.Indices != NoIndices {
		indexed := dnndriver.IndexedPool{Pool: pool, ColumnMajor: c.Indices == ColumnMajorIndices}
		problem.Key, problem.Candidates = indexed, plan.Offers(dev, indexed, dnndriver.IndexedPoolProvider.IndexedPool, gpu.IndexedPool)
	}
	return as[Pool](plan.New(ctx, dev, problem, c.Tuning))
}

// Forward enqueues the pooling.
func (p *Pool) Forward(s *executor.Stream, a PoolArgs) error {
	return plan.OrZero(p).run(s, a.X, a.Y, a.Indices)
}

// Close releases the plan, once the work that uses it has finished.
func (p *Pool) Close() error { return plan.OrZero(p).plan.Close() }
