package onnx_test

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/streamexec/streamexec/executor"
	"github.com/streamexec/streamexec/onnx"
	c "github.com/streamexec/streamexec/onnx/internal/compose"
	"github.com/streamexec/streamexec/program"
)

// do makes a node whose last operand is its output.
func do(op string, names ...string) []byte { return c.Node("", op, names) }

func along(axis int, op string, names ...string) []byte {
	return c.Node("", op, names, c.Attribute("axis", axis))
}

func whole(name string, n int) []byte { return c.Initializer(name, c.I64, nil, c.Number(7, n)) }

var local = c.Text(7, "local")

// flowing makes a model from a vector x to y, with a few constants and the sum of x.
func flowing(graph ...[]byte) []byte {
	return c.Model(17, c.Input("x", c.F32, "n"), c.Output("y", c.F32), c.Floats("zero", nil, 0), c.Floats("two", nil, 2), c.Floats("ten", nil, 10),
		whole("0", 0), whole("1", 1), whole("3", 3), c.Ints("first", 0), c.Initializer("yes", c.Bool, nil, c.Number(5, 1)),
		c.Node("", "ReduceSum", operands{"x", "sum"}, c.Attribute("keepdims", 0)), do("Greater", "sum", "zero", "positive"), slices.Concat(graph...))
}

func ifElse(condition, out string, then, otherwise []byte) []byte {
	return c.Node("n", "If", operands{condition, out}, c.Body("then_branch", nil, operands{"r"}, then), c.Body("else_branch", nil, operands{"r"}, otherwise))
}

// looping makes a Loop of one state, whose body goes from i, go and s to the named condition and to next. With a second
// output, it stacks next.
func looping(inputs, outputs operands, condition string, body ...[]byte) []byte {
	results := append(operands{condition}, slices.Repeat(operands{"next"}, len(outputs))...)
	return c.Node("n", "Loop", append(inputs, outputs[0]), c.Text(2, outputs[1:]...), c.Body("body", operands{"i", "go", "s"}, results, body...))
}

var (
	doubling = do("Mul", "s", "two", "next")
	growing  = along(0, "Concat", "s", "s", "next")
	belowTen = slices.Concat(c.Node("", "ReduceSum", operands{"next", "total"}, c.Attribute("keepdims", 0)), do("Less", "total", "ten", "small"))
)

// staged is the model of the conformance suite. Its loop is EmbeddingBag's, as PyTorch exports that.
var staged = c.Model(17, c.Input("boxes", c.F32, 1, "n", 4), c.Input("scores", c.F32, 1, "classes", "n"),
	c.Output("kept", c.I64), c.Output("counts", c.I64), c.Output("sums", c.I64),
	whole("0", 0), whole("1", 1), whole("2", 2), whole("most", 60), c.Ints("first", 0), c.Floats("overlap", nil, 0.37), c.Floats("least", nil, 50),
	do("NonMaxSuppression", "boxes", "scores", "most", "overlap", "least", "kept"),
	along(1, "Gather", "kept", "1", "class"), along(1, "Gather", "kept", "2", "box"), c.Node("", "Unique", operands{"class", ""}, c.Text(2, "starts", "", "counts")),
	do("Add", "starts", "counts", "ends"), do("Size", "counts", "bags"),
	c.Node("", "Loop", operands{"bags", "", "sums"}, c.Body("body", operands{"i", "go"}, operands{"go", "sum"},
		do("Unsqueeze", "i", "first", "at"), do("Gather", "starts", "at", "start"), do("Gather", "ends", "at", "end"),
		do("Slice", "box", "start", "end", "bag"), c.Node("", "ReduceSum", operands{"bag", "sum"}, c.Attribute("keepdims", 0)))))

type floats = []float32

