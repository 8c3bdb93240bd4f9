package compute

import (
	"fmt"
	"testing"

	"pgregory.net/rapid"

	"github.com/streamexec/streamexec/dnn/dnndriver"
	"github.com/streamexec/streamexec/executor"
)

var layouts = []dnndriver.Layout{dnndriver.NHWC, dnndriver.NCHW}

func drawWindow(t *rapid.T) (w dnndriver.Window) {
	for i := range w.In {
		draw := func(least, most int) int { return rapid.IntRange(least, most).Draw(t, "extent") }
		w.Size[i], w.Stride[i], w.Dilation[i], w.PadBefore[i], w.PadAfter[i] = draw(1, 3), draw(1, 3), draw(1, 2), draw(0, 2), draw(0, 2)
		slack := draw(0, 3*i)
		reach, padding := (w.Size[i]-1)*w.Dilation[i]+1, w.PadBefore[i]+w.PadAfter[i]
		w.In[i] = max(reach-padding, 0) + slack
		w.Out[i] = (w.In[i]+padding-reach)/w.Stride[i] + 1
	}
	return w
}

func square(in, size, stride int) dnndriver.Window {
	pad := size / 2
	out := (in+2*pad-size)/stride + 1
	flat := func(first, rest int) dnndriver.Extent { return dnndriver.Extent{first, rest, rest} }
	return dnndriver.Window{
		In: flat(1, in), Out: flat(1, out), Size: flat(1, size), Stride: flat(1, stride), Dilation: flat(1, 1),
		PadBefore: flat(0, pad), PadAfter: flat(0, pad),
	}
}

// reads returns the pixel that a tap of an output reads, or -1 for padding.
func reads(w dnndriver.Window, output, tap int) int {
	pixel, stride := 0, 1
	for i := 2; i >= 0; i-- {
		at := output%w.Out[i]*w.Stride[i] - w.PadBefore[i] + tap%w.Size[i]*w.Dilation[i]
		if at < 0 || at >= w.In[i] {
			return -1
		}
		pixel, stride, output, tap = pixel+at*stride, stride*w.In[i], output/w.Out[i], tap/w.Size[i]
	}
	return pixel
}

func index(layout dnndriver.Layout, image, channel, channels, pixel, pixels int) int {
	if layout == dnndriver.NCHW {
		return (image*channels+channel)*pixels + pixel
	}
	return (image*pixels+pixel)*channels + channel
}

func convOperands(p dnndriver.Conv) []*operand {
	outputs := p.Batch * p.OutChannels * p.Window.Out.Count()
	return []*operand{
		random(p.DType, p.Batch*p.InChannels*p.Window.In.Count(), 1),
		random(p.DType, p.OutChannels*p.InChannels/p.Groups*p.Window.Size.Count(), 2),
		random(p.DType, p.OutChannels, 3), random(p.DType, outputs, 4), poisoned(p.DType, outputs),
	}
}

func checkConv(t rapid.TB, p dnndriver.Conv) {
	p.Bias, p.Residual, p.Activation = true, true, dnndriver.Relu
	operands := convOperands(p)
	Conv(p, argsOf(operands...))
	x, w, bias, want := operands[0].values(), operands[1].values(), operands[2].values(), operands[3].values()
	channels, taps, outputs := p.InChannels/p.Groups, p.Window.Size.Count(), p.Window.Out.Count()
	for i := range want {
		image, filter, output := i/outputs/p.OutChannels, i/outputs%p.OutChannels, i%outputs
		first, sum := filter/(p.OutChannels/p.Groups)*channels, bias[filter]
		for tap := range taps {
			for c, pixel := 0, reads(p.Window, output, tap); pixel >= 0 && c < channels; c++ {
				sum += x[index(p.Layout, image, first+c, p.InChannels, pixel, p.Window.In.Count())] * w[index(p.Layout, filter, c, channels, tap, taps)]
			}
		}
		at := index(p.Layout, image, filter, p.OutChannels, output, outputs)
		want[at] = max(want[at]+sum, 0)
	}
	requireClose(t, want, operands[4])
}

func TestConvMatchesItsDefinition(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		few := rapid.IntRange(1, 3)
		groups := few.Draw(t, "groups")
		checkConv(t, dnndriver.Conv{
			DType: rapid.SampledFrom(floatTypes).Draw(t, "type"), Layout: rapid.SampledFrom(layouts).Draw(t, "layout"),
			Batch: few.Draw(t, "batch"), Groups: groups, Window: drawWindow(t),
			InChannels: groups * few.Draw(t, "channels"), OutChannels: groups * few.Draw(t, "filters"),
		})
	})
}

