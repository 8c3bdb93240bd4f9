package onnx

import (
	"slices"

	"github.com/streamexec/streamexec/dnn"
	"github.com/streamexec/streamexec/executor"
	"github.com/streamexec/streamexec/internal/compiler/ir"
	"github.com/streamexec/streamexec/internal/kernel/expr"
)

func averagePool(c *call) *value {
	config := dnn.PoolConfig{Mode: dnn.AveragePool}
	if c.flag("count_include_pad") {
		config.Mode = dnn.PaddedAveragePool
	}
	return c.pool(config, c.inputs[0])
}

func maxPool(c *call) *value {
	x, config := c.inputs[0], dnn.PoolConfig{Mode: dnn.MaxPool}
	dtype := x.shape.DType
	if dtype == executor.I8 || dtype == executor.U8 {
		// Package dnn pools only floating-point types, and this one holds every byte exactly.
		x = c.cast(x, executor.F16)
	}
	if c.wanted(1) {
		if config.Indices = dnn.RowMajorIndices; c.flag("storage_order") {
			config.Indices = dnn.ColumnMajorIndices
		}
	}
	return c.cast(c.pool(config, x), dtype)
}

func (c *call) pool(config dnn.PoolConfig, x *value) *value {
	size := c.ints("kernel_shape")
	if size == nil {
		c.invalid("it has no kernel_shape")
	}
	w := c.window(x, size)
	config.Layout, config.Ceil = dnn.NCHW, c.flag("ceil_mode") && !w.automatic
	config.Window, config.Stride, config.Dilation, config.Padding, config.PaddingAfter = w.size, w.stride, w.dilation, w.before, w.after
	return c.yield(c.addAll(ir.Pool{PoolConfig: config}, x))
}

func globalPool(mode dnn.PoolMode) func(*call) *value {
	return func(c *call) *value {
		return c.add(ir.Pool{PoolConfig: dnn.PoolConfig{Mode: mode, Layout: dnn.NCHW}, Global: true}, c.inputs[0])
	}
}

// maxUnpool takes indices into the whole of its result, as MaxPool gives them.
func maxUnpool(c *call) *value {
	x, indices, size := c.inputs[0], c.inputs[1], c.ints("kernel_shape")
	if size == nil || !slices.Equal(x.shape.Dims, indices.shape.Dims) {
		return c.invalid("it needs a kernel_shape, and an index for each element of %v", x.shape)
	}
	w := c.window(x, size)
	if c.err != nil {
		return nil
	}
	dims := slices.Clone(x.shape.Dims)
	for i := range size {
		dims[2+i] = w.span(i, dims[2+i]) - w.before[i] - w.after[i]
	}
	if c.input(2) != nil {
		dims = c.knownInts(c.inputs[2])
	}
	if len(dims) != x.shape.Rank() {
		return c.invalid("the output's shape %v must have the rank of %v", dims, x.shape)
	}
	op := ir.Scatter{Addressing: ir.Addressing{Span: len(dims)}, Op: expr.Replace}
	return c.add(op, c.full(x.shape.DType, 0, dims...), indices, x)
}