var flows = map[string]struct {
	model []byte
	// becomes is in the model's graph. It is empty if the model runs only in stages.
	becomes string
	// runs has pairs of x and y.
	runs []floats
}{
	"a branch on data": {flowing(ifElse("positive", "y", do("Mul", "x", "two", "r"), do("Neg", "x", "r"))), "If", []floats{{1, 2}, {2, 4}, {1, -2}, {-1, 2}}},
	"a branch on a shape, of which the other is invalid": {flowing(do("Size", "x", "size"), do("Equal", "size", "3", "three"),
		ifElse("three", "y", slices.Concat(c.Floats("w", []int{3}, 1, 2, 3), do("Add", "x", "w", "r")), do("Neg", "x", "r"))),
		"Neg", []floats{{1, 2}, {-1, -2}, {1, 1, 1}, {2, 3, 4}}},
	"branches of two shapes": {flowing(ifElse("positive", "y", along(0, "Concat", "x", "x", "r"), do("Identity", "x", "r"))),
		"", []floats{{1}, {1, 1}, {-1}, {-1}}},
	"a counted loop": {flowing(looping(operands{"3", "", "x"}, operands{"last", "y"}, "go", doubling)), "Scan", []floats{{1, 3}, {2, 6, 4, 12, 8, 24}}},
	"a loop of no steps": {flowing(looping(operands{"0", "yes", "x"}, operands{"last", "all"}, "go", doubling), do("Shape", "all", "dims"),
		c.Node("", "Cast", operands{"dims", "y"}, c.Attribute("to", c.F32))), "Constant", []floats{{1, 3}, {0, 2}}},
	"a loop that stops on data": {flowing(looping(operands{"3", "positive", "x"}, operands{"y"}, "small", doubling, belowTen)),
		"While", []floats{{3}, {12}, {1}, {8}, {-1}, {-1}}},
	"a loop that stacks until it stops": {flowing(looping(operands{"", "positive", "x"}, operands{"last", "y"}, "small", doubling, belowTen)),
		"", []floats{{1}, {2, 4, 8, 16}, {7}, {14}, {-1}, {}}},
	"a state that grows":                {flowing(looping(operands{"3", "", "x"}, operands{"y"}, "go", growing)), "Concat", []floats{{5}, {5, 5, 5, 5, 5, 5, 5, 5}}},
	"a state that grows until it stops": {flowing(looping(operands{"", "", "x"}, operands{"y"}, "small", growing, belowTen)), "", []floats{{3}, {3, 3, 3, 3}}},
	"a branch in a loop, whose names hide the outer ones": {flowing(looping(operands{"3", "", "x"}, operands{"y"}, "go", do("Less", "i", "1", "positive"),
		ifElse("positive", "next", do("Add", "s", "ten", "r"), do("Mul", "s", "x", "r")))), "Scan", []floats{{2}, {48}}},
	"a sequence that a loop fills": {flowing(do("SequenceEmpty", "none"), do("SplitToSequence", "x", "parts"), do("SequenceLength", "parts", "count"),
		looping(operands{"count", "yes", "none"}, operands{"all"}, "go", do("SequenceAt", "parts", "i", "part"), do("SequenceInsert", "s", "part", "0", "next")),
		do("SequenceErase", "all", "most"), along(0, "ConcatFromSequence", "most", "y")), "Concat", []floats{{1, 2, 3}, {3, 2}}},
	"a sequence that the host's loop fills": {flowing(do("SequenceConstruct", "x", "start"),
		looping(operands{"", "", "start"}, operands{"all"}, "small", do("SequenceAt", "s", "i", "last"), do("Mul", "last", "two", "twice"),
			do("SequenceInsert", "s", "twice", "next"), do("Less", "twice", "ten", "small")),
		c.Node("", "ConcatFromSequence", operands{"all", "y"}, c.Attribute("axis", -1), c.Attribute("new_axis", 1))), "", []floats{{2}, {2, 4, 8, 16}}},
	"a map over a sequence": {flowing(do("SplitToSequence", "x", "3", "parts"),
		c.Node("n", "SequenceMap", operands{"parts", "ten", "all"}, c.Body("body", operands{"a", "b"}, operands{"r"}, do("ReduceMax", "a", "m"), do("Add", "m", "b", "r"))),
		along(0, "ConcatFromSequence", "all", "y")), "Concat", []floats{{1, 3, 2, 5}, {13, 15}}},
	"optional values": {flowing(do("Optional", "none"), do("Optional", "x", "some"), do("OptionalHasElement", "none", "has"),
		ifElse("has", "y", do("OptionalGetElement", "none", "r"), slices.Concat(do("OptionalGetElement", "some", "e"), do("Neg", "e", "r")))), "Neg", []floats{{1}, {-1}}},
	"a scan backwards": {flowing(c.Node("n", "Scan", operands{"zero", "x", "last"}, c.Text(2, "y"), c.Attribute("num_scan_inputs", 1),
		c.Attribute("scan_input_directions", []int{1}), c.Attribute("scan_output_directions", []int{1}),
		c.Body("body", operands{"s", "e"}, operands{"next", "next"}, do("Add", "s", "e", "next")))), "Scan", []floats{{1, 2, 3}, {6, 5, 3}, {4}, {4}, {}, {}}},
	"functions": {slices.Concat(flowing(c.Node("", "Twice", operands{"x", "y"}, local, c.Attribute("slope", 0.5))),
		c.Function("Twice", operands{"a"}, operands{"y"}, c.Node("", "Leak", operands{"a", "x"}, local, c.Reference("by", "slope")), c.Node("", "Leak", operands{"x", "y"}, local)),
		c.Function("Leak", operands{"a", "least"}, operands{"y"}, c.Attribute("by", 0.25),
			c.Node("", "LeakyRelu", operands{"a", "x"}, c.Reference("alpha", "by")), do("Clip", "x", "least", "y"))), "LeakyRelu", []floats{{-8, 8}, {-1, 8}}},
	"a size from a sum": {flowing(do("Greater", "x", "zero", "mask"), along(0, "Compress", "x", "mask", "kept"), do("ReduceSum", "kept", "end"),
		do("Range", "zero", "end", "two", "y")), "", []floats{{1, -7, 4}, {0, 2, 4}, {-1}, {}, {}, {}}},
	"a selection of constants":    {flowing(c.Ints("marks", 0, 7, 0, 7), do("NonZero", "marks", "at"), do("Gather", "x", "at", "y")), "Gather", []floats{{1, 2, 3, 4}, {2, 4}}},
	"unique values, as they come": {flowing(c.Node("", "Unique", operands{"x", "y"}, c.Attribute("sorted", 0))), "", []floats{{3, 1, 3, 2, 1}, {3, 1, 2}, {}, {}}},
}