func TestConvWithFrozenWeightsLeavesOutThePadding(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		groups := rapid.IntRange(1, 2).Draw(t, "groups")
		checkConv(t, dnndriver.Conv{
			DType: executor.F32, Layout: dnndriver.NHWC, FrozenW: true, Batch: 3 - groups, Groups: groups, Window: drawWindow(t),
			InChannels:  groups * rapid.SampledFrom([]int{48, 97}).Draw(t, "channels"),
			OutChannels: groups * rapid.SampledFrom([]int{1, 16}).Draw(t, "filters"),
		})
	})

	p := dnndriver.Conv{DType: executor.F32, Layout: dnndriver.NHWC, FrozenW: true, Batch: 1, InChannels: 32, OutChannels: 1, Groups: 1}
	p.Window = square(1, 3, 1)
	y := given(7)
	Conv(p, argsOf(random(p.DType, 32, 1), given(append([]float64{inf}, make([]float64, 9*32-1)...)...), nil, nil, y))
	requireClose(t, []float64{nan}, y)
}

func TestConvAcrossTiles(t *testing.T) {
	for name, p := range map[string]dnndriver.Conv{
		"long patches": {InChannels: 150, OutChannels: 6, Groups: 2, Window: square(15, 3, 1)},
		"many filters": {InChannels: 3, OutChannels: 300, Groups: 1, Window: square(17, 3, 2)},
		"small maps":   {InChannels: 75, OutChannels: 130, Groups: 1, Window: square(5, 3, 2)},
		"pointwise":    {InChannels: 1400, OutChannels: 4, Groups: 2, Window: square(15, 1, 1)},
		"depthwise":    {InChannels: 200, OutChannels: 200, Groups: 200, Window: square(15, 3, 1)},
	} {
		for _, p.Layout = range layouts {
			for _, p.DType = range floatTypes[:2] {
				p.Batch, p.FrozenW = 2, true
				t.Run(fmt.Sprint(name, p.Layout, p.DType), func(t *testing.T) { checkConv(t, p) })
			}
		}
	}
}

func TestConvMultipliesZerosByInfinity(t *testing.T) {
	for _, layout := range layouts {
		p := dnndriver.Conv{DType: executor.F32, Layout: layout, Batch: 1, InChannels: 1, OutChannels: 2, Groups: 1, Window: square(1, 1, 1)}
		y := given(7, 7)
		Conv(p, argsOf(given(inf), given(0, 1), nil, nil, y))
		requireClose(t, []float64{nan, inf}, y)

		p.OutChannels, p.Window, y = 1, square(1, 3, 1), given(7)
		Conv(p, argsOf(given(1), given(inf, 1, 1, 1, 1, 1, 1, 1, 1), nil, nil, y))
		requireClose(t, []float64{nan}, y)
	}
}

func BenchmarkConv(b *testing.B) {
	for _, p := range []dnndriver.Conv{
		{InChannels: 1, OutChannels: 8, Groups: 1, Window: square(28, 5, 1)},
		{InChannels: 8, OutChannels: 16, Groups: 1, Window: square(14, 5, 1)},
		{InChannels: 3, OutChannels: 64, Groups: 1, Window: square(224, 7, 2)},
		{InChannels: 64, OutChannels: 256, Groups: 1, Window: square(56, 1, 1)},
		{InChannels: 256, OutChannels: 256, Groups: 1, Window: square(14, 3, 1)},
		{InChannels: 512, OutChannels: 512, Groups: 1, Window: square(7, 3, 1)},
		{InChannels: 128, OutChannels: 128, Groups: 128, Window: square(56, 3, 1)},
	} {
		p.DType, p.Batch, p.Bias, p.FrozenW, p.Activation = executor.F32, 1, true, true, dnndriver.Relu
		for _, p.Layout = range layouts {
			b.Run(fmt.Sprintf("%v/%dx%dx%d", p.Layout, p.InChannels, p.Window.In[2], p.OutChannels), func(b *testing.B) {
				args := argsOf(convOperands(p)...)
				operations := 2 * p.OutChannels * p.Window.Out.Count() * p.InChannels / p.Groups * p.Window.Size.Count()
				measure(b, operations, func() { Conv(p, args) })
			})
		}
	}
}
