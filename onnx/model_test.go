package onnx_test

import (
	"context"
	"errors"
	"flag"
	"io/fs"
	"log"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"
	"testing/fstest"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/streamexec/streamexec/executor"
	"github.com/streamexec/streamexec/fusion"
	"github.com/streamexec/streamexec/graph"
	"github.com/streamexec/streamexec/internal/compiler/ir"
	"github.com/streamexec/streamexec/internal/compiler/passes"
	"github.com/streamexec/streamexec/onnx"
	c "github.com/streamexec/streamexec/onnx/internal/compose"
	"github.com/streamexec/streamexec/program"
)

var update = flag.Bool("update", false, "write the models under testdata again")

type operands = []string

// block doubles each pixel, subtracts 1 and applies Relu, as the first channel. Its second channel is Relu(-x).
// It then flattens each image by the computation that PyTorch exports for x.view(x.size(0), -1).
var block = c.Model(13,
	c.Input("pixels", c.F32, "batch", 1, 2, 2),
	c.Input("w", c.F32, 2, 1, 1, 1),
	c.Floats("w", []int{2, 1, 1, 1}, 2, -1),
	c.Floats("b", []int{2}, -1, 0),
	c.Initializer("zero", c.I64, nil, c.Number(7, 0)), c.Ints("front", 0), c.Ints("rest", -1),
	c.Node("conv", "Conv", operands{"pixels", "w", "b", "y"}),
	c.Node("relu", "Relu", operands{"y", "z"}),
	c.Node("", "Shape", operands{"z", "shape"}),
	c.Node("", "Gather", operands{"shape", "zero", "n"}),
	c.Node("", "Unsqueeze", operands{"n", "front", "ns"}),
	c.Node("", "Concat", operands{"ns", "rest", "flat"}, c.Attribute("axis", 0)),
	c.Node("view", "Reshape", operands{"z", "flat", "head/features:0"}),
	c.Output("head/features:0", c.F32, "batch", 8))

// The example and the command's tests read these.
func TestTestdataIsCurrent(t *testing.T) {
	const odd = "../*/\"]');--\n#error </text>\\"
	for name, content := range map[string][]byte{
		"block.onnx": block,
		"scaled.onnx": c.Model(13, c.Input("x", c.F32, 1, 2, 2, 2), c.Floats("w", []int{2, 2, 1, 1}, 1, 2, 3, 4), c.Floats("b", []int{2}, 1, 2),
			c.Floats("scale", []int{2, 1, 1}, 2, 3), c.Node("", "Conv", operands{"x", "w", "b", "c"}), c.Node("", "Mul", operands{"c", "scale", "m"}),
			c.Node("", "Relu", operands{"m", "r"}), c.Node("", "Conv", operands{"r", "w", "b", "d"}), c.Node("", "Relu", operands{"d", "y"}),
			c.Output("y", c.F32, 1, 2, 2, 2)),
		"hostile.onnx": c.Model(13, c.Input(odd+"x", c.F32, odd+"n"), c.Node(odd+"add", "Add", operands{odd + "x", odd + "x", odd}),
			c.Node(odd+"relu", "Relu", operands{odd, odd + "y"}), c.Output(odd+"y", c.F32, odd+"n")),
		"endless.onnx": c.Model(14, c.Input("x", c.F32, 1<<24), do("SplitToSequence", "x", "parts"),
			do("SequenceLength", "parts", "y"), c.Output("y", c.I64)),
		"../../conformance/stages.onnx":  staged,
		"../../conformance/decoder.onnx": halfDecoder(),
		"widen.onnx": c.Model(13, c.Input("a=b", c.F32, "n"), c.Input("dims", c.I64, 2),
			c.Node("", "Reshape", operands{"a=b", "dims", "r"}),
			c.Node("", "Cast", operands{"r", "y\x1b[2J"}, c.Attribute("to", 16)), c.Output("y\x1b[2J", 16, "p", "q")),
		"cases/identity/model.onnx":                  c.Model(13, c.Input("x", c.I64, 1), c.Node("", "Identity", operands{"x", "y"}), c.Output("y", c.I64, 1)),
		"cases/identity/test_data_set_0/input_0.pb":  c.Tensor("x", c.I64, []int{1}, c.Number(7, 5)),
		"cases/identity/test_data_set_0/output_0.pb": c.Tensor("y", c.I64, []int{1}, c.Number(7, 5)),
		"cases/unknown/model.onnx":                   c.Model(13, c.Node("", "Unheard", operands{"y"}), c.Output("y", c.F32)),
	} {
		path := filepath.Join("testdata", name)
		if *update {
			require.NoError(t, os.MkdirAll(filepath.Dir(path), 0o750))
			require.NoError(t, os.WriteFile(path, content, 0o600))
		}
		stored, err := os.ReadFile(path)
		require.NoError(t, err)
		assert.Equal(t, content, stored, "run the test with -update")
	}
}

func load(content []byte) (*onnx.Model, error) {
	return onnx.LoadFS(fstest.MapFS{"dir/m.onnx": {Data: content}, "dir/weights": {Data: []byte("\x00\x00\x80\x3f")}}, "dir/m.onnx")
}

