package main

import (
	"context"
	"errors"
	"io"
	"log/slog"
	"slices"

	"github.com/spf13/cobra"

	"github.com/streamexec/streamexec/executor"
	"github.com/streamexec/streamexec/internal/base/env"
	"github.com/streamexec/streamexec/internal/base/float8"
	"github.com/streamexec/streamexec/internal/base/hostmem"
	"github.com/streamexec/streamexec/internal/base/staging"
	"github.com/streamexec/streamexec/internal/compiler"
	"github.com/streamexec/streamexec/internal/format/npy"
	"github.com/streamexec/streamexec/onnx"
	"github.com/streamexec/streamexec/program"
	"github.com/streamexec/streamexec/tuning"
)

type runCommand struct {
	platform *platformFlag
	caches   *cacheFlags
	inputs   inputFlags
	output   string
	dtype    string
	options  program.Options
}

func newRunCommand() *cobra.Command {
	r := new(runCommand)
	cmd := &cobra.Command{
		Use:   "run MODEL.onnx --input NAME=FILE... --output FILE.npz",
		Short: "Run a model once and save its outputs",
		Long: `Run a model once and save its outputs, each under its name in the model.

The inputs decide the model's symbolic dimensions. "streamexec explain" lists the inputs that a model takes.`,
		Example: "  streamexec run mnist.onnx --input Input3=digit.npy --output scores.npz",
		Args:    oneModel,
		RunE: func(cmd *cobra.Command, args []string) error {
			return r.caches.use(func(opts tuning.Options) error {
				r.options.Tuning = opts
				return r.run(cmd, args[0])
			})
		},
	}
	r.platform = addPlatformFlag(cmd)
	r.caches = addCacheFlags(cmd)
	addFusionFlag(cmd, &r.options.Fusion)
	cmd.Flags().Var(&r.inputs.single, "input", "an input as `NAME=FILE`, where FILE is .npy or ONNX .pb; repeat for each")
	r.inputs.addArchiveFlag(cmd)
	cmd.Flags().StringVar(&r.output, "output", "", "the .npz `FILE` to write")
	cmd.Flags().StringVar(&r.dtype, "dtype", "", "the `TYPE` to run the model's float32 products in: f16, bf16 or f32 (default: f32)")
	addKeepFlag(cmd, &r.options.KeepFloat32)
	addFormatFlags(cmd, &r.options.Weights, &r.options.Products)
	return cmd
}

func (r *runCommand) run(cmd *cobra.Command, path string) error {
	if r.output == "" {
		return usageError("--output FILE.npz is required")
	}
	if err := parseDType(r.dtype, &r.options.Precision); err != nil {
		return err
	}
	model, err := onnx.Map(path)
	if err != nil {
		return err
	}
	defer func() { _ = model.Close() }()
	inputs, err := r.inputs.read(model)
	if err != nil {
		return err
	}
	archive, err := staging.Prepare(r.output, npzKind, slices.Concat(model.Files(), r.inputs.files(model.Inputs()), r.caches.files())...)
	if err != nil {
		return err
	}
	var outputs map[string]onnx.Tensor
	err = archive.Write(func(w io.Writer) error {
		return r.platform.use(cmd.Context(), func(dev *executor.Device) (err error) {
			if outputs, err = r.runModel(cmd.Context(), dev, model, inputs); err != nil {
				return err
			}
			return npy.WriteArchive(w, arraysOf(outputs))
		})
	})
	if err != nil {
		return err
	}
	var t text
	for _, out := range model.Outputs() {
		t.line("%s %v", out.Name, outputs[out.Name].Shape)
	}
	_, err = io.WriteString(cmd.OutOrStdout(), t.String())
	return err
}

// runModel falls back on the kernels for any size, which are all that a shipped range has for most of its shapes.
func (r *runCommand) runModel(ctx context.Context, dev *executor.Device, model *onnx.Model, inputs map[string]onnx.Tensor) (map[string]onnx.Tensor, error) {
	outputs, miss := model.Run(ctx, dev, inputs, r.options)
	if !errors.Is(miss, tuning.ErrCacheMiss) || !compiler.Compiles(dev) {
		return outputs, miss
	}
	opts := r.options
	if on, _ := env.Switch(opts.Fusion.Enable, "TF_ROCM_FUSION_ENABLE", false); !on { // The run has checked the variable.
		opts.Fusion.Enable = tuning.Off
	}
	session, err := model.NewSession(ctx, dev, opts)
	if err != nil {
		return nil, err
	}
	outputs, err = session.Run(ctx, inputs)
	return outputs, errors.Join(err, session.Close())
}

func arraysOf(outputs map[string]onnx.Tensor) map[string]npy.Array {
	arrays := map[string]npy.Array{}
	for name, t := range outputs {
		if dtype := t.Shape.DType; dtype == executor.BF16 || dtype.IsFloat8() {
			slog.Warn("NumPy lacks an output's type, so it is stored as float32", "output", name, "type", dtype)
			t = widen(t)
		}
		arrays[name] = npy.Array(t)
	}
	return arrays
}

// widen is exact: a bfloat16 is the upper half of a float32.
func widen(t onnx.Tensor) onnx.Tensor {
	if format := float8.Named(t.Shape.DType.String()); format != nil {
		values := make([]float32, len(t.Data))
		for i, code := range t.Data {
			values[i] = format.Value(code)
		}
		return onnx.Tensor{Shape: executor.F32.Shape(t.Shape.Dims...), Data: hostmem.Bytes(values)}
	}
	data := make([]byte, 0, 2*len(t.Data))
	for upper := range slices.Chunk(t.Data, 2) {
		data = append(data, 0, 0, upper[0], upper[1])
	}
	return onnx.Tensor{Shape: executor.F32.Shape(t.Shape.Dims...), Data: data}
}
