package hopper

import (
	"context"
	"fmt"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/streamexec/streamexec/dnn/dnndriver"
	"github.com/streamexec/streamexec/executor"
	"github.com/streamexec/streamexec/executor/driver"
	"github.com/streamexec/streamexec/internal/kernel/csource"
	"github.com/streamexec/streamexec/internal/kernel/expr"
	"github.com/streamexec/streamexec/internal/kernel/joined"
	"github.com/streamexec/streamexec/internal/testing/kerneltest"
)

var h100 = driver.Description{Architecture: "sm_90", ComputeUnits: 132, SharedMemory: 227 << 10}

func layer(batch, channels, filters, side, window, stride int) dnndriver.Conv {
	pad := window / 2
	out := (side+2*pad-window)/stride + 1
	return dnndriver.Conv{
		DType: executor.F16, Batch: batch, InChannels: channels, OutChannels: filters, Groups: 1, Bias: true, Activation: dnndriver.Relu,
		Window: dnndriver.Window{
			In: dnndriver.Extent{1, side, side}, Out: dnndriver.Extent{1, out, out},
			Size: dnndriver.Extent{1, window, window}, Stride: dnndriver.Extent{1, stride, stride}, Dilation: dnndriver.Extent{1, 1, 1},
			PadBefore: dnndriver.Extent{0, pad, pad}, PadAfter: dnndriver.Extent{0, pad, pad},
		},
	}
}

func TestDeclinesWhatItCannotDo(t *testing.T) {
	require.NotEmpty(t, Conv(h100, layer(8, 64, 64, 14, 3, 1)))
	for name, change := range map[string]func(*driver.Description, *dnndriver.Conv){
		"another architecture": func(d *driver.Description, _ *dnndriver.Conv) { d.Architecture = "sm_100" },
		"f32":                  func(_ *driver.Description, p *dnndriver.Conv) { p.DType = executor.F32 },
		"NCHW":                 func(_ *driver.Description, p *dnndriver.Conv) { p.Layout = dnndriver.NCHW },
		"groups":               func(_ *driver.Description, p *dnndriver.Conv) { p.Groups = 2 },
		"ragged filters":       func(_ *driver.Description, p *dnndriver.Conv) { p.OutChannels = 60 },
		"ragged channels":      func(_ *driver.Description, p *dnndriver.Conv) { p.InChannels = 60 },
		"depth":                func(_ *driver.Description, p *dnndriver.Conv) { p.Window.In[0], p.Window.Out[0] = 2, 2 },
		"an empty input":       func(_ *driver.Description, p *dnndriver.Conv) { p.Window.In[1] = 0 },
		"too many pixels":      func(_ *driver.Description, p *dnndriver.Conv) { p.Batch = 1 << 24 },
	} {
		desc, p := h100, layer(8, 64, 64, 14, 3, 1)
		change(&desc, &p)
		assert.Empty(t, Conv(desc, p), name)
	}
}

// joinedProblems are a first layer with its pooling, and the ends of residual blocks.
func joinedProblems() []joined.Problem {
	shortcut := func(batch, channels, filters, side, stride int) *dnndriver.Conv {
		p := layer(batch, channels, filters, side, 1, stride)
		p.Activation = dnndriver.Identity
		return &p
	}
	ragged := layer(64, 24, 136, 28, 1, 1)
	ragged.Residual = true
	phases := layer(1, 64, 512, 32, 2, 1)
	return []joined.Problem{
		{Main: layer(64, 3, 64, 224, 7, 2), Pool: new(layer(64, 64, 64, 112, 3, 2).Window)},
		{Main: layer(1, 128, 512, 28, 1, 1), Shortcut: shortcut(1, 256, 512, 56, 2)},
		{Main: layer(64, 128, 512, 28, 1, 1), Shortcut: shortcut(64, 256, 512, 56, 2)},
		{Main: layer(64, 64, 256, 56, 1, 1), Shortcut: shortcut(64, 64, 256, 56, 1), Next: new(layer(64, 256, 64, 56, 1, 1))},
		{Main: ragged, Next: new(layer(64, 136, 40, 28, 1, 1))},
		{Main: phases, Interleaved: true},
	}
}

func TestDeclinesWhatItCannotJoin(t *testing.T) {
	for name, c := range map[string]struct {
		problem int
		change  func(*joined.Problem)
	}{
		"another pooling window":  {0, func(p *joined.Problem) { p.Pool.Size[1] = 4 }},
		"pooling a wide layer":    {0, func(p *joined.Problem) { p.Main.InChannels = 16 }},
		"an activated shortcut":   {1, func(p *joined.Problem) { p.Shortcut.Activation = dnndriver.Relu }},
		"a shortcut with taps":    {1, func(p *joined.Problem) { p.Shortcut.Window = layer(1, 256, 512, 56, 3, 2).Window }},
		"a shortcut beside taps":  {2, func(p *joined.Problem) { p.Main.Window = layer(1, 128, 512, 28, 3, 1).Window }},
		"a successor that widens": {3, func(p *joined.Problem) { p.Next.OutChannels = 256 }},
		"a successor with taps":   {4, func(p *joined.Problem) { p.Next.Window = layer(1, 136, 40, 28, 3, 1).Window }},
		"rows of part of a slot":  {5, func(p *joined.Problem) { p.Main.Window.In[2] = 24 }},
		"too few pixels":          {4, func(p *joined.Problem) { p.Main.Batch, p.Next.Batch = 1, 1 }},
	} {
		p := joinedProblems()[c.problem]
		require.NotEmpty(t, Joined(h100, p), name)
		c.change(&p)
		assert.Empty(t, Joined(h100, p), name)
	}
}

