package bench

import (
	"context"
	"fmt"
	"slices"

	"github.com/streamexec/streamexec/dnn"
	"github.com/streamexec/streamexec/executor"
	"github.com/streamexec/streamexec/internal/compiler/ir"
	"github.com/streamexec/streamexec/tuning"
)

// The passes of a convolution.
const (
	forward    = "forward"
	dataGrad   = "data"
	filterGrad = "filter"
)

// layers are those of ResNet-50: the stem, and two kinds from its stages.
func layers(t executor.DType, batch int) (configs []dnn.ConvConfig) {
	for _, l := range []struct{ channels, filters, side, window, stride int }{
		{3, 64, 224, 7, 2}, {64, 64, 56, 3, 1}, {64, 256, 56, 1, 1}, {128, 128, 28, 3, 1}, {256, 1024, 14, 1, 1}, {512, 512, 7, 3, 1},
	} {
		configs = append(configs, dnn.ConvConfig{
			X: t.Shape(batch, l.side, l.side, l.channels), W: t.Shape(l.filters, l.window, l.window, l.channels),
			Stride: []int{l.stride}, Padding: []int{l.window / 2},
		})
	}
	return configs
}

func allPasses(t executor.DType, batch int) (workloads []Workload) {
	for _, c := range layers(t, batch) {
		workloads = append(workloads, convolution(c, forward), convolution(c, dataGrad), convolution(c, filterGrad))
	}
	return workloads
}

func convProblem(c dnn.ConvConfig) *Problem {
	return &Problem{
		X: c.X.Dims, W: c.W.Dims, ChannelsFirst: c.Layout == dnn.NCHW, Stride: c.Stride, Padding: c.Padding, Dilation: c.Dilation,
		Groups: c.Groups, Transposed: c.Transposed, OutputPadding: c.OutputPadding, Bias: c.Bias,
	}
}

func convLabel(c dnn.ConvConfig) string {
	window := c.W.Dims[1 : c.W.Rank()-1]
	if c.Layout == dnn.NCHW {
		window = c.W.Dims[2:]
	}
	filters := c.W.Dims[0]
	if c.Transposed {
		filters = c.W.Dims[ir.ChannelAxis(c.Layout, c.W.Rank())] * max(c.Groups, 1)
	}
	return fmt.Sprintf("%s->%d %s/%s", times(c.X.Dims), filters, times(window), times(slices.Compact(slices.Clone(c.Stride))))
}

// convolution is the workload of one pass.
func convolution(c dnn.ConvConfig, pass string) Workload {
	y, err := c.Output()
	w := Workload{Name: "conv", Shape: convLabel(c) + " " + pass, DType: c.X.DType, Problem: convProblem(c), err: err, call: new(call)}
	w.Problem.Kind = pass
	if err != nil {
		return w
	}
	dense, channels := y, y.Dims[y.Rank()-1] // Each element of dense meets one filter's weights.
	if c.Transposed {
		dense = c.X
	}
	if c.Layout == dnn.NCHW {
		channels = y.Dims[1]
	}
	w.call.operations = 2 * float64(dense.Len()) * float64(c.W.Len()/max(c.W.Dims[0], 1))
	switch pass {
	case forward:
		if w.call.inputs, w.call.output = []executor.Shape{c.X, c.W}, y; c.Bias {
			w.call.inputs = append(w.call.inputs, y.DType.Shape(channels))
		}
	case dataGrad:
		w.call.inputs, w.call.output = []executor.Shape{y, c.W}, c.X
	case filterGrad:
		w.call.inputs, w.call.output = []executor.Shape{y, c.X}, c.W
	}
	w.call.plan = func(ctx context.Context, s *executor.Stream, opts tuning.Options) (planned, error) {
		c := c
		c.Tuning = opts
		return planPass(ctx, s.Device(), c, pass)
	}
	return w
}

func planPass(ctx context.Context, dev *executor.Device, c dnn.ConvConfig, pass string) (planned, error) {
	switch pass {
	case dataGrad:
		p, err := dnn.NewConvDataGrad(ctx, dev, c)
		return planned{func(s *executor.Stream, in tensors, out *executor.Tensor) error {
			return p.Backward(s, dnn.ConvDataGradArgs{DY: in[0], W: in[1], DX: out})
		}, func() error { return p.Close() }}, err
	case filterGrad:
		p, err := dnn.NewConvFilterGrad(ctx, dev, c)
		return planned{func(s *executor.Stream, in tensors, out *executor.Tensor) error {
			return p.Backward(s, dnn.ConvFilterGradArgs{DY: in[0], X: in[1], DW: out})
		}, func() error { return p.Close() }}, err
	}
	p, err := dnn.NewConv(ctx, dev, c)
	return planned{func(s *executor.Stream, in tensors, out *executor.Tensor) error {
		args := dnn.ConvArgs{X: in[0], W: in[1], Y: out}
		if c.Bias {
			args.Bias = in[2]
		}
		return p.Forward(s, args)
	}, func() error { return p.Close() }}, err
}
