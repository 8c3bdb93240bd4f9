package onnx_test

import (
	"math"
	"testing"

	"github.com/stretchr/testify/assert"

	c "github.com/streamexec/streamexec/onnx/internal/compose"
	"github.com/streamexec/streamexec/program"
)

// reader is a model whose body makes y from its cache, present [batch total 2], or from its mask [batch total].
// The lengths are the vectors seen and total, and the scalars p and t.
func reader(body ...[]byte) []byte { return readerIn(18, body...) }

func readerIn(opset int, body ...[]byte) []byte {
	return c.Model(opset, c.Input("x", c.F32, "batch", "length", 2), c.Input("mask", c.F32, "batch", "total"), c.Input("past", c.F32, "batch", "past", 2),
		c.Field(12, c.Text(1, "y")), c.Field(12, c.Text(1, "present")), weights("table=12,2"),
		whole("0", 0), whole("1", 1), whole("-1", -1), c.Ints("[0]", 0), c.Ints("[1]", 1), c.Ints("[-1]", -1), c.Ints("[-6]", -6), c.Ints("end", math.MaxInt),
		along(1, "Concat", "past", "x", "present"), std("Shape", "past,seen", attr("start", 1), attr("end", 2)), std("Squeeze", "seen,p"),
		std("Shape", "mask,total", attr("start", 1)), std("Squeeze", "total,t"), join(body...))
}

// weighed makes y from w, which is [batch total] or [total], so that each place counts differently.
var weighed = join(std("Unsqueeze", "w,[-1],column"), std("Mul", "present,column,terms"), std("ReduceSum", "terms,[1],y"))

func asFloats(names string) []byte { return std("Cast", names, attr("to", c.F32)) }

var readers = map[string]struct {
	model []byte
	// planned counts the last runs that have a stage of their own.
	planned int
}{
	"a sum":              {model: reader(std("Exp", "mask,w"), weighed)},
	"a softmax":          {model: reader(std("Softmax", "mask,w"), weighed)},
	"a running sum":      {model: reader(std("CumSum", "mask,1,w"), weighed)},
	"positions":          {model: reader(std("Range", "0,t,1,all"), std("Sub", "p,all,ago"), asFloats("ago,w"), weighed)},
	"the new positions":  {model: reader(std("Range", "p,t,1,new"), asFloats("new,y"))},
	"a length's square":  {model: reader(std("Mul", "t,t,square"), asFloats("square,y"))},
	"a test that turns":  {model: reader(whole("7", 7), std("Less", "t,7,short"), asFloats("short,y"))},
	"the last position":  {model: reader(along(1, "Gather", "present", "-1", "y"))},
	"the last positions": {model: reader(std("Slice", "mask,seen,end,[1],y"))},
	"a flattened mask":   {model: reader(std("Reshape", "mask,[-1],flat"), std("CumSum", "flat,0,sums"), std("Shape", "mask,s"), std("Reshape", "sums,s,w"), weighed)},
	"a rolled mask": {model: reader(std("Slice", "mask,[1],end,[1],rest"), std("Slice", "mask,[0],[1],[1],first"),
		along(1, "Concat", "rest", "first", "w"), weighed)},
	"a scatter": {model: reader(std("Range", "0,p,1,old"), std("Mul", "old,0,zeros"), std("Sub", "-1,old,back"), c.Ints("axes", 1),
		std("Unsqueeze", "zeros,axes,rows"), std("Unsqueeze", "back,axes,columns"), along(1, "Concat", "rows", "columns", "tuples"),
		asFloats("old,updates"), std("ScatterND", "mask,tuples,updates,w"), weighed)},
	"a table that is shorter than the room": {model: reader(std("Slice", "table,[0],total,rows"), std("Mul", "present,rows,terms"), std("ReduceSum", "terms,[1],y"))},
	"a branch on the length": {planned: 4, model: reader(whole("9", 9), std("Greater", "t,9,long"),
		ifElse("long", "w", do("Neg", "mask", "r"), do("Exp", "mask", "r")), weighed)},
	"a window":                {planned: 6, model: reader(std("Slice", "present,[-6],end,[1],window"), std("ReduceSum", "window,[1],y"))},
	"a mean":                  {planned: 9, model: reader(std("ReduceMean", "present,[1],y"))},
	"a sum from the end":      {planned: 9, model: reader(std("CumSum", "mask,1,w", attr("reverse", 1)), weighed)},
	"an output that grows":    {planned: 9, model: reader(std("Neg", "mask,y"))},
	"a square of the lengths": {planned: 9, model: reader(std("Transpose", "mask,m"), std("MatMul", "m,mask,all"), std("ReduceSum", "all,y"))},
	"attention whose mask stops short": {planned: 9, model: readerIn(24, std("Unsqueeze", "x,[1],q"), std("Unsqueeze", "present,[1],k"),
		c.Ints("middle", 1, 2), std("Unsqueeze", "mask,middle,m"), std("Slice", "m,[0],[-1],[-1],short"), std("Attention", "q,k,k,short,y"))},
}

func TestOneStageServesAllLengthsWhereThatIsProved(t *testing.T) {
	const longest = 12
	for name, r := range readers {
		t.Run(name, func(t *testing.T) {
			m, dev := mustLoad(t, r.model), open(t)
			s, apart := newSession(t, m, dev, program.Options{}), newSession(t, m, dev, program.Options{})
			cache, past, stages := must(s.NewCache(nil)), noise(0, 2, 0, 2), 0
			defer func() { assert.NoError(t, cache.Close()) }()
			for total := 1; total <= longest; total++ {
				inputs := feeds{"x": noise(uint64(total), 2, 1, 2), "mask": noise(uint64(total+longest), 2, total)}
				got := must(cache.Run(t.Context(), inputs))
				inputs["past"] = past
				want := must(apart.Run(t.Context(), inputs))
				assertNear(t, want["y"], got["y"])
				if past = want["present"]; total == 3 {
					stages = s.Stages()
				}
			}
			assert.Equal(t, r.planned, s.Stages()-stages)
		})
	}
}

// halfDecoder is the model of the conformance suite.
func halfDecoder() []byte {
	half, swap := attr("to", c.F16), attr("perm", []int{0, 2, 1, 3})
	fields := join(c.Input("q", c.F32, "batch", "length", 2, 64), std("Cast", "q,q16", half), std("Transpose", "q16,queries", swap), c.Ints("twice", 1, 2, 1, 1))
	for _, x := range []string{"k", "v"} {
		fields = join(fields, c.Input(x, c.F32, "batch", "length", 1, 64), c.Input("past."+x, c.F16, "batch", 1, "past", 64), c.Output("present."+x, c.F16),
			c.Node("", "Cast", operands{x, x + "16"}, half), c.Node("", "Transpose", operands{x + "16", x + "new"}, swap),
			along(2, "Concat", "past."+x, x+"new", "present."+x), do("Expand", "present."+x, "twice", x+"all"))
	}
	return c.Model(18, fields, c.Input("mask", c.F32, "batch", "total"), c.Output("y", c.F32), c.Ints("middle", 1, 2),
		std("Cast", "mask,mask16", half), std("Unsqueeze", "mask16,middle,added"), std("Transpose", "kall,keys", attr("perm", []int{0, 1, 3, 2})),
		std("MatMul", "queries,keys,products"), std("Add", "products,added,scores"), std("Softmax", "scores,weights"),
		std("MatMul", "weights,vall,heads"), std("Transpose", "heads,y16", swap), asFloats("y16,y"))
}
