package bench

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/streamexec/streamexec/executor"
	"github.com/streamexec/streamexec/graph"
	"github.com/streamexec/streamexec/internal/base/errs"
	"github.com/streamexec/streamexec/internal/compiler/ir"
	"github.com/streamexec/streamexec/internal/compiler/passes"
	"github.com/streamexec/streamexec/internal/format/npy"
	"github.com/streamexec/streamexec/internal/tune/sample"
)

// Workload is a graph or a library's operation to time, with what is needed to feed it and to find its floor.
type Workload struct {
	Name, Shape string
	DType       executor.DType
	// Graph is nil for a call of a library.
	Graph *graph.Graph
	// Problem lets another program set up the same work. It is nil for a model.
	Problem *Problem

	call *call
	// deep marks a whole model, through which rounding errors add up.
	deep bool
	// model marks a user's, which is judged against a run in F32 if it computes in a half type.
	model bool
	// err says why the sizes that were asked for make no workload.
	err error
	// ranges bounds the values of some inputs, which are otherwise standard normal.
	ranges map[string][2]float64
	// setup computes inputs that must agree with others. Its inputs and outputs are named after Graph's inputs.
	setup *graph.Graph
	// weights are those of a built-in network, and initial has the first values of the variables that are not zeros.
	weights []npy.Array
	initial map[string][]byte
	// choice names an output that picks the best of some scores. Any rounding may change it, so only the scores are compared.
	choice string
	// precision and products are those of program.Options.
	precision executor.DType
	products  string
	// rereads is the bytes that even a perfect implementation reads twice.
	rereads int
}

func (w Workload) String() string { return w.Name + " " + w.Shape }

// Problem holds a workload's sizes. X and W are its first two operands, which for images are NHWC by default.
type Problem struct {
	X []int `json:"x"`
	W []int `json:"w,omitempty"`
	// Kind chooses among the operations or passes that share a workload's name.
	Kind          string `json:"kind,omitempty"`
	ChannelsFirst bool   `json:"channels_first,omitempty"`
	Stride        []int  `json:"stride,omitempty"`
	Padding       []int  `json:"padding,omitempty"`
	Dilation      []int  `json:"dilation,omitempty"`
	OutputPadding []int  `json:"output_padding,omitempty"`
	Groups        int    `json:"groups,omitempty"`
	Transposed    bool   `json:"transposed,omitempty"`
	Bias          bool   `json:"bias,omitempty"`
	TransposeA    bool   `json:"transpose_a,omitempty"`
	TransposeB    bool   `json:"transpose_b,omitempty"`
	Causal        bool   `json:"causal,omitempty"`
	Rank          int    `json:"rank,omitempty"`
	// Sizes are those of a language model.
	Sizes map[string]int `json:"sizes,omitempty"`
}

// Size scales the patterns. A zero field takes the default for the device.
type Size struct {
	Batch int
	DType executor.DType
	// Miniature shrinks the language models to what any device runs in a moment.
	Miniature bool
}

// TypeOn returns the element type for a device.
func (s Size) TypeOn(desc executor.Description) executor.DType {
	if desc.Accelerator {
		return cmp.Or(s.DType, executor.F16)
	}
	return cmp.Or(s.DType, executor.F32)
}

type builtIn struct {
	name string
	// hostBatch is small enough to finish in seconds on two cores.
	hostBatch int
	build     func(executor.DType, int) []Workload
}

var (
	patterns = []builtIn{
		{"cba", 1, convBiasRelu},
		{"bna-inference", 8, onActivations(normInference)},
		{"bna-forward", 8, onActivations(normForward)},
		{"bna-backward", 8, onActivations(normBackward)},
		{"addrelu", 8, onActivations(addRelu)},
		{"addnrelugrad", 8, onActivations(addNReluGrad)},
	}
	builtIns = slices.Concat(patterns, []builtIn{
		{"gemm", 1, products},
		{"gemm-fp8", 4, narrowProducts(executor.F8E4M3)},
		{"gemm-int8", 4, narrowProducts(executor.I8)},
		{"conv", 1, allPasses},
		{"attention", 1, attentions},
		{"fft", 1, transforms},
		{"rand", 2, draws},
		{"elementwise", 2, elementwise},
		{"reduce", 2, reductions},
		{"norm", 2, rowwise},
		{"resnet50", 1, resNet50},
		{"mobilenetv2", 1, mobileNetV2},
		{"bert", 1, bert},
		{"resnet50-train", 2, resNet50Training},
	}, languageModels(llama1B, llama8B, gpt2))
	miniatures = languageModels(miniatureModel, miniatureModel, miniatureModel)
	// gpuSizes has the defaults on a GPU that are not a batch of 128 in F16.
	gpuSizes = map[string]Size{
		"resnet50": {Batch: 32}, "mobilenetv2": {Batch: 32}, "bert": {Batch: 32}, "resnet50-train": {DType: executor.BF16},
		"llama-1b": oneSequence, "llama-1b-prompt": oneSequence, "llama-8b": oneSequence, "llama-8b-prompt": oneSequence,
		"gpt2-train": {Batch: 16, DType: executor.BF16},
	}
	oneSequence = Size{Batch: 1, DType: executor.BF16}
)

