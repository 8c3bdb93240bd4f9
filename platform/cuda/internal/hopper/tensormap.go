package hopper

import (
	"slices"

	"github.com/streamexec/streamexec/executor"
	"github.com/streamexec/streamexec/executor/driver"
	"github.com/streamexec/streamexec/internal/kernel/joined"
	"github.com/streamexec/streamexec/platform/cuda/internal/cu"
)

// encoder tells the copy engine about a tensor at an address. Axes are listed innermost first.
type encoder func(*cu.TensorMap, driver.Ptr) error

// elementTypes are by size, since the copy engine only moves the elements.
var elementTypes = map[int]cu.TensorMapDataType{1: cu.TensorMapUint8, 2: cu.TensorMapUint16, 4: cu.TensorMapUint32}

// boxes copies a contiguous tensor in boxes of the given size.
func boxes(t executor.DType, dims, box []int) encoder {
	return stridedBoxes(t, dims, outerStrides(dims), box)
}

// stridedBoxes takes strides in elements, without the innermost.
func stridedBoxes(t executor.DType, dims, strides, box []int) encoder {
	return swizzledBoxes(t, dims, strides, box, cu.Swizzle128B)
}

func swizzledBoxes(t executor.DType, dims, strides, box []int, swizzle cu.TensorMapSwizzle) encoder {
	return tiledMap(elementTypes[t.Size()], dims, inBytes(t, strides), box, swizzle)
}

// tiledMap takes strides in bytes.
func tiledMap(element cu.TensorMapDataType, dims []int, bytes []uint64, box []int, swizzle cu.TensorMapSwizzle) encoder {
	sizes, boxSizes, steps := convert[uint64](dims), convert[uint32](box), slices.Repeat([]uint32{1}, len(dims))
	return func(m *cu.TensorMap, p driver.Ptr) error {
		return cu.TensorMapEncodeTiled(m, element, uint32(len(dims)), uintptr(p), &sizes[0], &bytes[0],
			&boxSizes[0], &steps[0], cu.InterleaveNone, swizzle, cu.L2Promotion128B, cu.FillZero)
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
	return boxes(c.result(), []int{c.OutChannels, c.pixels()}, []int{c.slotFilters(), slotBytes / rowBytes})
}

// filterMap copies a row of channels at one tap, for each of a number of filters.
func (c conv) filterMap(filters int) encoder {
	if c.codes != nil {
		// The first two filters of each four come before all the others, as codes.h says.
		length := c.InChannels * c.taps()
		dims, strides := []int{c.InChannels, c.taps(), 2, c.OutChannels / 4, 2}, []int{c.InChannels, length, 4 * length, 2 * length}
		return stridedBoxes(c.DType, dims, strides, []int{c.rowChannels(), 1, 2, filters / 4, 2})
	}
	return boxes(c.DType, []int{c.InChannels, c.taps(), c.OutChannels}, []int{c.rowChannels(), 1, filters})
}

// inputMap copies a row of channels for each of a number of pixels, which are consecutive or else gathered.
func (c conv) inputMap(pixels int, consecutive bool) encoder {
	if consecutive {
		return boxes(c.DType, []int{c.InChannels, c.pixels()}, []int{c.rowChannels(), pixels})
	}
	return c.windows(pixels)
}

// windows copies one tap of the input for each of a number of consecutive output pixels.
func (c conv) windows(pixels int) encoder {
	dims := []int{c.InChannels, c.w.in, c.h.in, c.Batch}
	sizes, strides := convert[uint64](dims), inBytes(c.DType, outerStrides(dims))
	// The corners bound where a window starts, relative to the image's first and last pixel.
	lower := convert[int32]([]int{-c.w.padBefore, -c.h.padBefore})
	upper := convert[int32]([]int{c.w.padAfter - c.w.reach(), c.h.padAfter - c.h.reach()})
	steps := convert[uint32]([]int{1, c.w.stride, c.h.stride, 1})
	return func(m *cu.TensorMap, p driver.Ptr) error {
		return cu.TensorMapEncodeIm2col(m, elementTypes[c.DType.Size()], uint32(len(dims)), uintptr(p), &sizes[0], &strides[0],
			&lower[0], &upper[0], uint32(c.rowChannels()), uint32(pixels), &steps[0], cu.InterleaveNone, cu.Swizzle128B, cu.L2Promotion128B, cu.FillZero)
	}
}

// outerStrides leaves out the innermost axis, as the driver does.
func outerStrides(dims []int) (strides []int) {
	stride := 1
	for _, d := range dims[:len(dims)-1] {
		stride *= d
		strides = append(strides, stride)
	}
	return strides
}

func inBytes(t executor.DType, strides []int) []uint64 {
	bytes := convert[uint64](strides)
	for i := range bytes {
		bytes[i] *= uint64(t.Size())
	}
	return bytes
}

func convert[T int32 | uint32 | uint64](values []int) []T {
	converted := make([]T, len(values))
	for i, v := range values {
		converted[i] = T(v)
	}
	return converted
}
