package fuse

import (
	"fmt"
	"slices"
	"strings"

	"github.com/streamexec/streamexec/dnn"
	"github.com/streamexec/streamexec/executor"
	"github.com/streamexec/streamexec/internal/compiler/ir"
	"github.com/streamexec/streamexec/internal/kernel/expr"
	"github.com/streamexec/streamexec/tuning"
)

// pattern recognises groups by their form. The pass looks after readers, outputs, devices and rival patterns.
type pattern struct {
	// name is the key in reports and, in upper case, the end of the variable that disables it.
	name    string
	setting func(Options) tuning.Switch
	// match returns the group that a node is the anchor of, or nil. It is nil for the patterns that growChains finds.
	match func(p *pass, anchor *ir.Node) *match
	// elementwise lets a longer chain take the group over.
	elementwise bool
}

// The patterns that others refer to.
const (
	quantized     = "quantized"
	attentionName = "attention"
	layerNorm     = "layernorm"
	softmax       = "softmax"
	matMul        = "matmul"
	gelu          = "gelu"
	layer         = "layer"
	fma           = "fma"
	reduction     = "reduction"
	chain         = "chain"
)

// patterns is in order of precedence.
var patterns = []pattern{
	{quantized, func(o Options) tuning.Switch { return o.Quantized }, (*pass).matchQuantized, false},
	{"cbna", func(o Options) tuning.Switch { return o.CBNA }, (*pass).matchCBNA, false},
	{"convadd", func(o Options) tuning.Switch { return o.ConvAdd }, (*pass).matchConvAdd, false},
	{"cba", func(o Options) tuning.Switch { return o.CBA }, byForm(matchCBA), false},
	{"convbias", func(o Options) tuning.Switch { return o.ConvBias }, (*pass).matchBareConvBias, false},
	{"convact", func(o Options) tuning.Switch { return o.ConvAct }, (*pass).matchConvAct, false},
	{"bnadd", func(o Options) tuning.Switch { return o.BNAdd }, (*pass).matchBNAdd, false},
	{"bna", func(o Options) tuning.Switch { return o.BNA }, byForm(matchBNA), false},
	{attentionName, func(o Options) tuning.Switch { return o.Attention }, (*pass).matchAttention, false},
	{"addnorm", func(o Options) tuning.Switch { return o.AddNorm }, (*pass).matchAddNorm, false},
	{layerNorm, func(o Options) tuning.Switch { return o.LayerNorm }, (*pass).matchLayerNorm, false},
	{softmax, func(o Options) tuning.Switch { return o.Softmax }, (*pass).matchSoftmaxOrLoss, false},
	{matMul, func(o Options) tuning.Switch { return o.MatMul }, (*pass).matchMatMul, false},
	{gelu, func(o Options) tuning.Switch { return o.Gelu }, (*pass).matchGELU, true},
	{"excite", func(o Options) tuning.Switch { return o.Excite }, (*pass).matchExcite, false},
	{"groupnorm", func(o Options) tuning.Switch { return o.GroupNorm }, (*pass).matchGroupNorm, false},
	{layer, func(o Options) tuning.Switch { return o.Layer }, (*pass).matchLayer, false},
	{"addrelu", func(o Options) tuning.Switch { return o.AddRelu }, pair(expr.Relu, ir.Elementwise(expr.Add)), true},
	{"addnrelugrad", func(o Options) tuning.Switch { return o.AddNReluGrad }, pair(expr.ReluGrad, ir.AddN{}, ir.Elementwise(expr.Add)), true},
	{fma, func(o Options) tuning.Switch { return o.FMA }, (*pass).matchFMA, true},
	{reduction, func(o Options) tuning.Switch { return o.Reduction }, nil, true},
	{chain, func(o Options) tuning.Switch { return o.Chain }, nil, true},
}

// variable returns the name of the variable that disables the pattern.
func (p pattern) variable() string {
	if p.name == fma {
		return "TF_ROCM_FMA_DISABLE"
	}
	return "TF_ROCM_FUSION_DISABLE_" + strings.ToUpper(p.name)
}

// byForm adapts a matcher that looks only backwards from the group's last node.
func byForm(matcher func(root *ir.Node) *match) func(*pass, *ir.Node) *match {
	return func(_ *pass, root *ir.Node) *match { return matcher(root) }
}

// is reports whether n is the given elementwise operation. n may be nil.
func is(n *ir.Node, op expr.Op) bool { return n != nil && elementwise(n) == ir.Elementwise(op) }

// elementwise returns n's operation if it is elementwise, and otherwise one that is neither activation nor gradient.
func elementwise(n *ir.Node) ir.Elementwise {
	op, _ := n.Op.(ir.Elementwise)
	return op
}

// pair matches an elementwise operation whose first argument comes from one of the producers.
func pair(consumer expr.Op, producers ...ir.Op) func(*pass, *ir.Node) *match {
	return func(_ *pass, root *ir.Node) *match {
		if !is(root, consumer) || !slices.Contains(producers, root.Args[0].Node.Op) {
			return nil
		}
		return newMatch(root.Args[0].Node, root)
	}
}