func TestControlFlow(t *testing.T) {
	dev := open(t)
	for name, test := range flows {
		t.Run(name, func(t *testing.T) {
			model := mustLoad(t, test.model)
			g, err := model.Graph(onnx.Bindings{DefaultDim: len(test.runs[0])})
			if test.becomes != "" {
				require.NoError(t, err)
				assert.Contains(t, g.String(), test.becomes)
			} else {
				assert.ErrorIs(t, err, errors.ErrUnsupported)
				assert.ErrorContains(t, err, "in stages")
			}
			for pair := range slices.Chunk(test.runs, 2) {
				got, err := model.Run(t.Context(), dev, tensors{"x": tensor(pair[0], len(pair[0]))}, bothWays["fused"])
				require.NoError(t, err)
				assert.Equal(t, pair[1], elements[float32](t, got["y"]), "from %v", pair[0])
			}
			assert.Zero(t, dev.MemoryStats().InUse)
		})
	}
}

func TestControlFlowMistakes(t *testing.T) {
	same, dev := do("Identity", "x", "r"), open(t)
	bomb := flowing(c.Node("", "F0", operands{"x", "y"}, local))
	for i := range 30 {
		next := fmt.Sprint("F", i+1)
		bomb = append(bomb, c.Function(fmt.Sprint("F", i), operands{"a"}, operands{"c"},
			c.Node(string(make([]byte, 4096)), next, operands{"a", "b"}, local), c.Node("", next, operands{"b", "c"}, local))...)
	}
	for want, content := range map[string][]byte{
		"must be one bool":                    flowing(ifElse("x", "y", same, same)),
		`"absent", which nothing produces`:    flowing(ifElse("yes", "y", same, do("Neg", "absent", "r"))),
		"operators: Unheard":                  flowing(ifElse("yes", "y", same, do("Unheard", "x", "r"))),
		"has a cycle":                         flowing(ifElse("yes", "y", same, do("Neg", "y", "r"))),
		`no graph "then_branch"`:              flowing(do("If", "yes", "y")),
		"body has 3 inputs":                   flowing(looping(operands{"3", "", "x", "x"}, operands{"y"}, "go", doubling)),
		"must be an i64":                      flowing(looping(operands{"ten", "", "x"}, operands{"y"}, "go", doubling)),
		"tensors of one shape":                flowing(looping(operands{"3", "", "x"}, operands{"last", "y"}, "go", growing)),
		"no position 3 in a sequence of 1":    flowing(do("SequenceConstruct", "x", "s"), do("SequenceAt", "s", "3", "y")),
		"is a sequence, but must be a tensor": flowing(do("SequenceConstruct", "x", "s"), do("Neg", "s", "y")),
		"only tensors can leave":              flowing(do("SequenceConstruct", "x", "y")),
		`"none" is empty`:                     flowing(do("Optional", "none"), do("OptionalGetElement", "none", "y")),
		"must be a vector of bools":           flowing(do("Compress", "x", "x", "y")),
		"[batch, boxes, 4]":                   flowing(do("NonMaxSuppression", "x", "x", "y")),
		"must not depend on what a step": flowing(c.Node("n", "Scan", operands{"x", "y"}, c.Attribute("num_scan_inputs", 1),
			c.Body("body", operands{"e"}, operands{"r"}, do("NonZero", "e", "r")))),
		"a function calls itself": slices.Concat(flowing(c.Node("", "F", operands{"x", "y"}, local)),
			c.Function("F", operands{"a"}, operands{"b"}, c.Node("", "F", operands{"a", "b"}, local))),
		"with its functions inlined": bomb,
	} {
		model, err := load(content)
		if err == nil {
			_, err = model.Run(t.Context(), dev, tensors{"x": tensor(floats{1, 2}, 2)}, program.Options{})
		}
		assert.ErrorContains(t, err, want)
		assert.Zero(t, dev.MemoryStats().InUse, want)
	}
}

