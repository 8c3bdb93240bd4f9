package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/streamexec/streamexec/cmd/streamexec/internal/bench"
	"github.com/streamexec/streamexec/executor"
	"github.com/streamexec/streamexec/graph"
	"github.com/streamexec/streamexec/internal/base/errs"
	"github.com/streamexec/streamexec/internal/compiler/ir"
	"github.com/streamexec/streamexec/internal/compiler/passes"
	"github.com/streamexec/streamexec/onnx"
)

// workloadFlags name the work for a command to time, tune or compile.
type workloadFlags struct {
	names, models, shapes, miopen []string
	keep                          []string
	dtype, weights, products      string
	size                          bench.Size
	dims                          dimFlag
	// modelFiles are those of the models that list has loaded, with their external weights.
	modelFiles []string
}

func addWorkloadFlags(cmd *cobra.Command) *workloadFlags {
	f, flags := new(workloadFlags), cmd.Flags()
	flags.StringSliceVar(&f.names, "workload", nil, "a built-in workload's `NAME`: "+strings.Join(bench.Names(), ", "))
	flags.StringArrayVar(&f.models, "model", nil, "an ONNX `FILE`")
	flags.StringArrayVar(&f.shapes, "shapes", nil, "a CSV `FILE` of products or convolutions, in DeepBench's columns")
	flags.StringArrayVar(&f.miopen, "miopen", nil, "a MIOpenDriver `LINE`, such as 'convfp16 -n 32 -c 64 -H 56 -W 56 -k 64'")
	flags.IntVar(&f.size.Batch, "batch", 0, "the batch `SIZE` (default: up to 128 on a GPU, a few on the host, 1 for a model)")
	flags.StringVar(&f.dtype, "dtype", "", "the element `TYPE`: f16, bf16 or f32 (default: f16 on a GPU, or bf16 for Llama and training, f32 on the host, a model's own)")
	flags.BoolVar(&f.size.Miniature, "miniature", false, "shrink the built-in language models to two narrow layers")
	addKeepFlag(cmd, &f.keep)
	addDimFlag(cmd, &f.dims)
	addFormatFlags(cmd, &f.weights, &f.products)
	return f
}

func addKeepFlag(cmd *cobra.Command, names *[]string) {
	cmd.Flags().StringArrayVar(names, "keep-float32", nil, "the `NAME` of a model's node, or of a scope of nodes, that --dtype, --weights and --products leave alone; repeat for each")
}

// formatFlag is a format of program.Options.Weights or Products.
type formatFlag struct {
	format *string
	check  func(string) error
}

func (f formatFlag) String() string { return *f.format }
func (f formatFlag) Type() string   { return "string" }

func (f formatFlag) Set(format string) error {
	*f.format = format
	return f.check(format)
}

func addFormatFlags(cmd *cobra.Command, weights, products *string) {
	cmd.Flags().Var(formatFlag{weights, passes.CheckWeights}, "weights", "the `FORMAT` to quantise the weights of a model's matrix products to: fp8, int8 or int4")
	cmd.Flags().Var(formatFlag{products, passes.CheckProducts}, "products", "the `FORMAT` to round both factors of a model's large matrix products to: fp8")
}

func (f *workloadFlags) empty() bool {
	return len(slices.Concat(f.names, f.models, f.shapes, f.miopen)) == 0
}

// files returns those that the work is read from.
func (f *workloadFlags) files() []string { return slices.Concat(f.models, f.shapes, f.modelFiles) }

func (f *workloadFlags) check(cmd *cobra.Command) error {
	if cmd.Flags().Changed("batch") && f.size.Batch < 1 {
		return usageError("--batch is %d, but must be at least 1", f.size.Batch)
	}
	if err := parseDType(f.dtype, &f.size.DType); err != nil {
		return err
	}
	for _, name := range f.names {
		if !slices.Contains(bench.Names(), name) {
			return usageError("unknown workload %q: want one of %s", name, strings.Join(bench.Names(), ", "))
		}
	}
	for _, line := range f.miopen {
		if _, err := bench.MIOpenDriver(line); err != nil {
			return usageError("--miopen: %w", err)
		}
	}
	if len(f.keep) > 0 && len(f.models) == 0 {
		return usageError("--keep-float32 names nodes of a --model, but there is none")
	}
	if f.weights != "" && len(f.models)+len(f.names) == 0 {
		return usageError("--weights quantises a --model or a --workload, but there is none")
	}
	if f.products != "" && len(f.models)+len(f.names) == 0 {
		return usageError("--products narrows those of a --model or a --workload, but there is none")
	}
	if len(f.dims) > 0 && len(f.models) == 0 {
		return usageError("--dim names dimensions of a --model, but there is none")
	}
	if f.empty() {
		return usageError("name the work with --model, --workload, --shapes or --miopen")
	}
	return nil
}

// parseDType reads --dtype, unless it is empty.
func parseDType(text string, t *executor.DType) error {
	if text == "" {
		return nil
	}
	if t.UnmarshalText([]byte(text)) != nil || !slices.Contains([]executor.DType{executor.F16, executor.BF16, executor.F32}, *t) {
		return usageError("--dtype is %q: want f16, bf16 or f32", text)
	}
	return nil
}