func (p *pass) matchFMA(root *ir.Node) *match {
	if !is(root, expr.Add) && !is(root, expr.Sub) {
		return nil
	}
	for _, arg := range root.Args {
		if u := p.usesOf(arg); is(arg.Node, expr.Mul) && len(u.readers) == 1 && u.output == "" && arg.Node.Varies == root.Varies {
			return newMatch(arg.Node, root)
		}
	}
	return nil
}

func matchCBA(root *ir.Node) *match {
	activation := elementwise(root).Activation()
	if activation == dnn.Identity {
		return nil
	}
	m := matchConvBias(root.Args[0].Node, root)
	if m != nil {
		op := m.Members[0].Op.(ir.Conv)
		op.Bias, op.Activation = true, activation
		m.Op = op
	}
	return m
}

// matchConvBias finds a biased convolution that ends at n.
func matchConvBias(n, root *ir.Node) (m *match) {
	if op, _ := n.Op.(ir.Conv); op.Bias {
		m = newMatch(n, root)
		m.Args = n.Args
		return m
	}
	if !ir.Is[ir.BiasAdd](n) && !is(n, expr.Add) {
		return nil
	}
	for i, arg := range n.Args {
		conv, bias := arg.Node, n.Args[1-i]
		if !ir.Is[ir.Conv](conv) {
			continue
		}
		m = newMatch(conv, n, root)
		m.Args = []ir.Value{conv.Args[0], conv.Args[1], bias}
		switch {
		case !addsAlong(n, conv.Shapes[0], channelAxis(conv), bias):
			m.flaw = fmt.Sprintf("%v adds %v, which is not one value for each channel", n, bias.Shape())
		case conv.Op.(ir.Conv).Bias:
			m.flaw = fmt.Sprintf("%v already has a bias", conv)
		default:
			return m
		}
	}
	return m
}

func channelAxis(conv *ir.Node) int {
	return ir.ChannelAxis(conv.Op.(ir.Conv).Layout, conv.Shapes[0].Rank())
}

// addsAlong reports whether add gives each place along an axis of y one element of bias.
func addsAlong(add *ir.Node, y executor.Shape, axis int, bias ir.Value) bool {
	if op, ok := add.Op.(ir.BiasAdd); ok {
		return add.Args[1] == bias && ir.ChannelAxis(op.Layout, y.Rank()) == axis
	}
	b := bias.Shape()
	if !is(add, expr.Add) || b.Rank() > y.Rank() {
		return false
	}
	want := slices.Repeat([]int{1}, y.Rank())
	want[axis] = y.Dims[axis]
	return slices.Equal(want, append(slices.Repeat([]int{1}, y.Rank()-b.Rank()), b.Dims...))
}

func matchBNA(root *ir.Node) *match {
	if op, ok := root.Op.(ir.BatchNormGrad); ok {
		return matchBNABackward(root, op)
	}
	norm, activation := activatedNorm(root)
	if norm == nil {
		return nil
	}
	m := newMatch(norm, root)
	// The batch's statistics may be read before the activation comes.
	m.at, m.Args = norm, norm.Args
	switch op := norm.Op.(type) {
	case ir.BatchNorm:
		op.Activation = activation
		m.Op = op
	case ir.BatchNormTraining:
		op.Activation = activation
		m.Op, m.Results = op, append(m.Results, norm.Result(1), norm.Result(2))
	}
	return m
}

// activatedNorm returns the batch normalisation whose y is n's argument, if n is an activation.
func activatedNorm(n *ir.Node) (*ir.Node, dnn.Activation) {
	if activation := elementwise(n).Activation(); activation != dnn.Identity && n.Args[0].Index == 0 {
		switch norm := n.Args[0].Node; norm.Op.(type) {
		case ir.BatchNorm, ir.BatchNormTraining:
			return norm, activation
		}
	}
	return nil, dnn.Identity
}

func matchBNABackward(root *ir.Node, op ir.BatchNormGrad) *match {
	grad := root.Args[0].Node
	if op.Activation = elementwise(grad).GradientOf(); op.Activation == dnn.Identity {
		return nil
	}
	dy, y := grad.Args[0], grad.Args[1]
	last, known := forwardOffset(root, op.Norm, y)
	if !known {
		last, op.SavedOutput = y, true
	}
	m := newMatch(grad, root)
	m.Op, m.Args = op, slices.Concat([]ir.Value{dy}, root.Args[1:5], []ir.Value{last})
	return m
}

// forwardOffset returns the offset from which a gradient node can compute y again. It is known if the user vouched
// for it, or if y is the wanted activation of a normalisation with the very same operands and settings.
func forwardOffset(grad *ir.Node, want ir.Norm, y ir.Value) (offset ir.Value, known bool) {
	if offset = grad.Arg("Offset"); offset.Node != nil {
		return offset, true
	}
	norm, activation := activatedNorm(y.Node)
	if norm == nil || activation != want.Activation {
		return offset, false
	}
	want.Activation = dnn.Identity
	var statistics []ir.Value
	switch norm.Op {
	case ir.BatchNorm{Norm: want}:
		statistics = norm.Args[3:]
	case ir.BatchNormTraining{Norm: want}:
		statistics = []ir.Value{norm.Result(1), norm.Result(2)}
	}
	return norm.Args[2], slices.Equal(grad.Args[1:], slices.Concat(norm.Args[:2], statistics))
}