func TestEachKernelStartsWhereTheLastEnded(t *testing.T) {
	var went []bool
	for i, reversible := range []bool{false, true, true, true, false, true} {
		went = append(went, direction(&operands{joined.X: driver.Ptr(i + 1), joined.Y: driver.Ptr(i + 2)}, reversible))
	}
	assert.Equal(t, []bool{false, true, false, true, false, true}, went)
}

func TestConfigurationsFitTheDevice(t *testing.T) {
	for _, channels := range []int{1, 3, 16, 64, 200, 2048} {
		for _, filters := range []int{8, 72, 128, 2048, 40000} {
			for _, side := range []int{1, 7, 56, 1000} {
				for _, window := range []int{1, 3, 7} {
					p := layer(3, channels, filters, side, window, 1+side%2)
					p.Residual = channels%3 == 1
					checkConfigurations(t, p)
				}
			}
		}
	}
}

func checkConfigurations(t *testing.T, p dnndriver.Conv) {
	names := map[string]bool{}
	for _, c := range Conv(h100, p) {
		require.False(t, names[c.Name], "%s is offered twice for %+v", c.Name, p)
		names[c.Name] = true
	}
	c, _ := newConv(h100, p)
	for _, k := range c.thinKernels() {
		require.LessOrEqual(t, k.sharedBytes(), h100.SharedMemory, "%+v", k)
	}
	for _, k := range c.splitKernels() {
		require.LessOrEqual(t, k.sharedBytes(), h100.SharedMemory, "%+v", k)
	}
	for _, k := range c.tiledKernels() {
		_, pixels := k.inputBoxes()
		require.LessOrEqual(t, k.sharedBytes(), h100.SharedMemory, "%+v", k)
		require.LessOrEqual(t, pixels, maxBox, "%+v", k)
		require.Zero(t, k.inputBytes()%alignment, "%+v", k)
	}
}

// The kernels assert at compile time that their layout of shared memory agrees with the host's.
func TestKernelsCompile(t *testing.T) {
	var sources []driver.Source
	for i, shape := range tilings {
		p := layer(64, 64, 264, 14, 1+i%2*2, 1+i%3/2)
		p.Residual, p.Activation = i%4 == 0, dnndriver.Activation(i%5)
		c, _ := newConv(h100, p)
		k, ok := c.configure(shape)
		require.True(t, ok, "%+v", shape)
		sources = append(sources, k.source())
	}
	for i, p := range []dnndriver.Conv{layer(64, 3, 64, 224, 7, 2), layer(2, 1, 8, 27, 5, 1), layer(2, 4, 104, 30, 3, 2)} {
		if i > 0 {
			p.DType, p.Residual = executor.BF16, true
		}
		c, _ := newConv(h100, p)
		sources = append(sources, c.thinKernels()[0].source())
	}
	for i, shape := range []split{{groups: 1, filters: 32, ways: 8}, {groups: 2, filters: 128, ways: 1}, {groups: 1, filters: 96, ways: 3}} {
		p := layer(1, 200, 264, 14, 3-min(i, 1)*2, 1+i/2)
		p.Residual, p.ConstantW = i > 0, i < 2
		shape.conv, _ = newConv(h100, p)
		shape.activation = []csource.Type{"Relu", "Tanh", "Identity"}[i]
		sources = append(sources, shape.source())
	}
	offers := [][]driver.Candidate{Attention(h100, maskedAttention()), QuantizedConv(h100, codedSum(3, 7).Conv), CodedSum(h100, codedSum(64, 1))}
	offers = append(offers, CodedSum(h100, codedChain()), CodedPool(h100, joined.CodedPool{Conv: codedSum(3, 3).Conv, Pool: layer(8, 64, 64, 28, 2, 2).Window}))
	for _, p := range joinedProblems() {
		offers = append(offers, Joined(h100, p))
	}
	scaled := expr.Epilogue{Operands: []expr.EpilogueOperand{{Type: executor.F16, Columns: 72, Repeat: 196}}, Nodes: []expr.Node{
		{Op: expr.Load, Type: executor.F16}, {Op: expr.Load, Type: executor.F16, Input: expr.FirstOperand}, {Op: expr.Mul, Type: executor.F16, Args: []expr.Ref{0, 1}},
	}}
	for _, p := range []dnndriver.Conv{layer(64, 3, 72, 14, 3, 1), layer(1, 64, 72, 14, 3, 1), layer(1024, 64, 72, 14, 3, 1)} {
		p.Activation = dnndriver.Identity
		offers = append(offers, convLayer(h100, joined.Layer{Conv: &p, Epilogue: scaled}))
	}
	for _, candidates := range offers {
		_, err := candidates[0].Build(t.Context(), func(_ context.Context, src driver.Source) (driver.Module, error) {
			sources = append(sources, src)
			return nil, assert.AnError
		})
		require.ErrorIs(t, err, assert.AnError)
	}
	for i, src := range sources {
		t.Run(fmt.Sprint(src.Name, i), func(t *testing.T) {
			t.Parallel()
			assert.Contains(t, string(kerneltest.Compile(t, "sm_90", src)), src.Name)
		})
	}
}