func TestEndlessLoopsHeedTheContext(t *testing.T) {
	dev := open(t)
	for name, outputs := range map[string]operands{"on the device": {"y"}, "on the host": {"last", "y"}} {
		model := mustLoad(t, flowing(looping(operands{"", "", "x"}, outputs, "go", doubling)))
		ctx, cancel := context.WithTimeout(t.Context(), 100*time.Millisecond)
		_, err := model.Run(ctx, dev, tensors{"x": tensor(floats{1}, 1)}, program.Options{})
		cancel()
		assert.ErrorIs(t, err, context.DeadlineExceeded, name)
		require.NoError(t, dev.Synchronize(t.Context()))
		assert.Zero(t, dev.MemoryStats().InUse, name)
	}
}

func TestLoopsDrawAnewInEachStep(t *testing.T) {
	dev := open(t)
	for name, limit := range map[string]int{"unrolled": 5, "on the host": 1100} {
		model := mustLoad(t, flowing(whole("limit", limit), looping(operands{"limit", "", "x"}, operands{"last", "y"}, "go",
			c.Node("", "RandomUniformLike", operands{"s", "next"}, c.Attribute("seed", 1.0)))))
		got, err := model.Run(t.Context(), dev, tensors{"x": tensor(floats{1}, 1)}, program.Options{})
		require.NoError(t, err, name)
		assert.Len(t, slices.Compact(elements[float32](t, got["y"])), limit, name)
	}
}

func TestRecurrencesDoNotGrowWithTheirLength(t *testing.T) {
	model := mustLoad(t, c.Model(14, c.Input("x", c.F32, "steps", 1, 1), c.Floats("w", []int{1, 4, 1}, 1, 1, 1, 1),
		c.Node("n", "LSTM", operands{"x", "w", "w", "y"}), c.Output("y", c.F32)))
	g, err := model.Graph(onnx.Bindings{Shapes: map[string]executor.Shape{"x": executor.F32.Shape(500, 1, 1)}})
	require.NoError(t, err)
	p, err := program.Compile(t.Context(), open(t), g, bothWays["fused"])
	require.NoError(t, err)
	defer func() { assert.NoError(t, p.Close()) }()
	steps := p.Report().Steps
	require.Len(t, steps, 2, "the inputs' product, and a scan")
	assert.LessOrEqual(t, len(steps[1].Part.Steps), 6)
}

func TestRecurrencesTakeWhatIsEmpty(t *testing.T) {
	dev := open(t)
	model := mustLoad(t, c.Model(14, c.Input("x", c.F32, "steps", "batch", 1), c.Input("lengths", c.I64, "batch"), c.Input("first", c.F32, 1, "batch", 1),
		c.Floats("w", []int{1, 1, 1}, 1), c.Node("n", "RNN", operands{"x", "w", "w", "", "lengths", "first", ""}, c.Text(2, "last"), c.Attribute("activations", []string{"Relu"})),
		c.Output("last", c.F32)))
	for _, test := range []struct {
		steps   int
		lengths []int64
		want    floats
	}{{3, []int64{2, 0}, floats{3, 0}}, {0, []int64{0}, floats{0}}, {3, nil, floats{}}} {
		batch := len(test.lengths)
		got, err := model.Run(t.Context(), dev, tensors{
			"x":       tensor(slices.Repeat(floats{1}, test.steps*batch), test.steps, batch, 1),
			"lengths": tensor(test.lengths, batch),
			"first":   tensor(slices.Repeat(floats{1}, batch), 1, batch, 1),
		}, bothWays["fused"])
		require.NoError(t, err)
		assert.Equal(t, test.want, elements[float32](t, got["last"]), "with the lengths %v", test.lengths)
	}
}
