package miopen

import (
	"math"
	"slices"

	"github.com/streamexec/streamexec/dnn/dnndriver"
	"github.com/streamexec/streamexec/executor"
	"github.com/streamexec/streamexec/internal/base/errs"
)

var dataTypes = map[executor.DType]dataType{executor.F16: dataF16, executor.BF16: dataBF16, executor.F32: dataF32}

func checkLengths(lengths ...int) error {
	return declineIf(slices.Min(lengths) == 0 || slices.Max(lengths) > math.MaxInt32,
		"MIOpen takes tensors of 1 to 2^31-1 elements")
}

// checkNotBF16 is for everything but convolution.
func checkNotBF16(t executor.DType) error {
	return declineIf(t == executor.BF16, "MIOpen takes bf16 only in convolutions")
}

func count(c dnndriver.Channels) int { return c.Outer * c.Count * c.Inner }

func ints(values []int) *int32 {
	narrow := make([]int32, len(values))
	for i, v := range values {
		narrow[i] = int32(v)
	}
	return &narrow[0]
}

// tensor describes a contiguous one. Whatever the layout, MIOpen lists the channels second.
func (b *builder) tensor(t executor.DType, layout dnndriver.Layout, batch, channels int, spatial ...int) tensor {
	lengths := slices.Concat([]int{batch, channels}, spatial)
	strides := t.Shape(lengths...).Strides()
	if layout == dnndriver.NHWC {
		strides[1] = 1
		for i := range spatial {
			strides[2+i] *= channels
		}
	}
	desc := own(b, createTensor, destroyTensor)
	b.do(func() error { return setTensor(desc, dataTypes[t], int32(len(lengths)), ints(lengths), ints(strides)) })
	return desc
}

// around describes a tensor of either layout as NCHW, which is all that most of MIOpen's kernels take.
func (b *builder) around(t executor.DType, c dnndriver.Channels) tensor {
	return b.tensor(t, dnndriver.NCHW, c.Outer, c.Count, 1, c.Inner)
}

// vector describes one value for each channel.
func (b *builder) vector(t executor.DType, channels int) tensor {
	return b.tensor(t, dnndriver.NCHW, 1, channels, 1, 1)
}

// firstAxis returns 1 for a window that is flat, and otherwise 0. MIOpen takes two spatial axes or three.
func firstAxis(w dnndriver.Window) int {
	if w.In[0] == 1 && w.Out[0] == 1 && w.Size[0] == 1 && w.PadBefore[0] == 0 {
		return 1
	}
	return 0
}

// checkPadding accepts any padding that gives as many outputs as PadBefore would at both ends.
func checkPadding(w dnndriver.Window) error {
	for i, in := range w.In {
		padded := in + 2*w.PadBefore[i]
		room := padded - (w.Size[i]-1)*w.Dilation[i] - 1
		if room < 0 || room/w.Stride[i]+1 != w.Out[i] || padded > math.MaxInt32 {
			return errs.Unsupported("MIOpen pads both ends of an axis alike, to a length below 2^31")
		}
	}
	return nil
}