func (f *workloadFlags) list(ctx context.Context, desc executor.Description) (workloads []bench.Workload, err error) {
	var failures []error
	add := func(more []bench.Workload, err error) {
		workloads, failures = append(workloads, more...), append(failures, err)
	}
	for _, path := range f.shapes {
		add(readShapes(path, f.size.TypeOn(desc)))
	}
	for _, line := range f.miopen {
		add(bench.MIOpenDriver(line))
	}
	// A list of shapes takes the place of its workload's own.
	listed := workloads
	for _, name := range f.names {
		if !slices.ContainsFunc(listed, func(w bench.Workload) bool { return w.Name == name }) {
			add(f.builtIn(ctx, name, desc))
		}
	}
	for _, path := range f.models {
		for _, sizes := range f.dims.ends() {
			model, err := f.loadModel(ctx, path, sizes)
			if add([]bench.Workload{model}, err); err != nil {
				break
			}
		}
	}
	return workloads, errors.Join(failures...)
}

func (f *workloadFlags) builtIn(ctx context.Context, name string, desc executor.Description) ([]bench.Workload, error) {
	workloads, err := bench.Named(name, desc, f.size)
	for i := 0; i < len(workloads) && err == nil; i++ {
		if workloads[i], err = workloads[i].Quantized(ctx, f.weights); err == nil {
			workloads[i], err = workloads[i].WithProducts(f.products)
		}
	}
	return workloads, err
}

func readShapes(path string, t executor.DType) ([]bench.Workload, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	workloads, err := bench.Shapes(file, t)
	return workloads, errs.In(path, errors.Join(err, file.Close()))
}

// batchSymbol guesses which name stands for the batch, since ONNX does not say.
func batchSymbol(inputs []onnx.Port) (symbol string) {
	for _, in := range inputs {
		for axis, d := range in.Dims {
			switch name := strings.ToLower(d.Name); {
			case d.Independent():
			case strings.Contains(name, "batch"):
				return d.Name
			case axis == 0 && (symbol == "" || name == "b"):
				symbol = d.Name
			}
		}
	}
	return symbol
}

// bindBatch gives the batch size to the batch symbol, and to the first dimension of each input that lacks the symbol.
// Other symbolic dimensions get 1. It reports whether the size, if there is one, applies to any input.
func bindBatch(inputs []onnx.Port, batch int) (b onnx.Bindings, applies bool) {
	b = onnx.Bindings{Dims: map[string]int{}, Shapes: map[string]executor.Shape{}, DefaultDim: 1}
	if batch == 0 {
		return b, true
	}
	symbol := batchSymbol(inputs)
	var rest []onnx.Port
	for _, in := range inputs {
		if symbol != "" && slices.ContainsFunc(in.Dims, func(d onnx.Dim) bool { return d.Name == symbol }) {
			// A name that stands beside the batch is something else, even where it comes first.
			for _, d := range in.Dims {
				if !d.Independent() {
					b.Dims[d.Name] = 1
				}
			}
			b.Dims[symbol] = batch
		} else if len(in.Dims) > 0 && (in.Dims[0].Size < 0 || in.Dims[0].Size == batch) {
			rest = append(rest, in)
		}
	}
	delete(b.Dims, "")
	for _, in := range rest {
		shape := in.DType.Shape(cmp.Or(b.Dims[in.Dims[0].Name], batch))
		for _, d := range in.Dims[1:] {
			shape.Dims = append(shape.Dims, max(d.Size, -d.Size))
		}
		b.Shapes[in.Name] = shape
	}
	return b, symbol != "" || len(rest) > 0
}

func (f *workloadFlags) loadModel(ctx context.Context, path string, sizes map[string]int) (w bench.Workload, err error) {
	model, err := onnx.Load(path)
	if err != nil {
		return w, err
	}
	f.modelFiles = append(f.modelFiles, model.Files()...)
	bindings, batched := bindBatch(model.Inputs(), f.size.Batch)
	if !batched {
		return w, fmt.Errorf("%s: --batch %d does not apply, since its inputs have fixed sizes: %v", path, f.size.Batch, model.Inputs())
	}
	if _, both := sizes[batchSymbol(model.Inputs())]; both && f.size.Batch > 0 {
		return w, usageError("--batch and --dim both give the size of %q", batchSymbol(model.Inputs()))
	}
	g, err := model.GraphContext(ctx, withSizes(bindings, model.Inputs(), sizes))
	if err != nil {
		return w, err
	}
	kept, err := passes.KeepFloat32(ctx, (*ir.Graph)(g), f.keep)
	if err == nil {
		kept, err = passes.NarrowWeights(ctx, kept, f.weights)
	}
	if err != nil {
		return w, errs.In(path, err)
	}
	w = bench.Model(filepath.Base(path), (*graph.Graph)(kept))
	if w, err = w.In(cmp.Or(f.size.DType, w.DType)); err != nil {
		return w, fmt.Errorf("%s: --dtype %v does not apply: %w", path, f.size.DType, err)
	}
	return w.WithProducts(f.products)
}