func mustLoad(t *testing.T, content []byte) *onnx.Model {
	model, err := load(content)
	require.NoError(t, err)
	return model
}

func TestPorts(t *testing.T) {
	model := mustLoad(t, block)
	want := []onnx.Port{{Name: "pixels", DType: executor.F32, Dims: []onnx.Dim{{Size: -1, Name: "batch"}, {Size: 1}, {Size: 2}, {Size: 2}}}}
	model.Inputs()[0].Dims[1].Size = 9
	assert.Equal(t, want, model.Inputs(), "an initializer is no input, and the model cannot be changed")
	assert.Equal(t, "head/features:0 f32[batch 8]", model.Outputs()[0].String())
}

func TestShapeComputationsLeaveNoNodes(t *testing.T) {
	g, err := mustLoad(t, block).Graph(onnx.Bindings{Dims: map[string]int{"batch": 3}})
	require.NoError(t, err)
	assert.Equal(t, `%0 "pixels" = Input() f32[3 1 2 2]
%1 "w" = Constant() f32[2 1 1 1]
%2 "b" = Constant() f32[2]
%3 "conv" = Conv(%0, %1, %2) f32[3 2 2 2]
%4 "relu" = Relu(%3) f32[3 2 2 2]
%5 "view" = Reshape(%4) f32[3 8]
output "head/features:0" = %5
`, g.String())
}

func TestLoadNamesWhatIsWrong(t *testing.T) {
	x, y := c.Input("x", c.F32), c.Output("y", c.F32)
	relu := func(from, to string) []byte { return c.Node("", "Relu", operands{from, to}) }
	for kind, cases := range map[error]map[string][]byte{
		executor.ErrInvalid: {
			"cut short":                   block[:len(block)/2],
			"Git LFS pointer":             []byte("version https://git-lfs.github.com/spec/v1\n"),
			"has a cycle":                 c.Model(13, relu("a", "y"), relu("y", "a"), y),
			`cycle: node "y" reads "y"`:   c.Model(13, relu("y", "y"), y),
			`"z", which nothing produces`: c.Model(13, relu("z", "y"), y),
			"nothing produces the output": c.Model(13, x, y),
			"already defined":             c.Model(13, x, relu("x", "y"), relu("x", "y"), y),
			"no name of its own":          c.Model(13, x, x, y),
			"no outputs":                  c.Model(13, x),
		},
		errors.ErrUnsupported: {
			"opset 6":             c.Model(6, x, relu("x", "y"), y),
			"element type string": c.Model(13, c.Input("x", 8), relu("x", "y"), y),
			"operators: Inner, Odd, org.example.Relu": c.Model(13, x, y,
				c.Node("", "Odd", operands{"x", "a"}), c.Node("", "Odd", operands{"a", "b"}), c.Node("", "Unused", operands{"a", "u"}),
				c.Node("", "Relu", operands{"b", "c"}, c.Text(7, "org.example")),
				c.Node("", "If", operands{"c", "y"}, c.Body("then_branch", nil, operands{"i"}, c.Node("", "Inner", operands{"i"})))),
		},
	} {
		for want, content := range cases {
			_, err := load(content)
			assert.ErrorIs(t, err, kind, want)
			assert.ErrorContains(t, err, want)
			assert.ErrorContains(t, err, "onnx: dir/m.onnx: ")
		}
	}
	_, err := onnx.Load(filepath.Join(t.TempDir(), "absent.onnx"))
	assert.ErrorIs(t, err, fs.ErrNotExist)
}

func TestLongChainInReverseOrder(t *testing.T) {
	const length = 20000
	fields := [][]byte{c.Output(strconv.Itoa(length), c.F32), c.Input("0", c.F32)}
	for i := length; i > 0; i-- {
		fields = append(fields, c.Node("", "Identity", operands{strconv.Itoa(i - 1), strconv.Itoa(i)}))
	}
	g, err := mustLoad(t, c.Model(13, fields...)).Graph(onnx.Bindings{})
	require.NoError(t, err)
	assert.Contains(t, g.String(), `output "20000" = %0`)
}

func external(location string) []byte {
	return c.Model(13, c.Initializer("y", c.F32, nil, c.External(location, "0")), c.Output("y", c.F32))
}

