// Package fusion replaces groups of nodes with single nodes that make fewer passes over memory. It touches no device.
//
// program.Compile applies it. Call [Apply] yourself to see what would fuse. The patterns are:
//
//   - quantized: Dequantize, a product or a convolution, its bias and Relu, and Quantize
//   - cba, cbna, convadd, convbias, convact: a convolution with its bias, normalisation, residual and activation
//   - bna, bnadd: batch normalisation with its activation and residual, forward and backward
//   - matmul: a matrix product with its bias, residual and activation
//   - layer: on an accelerator, a product or a convolution with any elementwise work after it, a gate, or a norm before it
//   - excite, groupnorm: on an accelerator, squeeze-and-excite or a group norm, with the elementwise work after it
//   - addnorm: Add, layer normalisation
//   - attention, layernorm, softmax, gelu: that operation, spelled out as exporters write it
//   - addrelu, addnrelugrad, fma: Add and Relu, a sum and ReluGrad, Mul and Add
//   - chain, reduction: any other elementwise nodes, those around reductions, and the movement among them
//
// Fusion is off until [Options] or TF_ROCM_FUSION_ENABLE turns it on. Messages go to slog's default logger.
package fusion

import (
	"context"
	"io"

	"github.com/streamexec/streamexec/graph"
	"github.com/streamexec/streamexec/internal/compiler/fuse"
	"github.com/streamexec/streamexec/internal/compiler/ir"
	"github.com/streamexec/streamexec/tuning"
)

// Switch is a setting whose zero value follows an environment variable.
type Switch = tuning.Switch

// The settings that override the variable.
const (
	On  = tuning.On
	Off = tuning.Off
)

// Options steers the pass. The zero value follows the environment.
type Options struct {
	// Enable turns fusion on. It follows TF_ROCM_FUSION_ENABLE, which is off by default.
	Enable Switch
	// Each pattern is on unless its TF_ROCM_FUSION_DISABLE_<NAME> is set. One that is off stays unfused:
	// no other pattern takes its nodes.
	CBA, CBNA, ConvAdd, ConvBias, ConvAct, BNA, BNAdd, MatMul, AddNorm Switch
	// These recognise an operation that is spelled out.
	Attention, LayerNorm, Softmax, Gelu Switch
	// These fuse elementwise work. FMA follows TF_ROCM_FMA_DISABLE.
	AddRelu, AddNReluGrad, FMA, Reduction, Chain Switch
	// Verbose logs each fusion and each reason for skipping one. It follows TF_CPP_MIN_VLOG_LEVEL, and is on from 2.
	Verbose Switch
	// DumpBefore and DumpAfter log the graph. They follow TF_ROCM_FUSION_DUMP_GRAPH_BEFORE and _AFTER.
	DumpBefore, DumpAfter Switch
	// Quantized is the pattern that makes products and convolutions read and write codes.
	Quantized Switch
	// Layer is the pattern that program.Compile adds on an accelerator. If it is off, its nodes go to the others.
	Layer Switch
	// So are these, for squeeze-and-excite and for the work after a group norm.
	Excite, GroupNorm Switch
}

// Report says what was fused, what was not, and why. A pattern goes by its lower-case name, such as "cba".
type Report struct {
	Enabled bool `json:"enabled"`
	// Fusions counts the groups of each pattern that has any.
	Fusions map[string]int `json:"fusions"`
	// Groups has an entry for each fused node, in the graph's order.
	Groups  []Group `json:"groups"`
	Skipped []Skip  `json:"skipped"`
}

// Group is a set of nodes that form a pattern.
type Group struct {
	Pattern string `json:"pattern"`
	// Nodes holds their names, in the graph's order.
	Nodes []string `json:"nodes"`
}

// Skip is a group that was left unfused.
type Skip struct {
	Group
	Reason string `json:"reason"`
}

// Apply returns a fused copy of g, with the same inputs and outputs and without the nodes that no output needs.
// Its time grows linearly with the graph.
func Apply(g *graph.Graph, opts Options) (*graph.Graph, Report, error) {
	if err := g.Err(); err != nil {
		return nil, Report{}, err
	}
	fused, r, err := fuse.Apply(context.Background(), (*ir.Graph)(g), fuse.Options(opts), fuse.Device{})
	if err != nil {
		return nil, Report{}, err
	}
	report := Report{r.Enabled, r.Fusions, []Group{}, []Skip{}}
	for _, group := range r.Groups {
		report.Groups = append(report.Groups, Group(group))
	}
	for _, skip := range r.Skipped {
		report.Skipped = append(report.Skipped, Skip{Group(skip.Group), skip.Reason})
	}
	return (*graph.Graph)(fused), report, nil
}

// WriteDOT draws a graph in Graphviz's language. If it came from [Apply], each fused group has a box around it.
func WriteDOT(w io.Writer, g *graph.Graph) error { return fuse.WriteDOT(w, (*ir.Graph)(g)) }
