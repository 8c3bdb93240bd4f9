package ir

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/streamexec/streamexec/executor"
	"github.com/streamexec/streamexec/internal/kernel/expr"
)

func TestUnfuseUndoesFuse(t *testing.T) {
	var g Graph
	x := g.Add(Node{Op: Input{Shape: executor.F32.Shape(2)}}).Result(0)
	sum := g.Add(Node{Op: AddN{}, Args: []Value{x, x}}).Result(0)
	product := g.Add(Node{Op: Elementwise(expr.Mul), Args: []Value{sum, x}}).Result(0)
	g.AddOutput("sum", sum)
	g.AddOutput("product", product)

	r := NewRewriter(&g)
	r.Copy(x.Node)
	r.Fuse(Group{Pattern: "both", Members: []*Node{sum.Node, product.Node}, Results: []Value{product, sum}})
	fused, err := r.Finish()
	require.NoError(t, err)
	assert.Equal(t, `%0 "Input_0" = Input() f32[2]
%1 "Mul_2" = both{AddN Mul}(%0) f32[2], f32[2]
output "sum" = %1.1
output "product" = %1.0
`, fused.String())

	r = NewRewriter(fused)
	r.Copy(fused.Nodes()[0])
	r.Unfuse(fused.Nodes()[1])
	unfused, err := r.Finish()
	require.NoError(t, err)
	assert.Equal(t, g.String(), unfused.String())
}