func TestExternalWeights(t *testing.T) {
	outer := t.TempDir()
	inner := filepath.Join(outer, "model")
	require.NoError(t, os.Mkdir(inner, 0o750))
	for _, dir := range []string{outer, inner} {
		require.NoError(t, os.WriteFile(filepath.Join(dir, "weights"), []byte("\x00\x00\x80\x3f"), 0o600))
	}
	fromDisk := func(location string) (*onnx.Model, error) {
		path := filepath.Join(inner, "m.onnx")
		require.NoError(t, os.WriteFile(path, external(location), 0o600))
		return onnx.Load(path)
	}
	onDisk, err := fromDisk("weights")
	require.NoError(t, err)
	require.Len(t, onDisk.Files(), 2)
	weights, err := os.ReadFile(onDisk.Files()[1])
	require.NoError(t, err)
	assert.Len(t, weights, 4)
	for _, model := range []*onnx.Model{onDisk, mustLoad(t, external("weights"))} {
		out, err := model.Run(t.Context(), open(t), nil, program.Options{})
		require.NoError(t, err)
		assert.Equal(t, []float32{1}, elements[float32](t, out["y"]))
	}

	_, err = fromDisk("../weights")
	assert.ErrorContains(t, err, "outside the model's folder")
	if err := os.Symlink(filepath.Join("..", "weights"), filepath.Join(inner, "link")); err != nil {
		t.Skipf("cannot make a link: %v", err)
	}
	_, err = fromDisk("link")
	assert.ErrorContains(t, err, "escapes")
}

func TestLinkedModel(t *testing.T) {
	t.Chdir(t.TempDir())
	require.NoError(t, os.MkdirAll("snapshots/rev", 0o750))
	require.NoError(t, os.Mkdir("blobs", 0o750))
	for _, name := range []string{"blobs/1", "secret"} {
		require.NoError(t, os.WriteFile(name, []byte("\x00\x00\x80\x3f"), 0o600))
	}
	for link, target := range map[string]string{
		"snapshots/rev/m.onnx": "../../blobs/0", "snapshots/rev/weights": "../../blobs/1",
		"snapshots/rev/outside": "../../secret", "snapshots/rev/through": "../../blobs/out", "blobs/out": "../secret",
	} {
		if err := os.Symlink(filepath.FromSlash(target), link); err != nil {
			t.Skipf("cannot make a link: %v", err)
		}
	}
	for location, refusal := range map[string]string{"weights": "", "1": "", "outside": "escapes", "through": "escapes", "out": "escapes"} {
		require.NoError(t, os.WriteFile("blobs/0", external(location), 0o600))
		model, err := onnx.Load("snapshots/rev/m.onnx")
		if refusal != "" {
			assert.ErrorContains(t, err, refusal, location)
			continue
		}
		require.NoError(t, err, location)
		out, err := model.Run(t.Context(), open(t), nil, program.Options{})
		require.NoError(t, err)
		assert.Equal(t, []float32{1}, elements[float32](t, out["y"]))
	}
}

func TestNewerOpsetWarns(t *testing.T) {
	var logged strings.Builder
	defer log.SetOutput(log.Writer())
	log.SetOutput(&logged)
	relu := [][]byte{c.Input("x", c.F32), c.Node("", "Relu", operands{"x", "y"}), c.Output("y", c.F32)}
	mustLoad(t, c.Model(29, relu...))
	assert.Empty(t, logged.String())
	_, err := mustLoad(t, c.Model(99, relu...)).Graph(onnx.Bindings{})
	require.NoError(t, err)
	assert.Regexp(t, "WARN .*opset=99", logged.String())
}

// expiring is a context that ends once it has been consulted a number of times.
type expiring struct {
	context.Context
	left *int
}

func (e expiring) Err() error {
	if *e.left--; *e.left < 0 {
		return context.DeadlineExceeded
	}
	return nil
}

func TestUnrollingHeedsTheContext(t *testing.T) {
	const side = 500
	model := mustLoad(t, c.Model(14, c.Input("x", c.F32, side, side), c.Node("n", "Det", operands{"x", "y"}), c.Output("y", c.F32)))
	inputs := tensors{"x": tensor(make([]float32, side*side), side, side)}
	_, err := model.Run(expiring{t.Context(), new(1000)}, open(t), inputs, program.Options{})
	assert.ErrorIs(t, err, context.DeadlineExceeded)
	assert.ErrorContains(t, err, `Det "n"`, "it stops within the node")
}

// improveAndFuse takes the steps of compiling that need no device. They may refuse no graph that was built.
func improveAndFuse(t *testing.T, g *graph.Graph) {
	improved, err := passes.Run(t.Context(), (*ir.Graph)(g), passes.Options{Layout: passes.ChannelsLast, Precision: executor.F16})
	require.NoError(t, err)
	_, _, err = fusion.Apply((*graph.Graph)(improved), fusion.Options{Enable: fusion.On})
	require.NoError(t, err)
}

func FuzzLoad(f *testing.F) {
	f.Add(block)
	f.Add(staged)
	for _, test := range flows {
		f.Add(test.model)
	}
	f.Add(external("weights"))
	for _, test := range operatorTests {
		f.Add(test.model())
	}
	for _, node := range refusals {
		f.Add(refusalModel(node))
	}
	f.Fuzz(func(t *testing.T, content []byte) {
		model, err := load(content)
		var g *graph.Graph
		if err == nil {
			g, err = model.Graph(onnx.Bindings{DefaultDim: 2})
		}
		if err == nil {
			improveAndFuse(t, g)
		}
		known := func(kind error) bool { return errors.Is(err, kind) }
		require.True(t, slices.ContainsFunc([]error{nil, executor.ErrInvalid, errors.ErrUnsupported, fs.ErrNotExist}, known), err)
	})
}
