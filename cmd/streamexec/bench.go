package main

import (
	"context"
	"io"

	"github.com/spf13/cobra"

	"github.com/streamexec/streamexec/cmd/streamexec/internal/bench"
	"github.com/streamexec/streamexec/executor"
	"github.com/streamexec/streamexec/fusion"
	"github.com/streamexec/streamexec/internal/format/npy"
	"github.com/streamexec/streamexec/tuning"
)

type benchReport struct {
	Device   executor.Description `json:"device"`
	Ceilings bench.Ceilings       `json:"ceilings"`
	Results  []bench.Result       `json:"results"`

	profile, fusedOnly bool
	files              *benchFiles
}

func newBenchCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "bench",
		Short: "Time fused beside unfused",
		Long: `Check that each workload gives the same results fused and unfused, and then time both on the device.

With no work named, it times the fusion patterns. It ignores TF_ROCM_FUSION_ENABLE and obeys the DISABLE variables.`,
		Args: cobra.NoArgs,
	}
	platform, work, caches := addPlatformFlag(cmd), addWorkloadFlags(cmd), addCacheFlags(cmd)
	asJSON := cmd.Flags().Bool("json", false, "print JSON")
	profile := cmd.Flags().Bool("profile", false, "also list each fused step's time and how near its floor it is")
	fusedOnly := cmd.Flags().Bool("fused-only", false, "time only the fused programs, which are then not checked")
	svg := cmd.Flags().String("svg", "", "also draw the comparison in an SVG `FILE`")
	save := cmd.Flags().String("save", "", "also write the tensors of one fused run of each graph, as .npz files in `FOLDER`")
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		if work.empty() {
			work.names = bench.Patterns()
		}
		if err := work.check(cmd); err != nil {
			return err
		}
		if *fusedOnly && *svg != "" {
			return usageError("--svg draws fused beside unfused, which --fused-only leaves out")
		}
		report := benchReport{profile: *profile, fusedOnly: *fusedOnly, files: &benchFiles{svg: *svg, folder: *save, inputs: caches.files()}}
		measure := func() error {
			return caches.use(func(opts tuning.Options) error {
				return platform.use(cmd.Context(), func(dev *executor.Device) error {
					return report.measure(cmd.Context(), dev, work, opts, cmd.ErrOrStderr())
				})
			})
		}
		err := report.files.write(measure, func(w io.Writer) error { return report.chart(w) })
		switch {
		case err != nil:
			return err
		case *asJSON:
			return printJSON(cmd.OutOrStdout(), report)
		}
		return report.print(cmd.OutOrStdout())
	}
	return cmd
}

func (r *benchReport) measure(ctx context.Context, dev *executor.Device, work *workloadFlags, opts tuning.Options, stderr io.Writer) error {
	r.Device = dev.Description()
	workloads, err := work.list(ctx, r.Device)
	if err != nil {
		return err
	}
	if err := r.files.prepare(workloads, work.files()); err != nil {
		return err
	}
	// Only a GPU has kernels to compile, and that goes faster for all workloads together.
	if r.Device.Accelerator && len(workloads) > 1 {
		var sides fusion.Options
		if r.fusedOnly {
			sides.Enable = fusion.On
		}
		if err := tuneAll(ctx, dev, workloads, opts, sides, stderr); err != nil {
			return err
		}
	}
	runner, err := bench.NewRunner(dev, opts)
	if err != nil {
		return err
	}
	if runner.Profile, runner.FusedOnly = r.profile, r.fusedOnly; r.files.folder != "" {
		runner.Save = func(arrays map[string]npy.Array) error { return r.files.save(len(r.Results), arrays) }
	}
	bar := newProgress(stderr, len(workloads))
	defer func() { _ = bar.Finish() }()
	for _, w := range workloads {
		result, err := runner.Run(ctx, w, func(stage string) { bar.Describe(printable(w.String() + ": " + stage)) })
		if err != nil {
			return err
		}
		r.Results, r.Ceilings = append(r.Results, result), runner.Ceilings()
		_ = bar.Add(1)
	}
	return nil
}
