package main

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"log/slog"
	"maps"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/streamexec/streamexec/executor"
	"github.com/streamexec/streamexec/fusion"
	"github.com/streamexec/streamexec/internal/base/env"
	"github.com/streamexec/streamexec/internal/compiler"
	"github.com/streamexec/streamexec/internal/compiler/fuse"
	"github.com/streamexec/streamexec/internal/compiler/ir"
	"github.com/streamexec/streamexec/internal/compiler/passes"
	"github.com/streamexec/streamexec/onnx"
)

const (
	fusionOff = "Fusion is off. Turn it on with --fusion on, or by setting TF_ROCM_FUSION_ENABLE=1."
	// examples is how many groups of one kind are listed without --all.
	examples = 3
)

type explainCommand struct {
	json, dot, all  bool
	platform, dtype string
	keep            []string
	weights         string
	products        string
	dims            dimFlag
	inputs          inputFlags
	options         fusion.Options
}

// explanation is what explain --json prints.
type explanation struct {
	Model   string `json:"model"`
	Inputs  []port `json:"inputs"`
	Outputs []port `json:"outputs"`
	// These count operations by kind: in the model, and in each run after the graph passes and fusion.
	// A fused group's kind is its pattern.
	Before map[string]int `json:"operations_before"`
	After  map[string]int `json:"operations_after"`
	// Launches counts the calls of a kernel or a library in each run.
	Launches int `json:"launches"`
	fuse.Report
}

type port struct {
	Name  string         `json:"name"`
	DType executor.DType `json:"dtype"`
	Dims  []int          `json:"dims"`
	// Symbolic is an input's declared dimensions, if any of them is not fixed.
	Symbolic []string `json:"symbolic,omitempty"`
}

func newExplainCommand() *cobra.Command {
	e := new(explainCommand)
	cmd := &cobra.Command{
		Use:   "explain MODEL.onnx [--json | --dot]",
		Short: "Show what fuses in a model, what does not, and why",
		Long:  "Show what fuses in a model, what does not, and why. No device is needed.",
		Example: `  streamexec explain resnet50.onnx --fusion on
  streamexec explain resnet50.onnx --fusion on --dot | dot -Tsvg > resnet50.svg`,
		Args: oneModel,
		RunE: func(cmd *cobra.Command, args []string) error { return e.run(cmd.Context(), cmd.OutOrStdout(), args[0]) },
	}
	addFusionFlag(cmd, &e.options)
	flags := cmd.Flags()
	flags.StringVar(&e.platform, "platform", "", "the `device` to plan for, which need not be present (default: as for run)")
	flags.StringVar(&e.dtype, "dtype", "", "the `TYPE` of the model's float32 products, as for run")
	addKeepFlag(cmd, &e.keep)
	addFormatFlags(cmd, &e.weights, &e.products)
	flags.BoolVar(&e.json, "json", false, "print JSON")
	flags.BoolVar(&e.dot, "dot", false, "print the graph in Graphviz's language")
	flags.BoolVar(&e.all, "all", false, "list every group, not just the first few of each kind")
	addDimFlag(cmd, &e.dims)
	flags.Var(&e.inputs.single, "input", "an input as `NAME=FILE`, as for run; needed only if it decides a shape")
	e.inputs.addArchiveFlag(cmd)
	cmd.MarkFlagsMutuallyExclusive("json", "dot")
	return cmd
}

func (e *explainCommand) run(ctx context.Context, w io.Writer, path string) error {
	chosen, err := e.passes()
	if err != nil {
		return err
	}
	model, err := onnx.Map(path)
	if err != nil {
		return err
	}
	defer func() { _ = model.Close() }()
	g, err := e.build(ctx, model)
	if err != nil {
		return err
	}
	fused, report, err := e.fuse(ctx, g, chosen)
	if err != nil {
		return err
	}
	eachRun := slices.DeleteFunc(fused.LiveNodes(), func(n *ir.Node) bool { return !n.Varies })
	x := explanation{Model: path, Before: operations(g.LiveNodes()), After: operations(eachRun), Report: report}
	x.Launches = compiler.CountLaunches(ctx, fused, fuse.Options(e.options), chosen.TransposeWeights)
	x.Inputs, x.Outputs = ports(model, g)
	if !report.Enabled && (e.json || e.dot) {
		slog.Info(fusionOff)
	}
	switch {
	case e.json:
		return printJSON(w, x)
	case e.dot:
		return fuse.WriteDOT(w, fused)
	}
	_, err = io.WriteString(w, x.text(e.all))
	return err
}

// passes returns the graph passes that run would choose.
func (e *explainCommand) passes() (chosen passes.Options, err error) {
	name, _, _ := strings.Cut(strings.ToLower(cmp.Or(e.platform, env.String("STREAMEXEC_PLATFORM"))), ":")
	if e.platform != "" && !slices.Contains(executor.Platforms(), name) {
		return chosen, usageError("--platform is %q: want one of %s", e.platform, strings.Join(executor.Platforms(), ", "))
	}
	chosen.Layout = passes.ChannelsLastIfFaster
	if name != "" && name != "host" || name == "" && slices.ContainsFunc(executor.Platforms(), hasGPU) {
		chosen = passes.ForAccelerator()
	}
	chosen.Products = e.products
	err = parseDType(e.dtype, &chosen.Precision)
	return chosen, err
}

func hasGPU(platform string) bool {
	devices, err := executor.Devices(platform)
	return err == nil && slices.ContainsFunc(devices, func(d executor.Description) bool { return d.Accelerator })
}

