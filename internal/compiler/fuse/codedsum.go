package fuse

import (
	"slices"

	"github.com/streamexec/streamexec/executor"
	"github.com/streamexec/streamexec/internal/compiler/ir"
	"github.com/streamexec/streamexec/internal/kernel/expr"
)

// Codes are a tensor's codes, with their one scale, and their zero point or the zero Value.
type Codes struct{ Codes, Scale, Zero ir.Value }

// CodedSum is a quantised convolution and the chain that adds other codes to its own, as in joined.CodedSum.
type CodedSum struct {
	Own, Other, Sum Codes
	Relu            bool
	// Successors are the convolutions of the sum that could run as early as it does.
	Successors []*ir.Node
}

// matchCodedSum makes a chain of just that sum, which a longer one would keep out of the convolution's kernel.
func (p *pass) matchCodedSum(quantize *ir.Node) *match {
	add, members := sumBefore(quantize)
	convolved := func(term ir.Value) bool {
		source := term.Node.Args[0].Node
		group := p.nodes[source.ID].fused
		return ir.Is[ir.QuantizedConv](source) || group != nil && slices.ContainsFunc(group.Members, ir.Is[ir.Conv])
	}
	if add == nil || !slices.ContainsFunc(add.Args, convolved) || !sameShapes(add) {
		return nil
	}
	return p.usable(quantized, newMatch(members...))
}

// sumBefore returns the sum of two Dequantize nodes that a Quantize reads, perhaps through a Relu, and all those nodes.
func sumBefore(quantize *ir.Node) (add *ir.Node, nodes []*ir.Node) {
	nodes, add = []*ir.Node{quantize}, quantize.Args[0].Node
	if is(add, expr.Relu) {
		nodes, add = append(nodes, add), add.Args[0].Node
	}
	if !is(add, expr.Add) || slices.ContainsFunc(add.Args, func(v ir.Value) bool { return v.Node.Op != ir.Dequantize{To: executor.F32} }) {
		return nil, nil
	}
	return add, append(nodes, add, add.Args[0].Node, add.Args[1].Node)
}

// CodedSums lists those of a fused graph. Where both terms come from convolutions, the later is the sum's own.
func CodedSums(g *ir.Graph) (sums []CodedSum) {
	if !slices.ContainsFunc(g.Nodes(), ir.Is[ir.QuantizedConv]) {
		return nil
	}
	readers := g.Readers()
	private := func(c Codes) bool {
		conv := c.Codes.Node
		return ir.Is[ir.QuantizedConv](conv) && conv.Varies && len(readers[conv.ID]) == 1 && sameMemory(conv.Arg("ZeroY"), c.Zero)
	}
	for _, n := range g.LiveNodes() {
		s, ok := codedSumAt(n)
		if ok && private(s.Other) && (!private(s.Own) || s.Other.Codes.Node.ID > s.Own.Codes.Node.ID) {
			s.Own, s.Other = s.Other, s.Own
		}
		if ok && private(s.Own) && s.Own.Codes != s.Other.Codes {
			s.Successors = slices.DeleteFunc(slices.Clone(readers[n.ID]), func(r *ir.Node) bool {
				return r == nil || !ir.Is[ir.QuantizedConv](r) || slices.ContainsFunc(r.Args[1:], ir.Value.Varies)
			})
			sums = append(sums, s)
		}
	}
	return sums
}

// CodedPools lists the max poolings that are the only readers of a quantised convolution's codes.
func CodedPools(g *ir.Graph) []*ir.Node {
	if !slices.ContainsFunc(g.Nodes(), ir.Is[ir.MaxOfCodes]) {
		return nil
	}
	readers := g.Readers()
	return slices.DeleteFunc(g.LiveNodes(), func(n *ir.Node) bool {
		return !ir.Is[ir.MaxOfCodes](n) || !n.Varies || !ir.Is[ir.QuantizedConv](n.Args[0].Node) || len(readers[n.Args[0].Node.ID]) != 1
	})
}

func sameMemory(a, b ir.Value) bool {
	return a == b || a.Node != nil && b.Node != nil && a.Storage() == b.Storage()
}

func codedSumAt(n *ir.Node) (s CodedSum, ok bool) {
	chain, ok := n.Op.(ir.Chain)
	if !ok || len(n.Shapes) != 1 || !isByte(n.Result(0)) {
		return s, false
	}
	outside := func(v ir.Value) (arg ir.Value) {
		if v.Node != nil && ir.Is[ir.Input](v.Node) {
			arg = n.Args[v.Node.ID]
		}
		return arg
	}
	// scaled describes the codes that a Quantize or a Dequantize of the body stands beside.
	scaled := func(codes ir.Value, by *ir.Node) Codes {
		c := Codes{codes, outside(by.Args[1]), outside(optional(by.Args, 2))}
		ok = ok && c.Codes.Node != nil && c.Scale.Node != nil && (c.Zero.Node != nil) == (len(by.Args) > 2) &&
			slices.Equal(codes.Shape().Dims, n.Shapes[0].Dims) && plain(codes.Shape().DType, by.Args[2:]) &&
			c.Scale.Shape().DType == executor.F32 && single(c.Scale) && single(by.Args[len(by.Args)-1])
		return c
	}
	last := chain.Body.Outputs()[0].Value.Node
	if last.Op != (ir.Quantize{To: n.Shapes[0].DType}) {
		return s, false
	}
	add, _ := sumBefore(last)
	if s.Relu = is(last.Args[0].Node, expr.Relu); add == nil {
		return s, false
	}
	a, b := add.Args[0].Node, add.Args[1].Node
	s.Own, s.Other, s.Sum = scaled(outside(a.Args[0]), a), scaled(outside(b.Args[0]), b), scaled(n.Result(0), last)
	return s, ok && positive(s.Sum.Scale)
}

func positive(scale ir.Value) bool {
	number, _ := scale.Storage().Node.Number()
	return number > 0
}
