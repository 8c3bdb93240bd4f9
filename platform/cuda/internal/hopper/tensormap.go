package hopper

import (
	"slices"

	"github.com/streamexec/streamexec/executor/driver"
	"github.com/streamexec/streamexec/internal/kernel/joined"
	"github.com/streamexec/streamexec/platform/cuda/internal/cu"
)

// encoder tells the copy engine about a tensor of halves at an address. Axes are listed innermost first.
type encoder func(*cu.TensorMap, driver.Ptr) error

// boxes copies a contiguous tensor in boxes of the given size.
func boxes(dims, box []int) encoder { return stridedBoxes(dims, byteStrides(dims), box) }

// stridedBoxes takes strides in bytes, without the innermost.
func stridedBoxes(dims []int, strides []uint64, box []int) encoder {
	sizes := convert[uint64](dims)
	boxSizes, steps := convert[uint32](box), slices.Repeat([]uint32{1}, len(dims))
	return func(m *cu.TensorMap, p driver.Ptr) error {
		return cu.TensorMapEncodeTiled(m, cu.TensorMapUint16, uint32(len(dims)), uintptr(p), &sizes[0], &strides[0],
			&boxSizes[0], &steps[0], cu.InterleaveNone, cu.Swizzle128B, cu.L2Promotion128B, cu.FillZero)
	}
}

// productMaps describes the factors, in the order of hopper.h's Factors.
func (c conv) productMaps(pixels, filters int, consecutive bool) []mapped {
	maps := []mapped{{joined.X, c.inputMap(pixels, consecutive)}, {joined.W, c.filterMap(filters)}, {}, {}}
	if s := c.shortcut; s != nil {
		maps[2] = mapped{joined.ShortcutX, s.inputMap(pixels, s.h.stride*s.w.stride == 1)}
		maps[3] = mapped{joined.ShortcutW, s.filterMap(filters)}
	}
	return maps
}

// resultMap copies a warp's slot of results.
func (c conv) resultMap() encoder {
	return boxes([]int{c.OutChannels, c.pixels()}, []int{rowElements, slotBytes / rowBytes})
}

// filterMap copies a row of channels at one tap, for each of a number of filters.
func (c conv) filterMap(filters int) encoder {
	return boxes([]int{c.InChannels, c.taps(), c.OutChannels}, []int{rowElements, 1, filters})
}

// inputMap copies a row of channels for each of a number of pixels, which are consecutive or else gathered.
func (c conv) inputMap(pixels int, consecutive bool) encoder {
	if consecutive {
		return boxes([]int{c.InChannels, c.pixels()}, []int{rowElements, pixels})
	}
	return c.windows(pixels)
}

// windows copies one tap of the input for each of a number of consecutive output pixels.
func (c conv) windows(pixels int) encoder {
	dims := []int{c.InChannels, c.w.in, c.h.in, c.Batch}
	sizes, strides := convert[uint64](dims), byteStrides(dims)
	// The corners bound where a window starts, relative to the image's first and last pixel.
	lower := convert[int32]([]int{-c.w.padBefore, -c.h.padBefore})
	upper := convert[int32]([]int{c.w.padAfter - c.w.reach(), c.h.padAfter - c.h.reach()})
	steps := convert[uint32]([]int{1, c.w.stride, c.h.stride, 1})
	return func(m *cu.TensorMap, p driver.Ptr) error {
		return cu.TensorMapEncodeIm2col(m, cu.TensorMapUint16, uint32(len(dims)), uintptr(p), &sizes[0], &strides[0],
			&lower[0], &upper[0], rowElements, uint32(pixels), &steps[0], cu.InterleaveNone, cu.Swizzle128B, cu.L2Promotion128B, cu.FillZero)
	}
}

// byteStrides leaves out the innermost axis, as the driver does.
func byteStrides(dims []int) (strides []uint64) {
	stride := uint64(2)
	for _, d := range dims[:len(dims)-1] {
		stride *= uint64(d)
		strides = append(strides, stride)
	}
	return strides
}

func convert[T int32 | uint32 | uint64](values []int) []T {
	converted := make([]T, len(values))
	for i, v := range values {
		converted[i] = T(v)
	}
	return converted
}