func languageModels(small, large, trained decoder) []builtIn {
	return []builtIn{
		{"llama-1b", 1, small.nextToken},
		{"llama-1b-prompt", 1, small.prompt},
		{"llama-8b", 1, large.nextToken},
		{"llama-8b-prompt", 1, large.prompt},
		{"gpt2-train", 1, trained.gpt2Training},
	}
}

// Names lists the built-in workloads.
func Names() (names []string) {
	for _, b := range builtIns {
		names = append(names, b.name)
	}
	return names
}

// Patterns lists those that are fusion patterns.
func Patterns() []string { return Names()[:len(patterns)] }

// Named returns the shapes of a built-in workload.
func Named(name string, desc executor.Description, size Size) ([]Workload, error) {
	const gpuBatch, maxBatch = 128, 1 << 30
	i := slices.Index(Names(), name)
	switch {
	case i < 0:
		return nil, errs.Invalid("unknown workload %q: want one of %s", name, strings.Join(Names(), ", "))
	case size.Batch > maxBatch:
		return nil, errs.Invalid("a batch of %d is too large", size.Batch)
	}
	chosen := builtIns[i]
	if i := slices.IndexFunc(miniatures, func(b builtIn) bool { return b.name == name }); size.Miniature && i >= 0 {
		chosen, name = miniatures[i], name+"-miniature"
	}
	batch := chosen.hostBatch
	if desc.Accelerator {
		batch, size.DType = cmp.Or(gpuSizes[chosen.name].Batch, gpuBatch), cmp.Or(size.DType, gpuSizes[chosen.name].DType)
	}
	dtype := size.TypeOn(desc)
	workloads := chosen.build(dtype, cmp.Or(size.Batch, batch))
	for i := range workloads {
		w := &workloads[i]
		if w.Name, w.DType = name, cmp.Or(w.DType, dtype); w.Graph != nil {
			w.err = w.Graph.Err()
		}
		if w.err != nil {
			return nil, errs.In(name, w.err)
		}
	}
	return workloads, nil
}

// Model returns the workload of a whole graph. Its first input gives the shape that is shown, and the type unless it
// has products: then that is the type of most of their work.
func Model(name string, g *graph.Graph) Workload {
	w := Workload{Name: name, Graph: g, DType: executor.F32, deep: true, model: true}
	if inputs := (*ir.Graph)(g).Inputs(); len(inputs) > 0 {
		shape := inputs[0].Shapes[0]
		if w.Shape = times(shape.Dims); shape.DType.IsFloat() {
			w.DType = shape.DType
		}
	}
	work := map[executor.DType]float64{}
	for _, n := range (*ir.Graph)(g).Nodes() {
		t := n.Shapes[0].DType
		if work[t] += n.Operations(); work[t] > work[w.DType] {
			w.DType = t
		}
	}
	return w
}

// In returns a model's workload with its products in a type, which must be their own unless that is F32.
func (w Workload) In(t executor.DType) (Workload, error) {
	if t == w.DType {
		return w, nil
	}
	if w.DType != executor.F32 {
		return w, errs.Invalid("the model computes in %v", w.DType)
	}
	w.DType, w.precision = t, t
	return w, nil
}

// Quantized returns the workload with the constant weights of its products in a format of program.Options.Weights.
func (w Workload) Quantized(ctx context.Context, format string) (Workload, error) {
	if format == "" {
		return w, nil
	}
	narrow, err := passes.NarrowWeights(ctx, (*ir.Graph)(cmp.Or(w.Graph, graph.New())), format)
	if err != nil {
		return w, err
	}
	if !slices.ContainsFunc(narrow.Nodes(), ir.Is[ir.QuantizedMatMul]) {
		return w, errs.Invalid("%s has no constant matrices to keep in %s", w.Name, format)
	}
	w.Graph, w.Shape = (*graph.Graph)(narrow), w.Shape+" "+format
	return w, nil
}

// WithProducts returns the workload with its large products in a format of program.Options.Products.
func (w Workload) WithProducts(format string) (Workload, error) {
	switch {
	case format == "":
		return w, nil
	case w.Graph == nil:
		return w, errs.Invalid("%s has no constant matrices to multiply in %s", w.Name, format)
	}
	w.products, w.Shape = format, w.Shape+" "+format+" products"
	return w, nil
}

func times(dims []int) string {
	return strings.ReplaceAll(strings.Trim(fmt.Sprint(dims), "[]"), " ", "x")
}

func (w Workload) values(input string, seed uint64) sample.Source {
	if r, ok := w.ranges[input]; ok {
		return sample.Uniform(seed, r[0], r[1])
	}
	return sample.Normal(seed, 0, 1)
}
