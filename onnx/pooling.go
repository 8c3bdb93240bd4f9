package onnx

import (
	"github.com/streamexec/streamexec/dnn"
	"github.com/streamexec/streamexec/executor"
	"github.com/streamexec/streamexec/internal/compiler/ir"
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