// fuse takes the steps of program.Compile that need no device.
func (e *explainCommand) fuse(ctx context.Context, g *ir.Graph, chosen passes.Options) (*ir.Graph, fuse.Report, error) {
	improved, err := passes.KeepFloat32(ctx, g, e.keep)
	if err == nil {
		improved, err = passes.NarrowWeights(ctx, improved, e.weights)
	}
	if err == nil {
		improved, err = passes.SplitSums(ctx, improved)
	}
	if err == nil {
		improved, err = passes.Run(ctx, improved, chosen)
	}
	if err != nil {
		return nil, fuse.Report{}, err
	}
	var dev fuse.Device
	if chosen.TransposeWeights { // It is an accelerator, which is taken to have every kernel.
		dev.Offers = func(*ir.Node) bool { return true }
	}
	return fuse.Apply(ctx, improved, fuse.Options(e.options), dev)
}

func (e *explainCommand) build(ctx context.Context, model *onnx.Model) (*ir.Graph, error) {
	given, err := e.inputs.read(model)
	if err != nil {
		return nil, err
	}
	ends := e.dims.ends()
	b := onnx.Bindings{Dims: ends[len(ends)-1], DefaultDim: 1, Shapes: map[string]executor.Shape{}, Constants: map[string]onnx.Tensor{}}
	for name, t := range given {
		b.Shapes[name] = t.Shape
	}
	for _, in := range model.Inputs() {
		t, ok := given[in.Name]
		if !ok && (in.Static || in.Dims == nil) {
			return nil, fmt.Errorf("the model's shapes depend on input %q: give it with --input NAME=FILE", in.Name)
		}
		if in.Static {
			b.Constants[in.Name] = t
		}
	}
	for _, in := range model.OptionalInputs() {
		if t, ok := given[in.Name]; ok && in.Static {
			b.Constants[in.Name] = t
		}
	}
	g, err := model.GraphContext(ctx, b)
	return (*ir.Graph)(g), err
}

// operations counts nodes by kind, other than inputs and constants.
func operations(nodes []*ir.Node) map[string]int {
	counts := map[string]int{}
	for _, n := range nodes {
		switch {
		case len(n.Args) == 0:
		case n.Fusion != nil:
			counts[n.Fusion.Pattern]++
		default:
			counts[n.Kind()]++
		}
	}
	return counts
}

func ports(model *onnx.Model, g *ir.Graph) (inputs, outputs []port) {
	symbolic := map[string][]string{}
	for _, in := range model.Inputs() {
		if slices.ContainsFunc(in.Dims, func(d onnx.Dim) bool { return d.Size < 0 }) {
			for _, d := range in.Dims {
				symbolic[in.Name] = append(symbolic[in.Name], d.String())
			}
		}
	}
	describe := func(name string, shape executor.Shape) port {
		return port{Name: name, DType: shape.DType, Dims: append([]int{}, shape.Dims...)}
	}
	inputs = []port{}
	for _, n := range g.Inputs() {
		p := describe(n.Name, n.Shapes[0])
		p.Symbolic = symbolic[n.Name]
		inputs = append(inputs, p)
	}
	for _, out := range g.Outputs() {
		outputs = append(outputs, describe(out.Name, out.Value.Shape()))
	}
	return inputs, outputs
}

func (p port) String() string {
	text := p.Name + " " + p.DType.Shape(p.Dims...).String()
	if p.Symbolic != nil {
		text += fmt.Sprintf(", declared as %v", p.Symbolic)
	}
	return text
}

func (x explanation) text(all bool) string {
	var t text
	t.line("Model       %s", x.Model)
	for _, p := range x.Inputs {
		t.line("Input       %v", p)
	}
	for _, p := range x.Outputs {
		t.line("Output      %v", p)
	}
	t.line("Operations  %s", tally(x.Before))
	if !x.Enabled {
		t.line("")
		t.line("%s", fusionOff)
		return t.String()
	}
	t.line("Once fused  %s", tally(x.After))
	t.line("Launches    %d", x.Launches)
	fused, skipped := map[string][]fuse.Group{}, map[string][]fuse.Group{}
	for _, group := range x.Groups {
		fused[group.Pattern] = append(fused[group.Pattern], group)
	}
	for _, skip := range x.Skipped {
		kind := skip.Pattern + ": " + skip.Reason
		skipped[kind] = append(skipped[kind], skip.Group)
	}
	listGroups(&t, "Fused", fused, all)
	listGroups(&t, "Not fused", skipped, all)
	if len(fused)+len(skipped) == 0 {
		t.line("")
		t.line("No part of the model matches a pattern.")
	}
	return t.String()
}

// tally returns a form like "5: 3 Conv, 2 Relu".
func tally(counts map[string]int) string {
	kinds := slices.Sorted(maps.Keys(counts))
	slices.SortStableFunc(kinds, func(a, b string) int { return cmp.Compare(counts[b], counts[a]) })
	total := 0
	for i, kind := range kinds {
		total += counts[kind]
		kinds[i] = fmt.Sprint(counts[kind], " ", kind)
	}
	return strings.TrimSuffix(fmt.Sprint(total, ": ", strings.Join(kinds, ", ")), ": ")
}

func listGroups(t *text, title string, kinds map[string][]fuse.Group, all bool) {
	if len(kinds) == 0 {
		return
	}
	t.line("")
	t.line("%s", title)
	for _, kind := range slices.Sorted(maps.Keys(kinds)) {
		groups := kinds[kind]
		t.line("  %d × %s", len(groups), kind)
		for i, group := range groups {
			if i == examples && len(groups) > examples+1 && !all {
				t.line("      and %d more (--all lists them)", len(groups)-i)
				break
			}
			t.line("      %s", strings.Join(group.Nodes, " → "))
		}
	}
}
