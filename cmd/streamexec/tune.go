package main

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"slices"
	"time"

	"github.com/spf13/cobra"

	"github.com/streamexec/streamexec/cmd/streamexec/internal/bench"
	"github.com/streamexec/streamexec/executor"
	"github.com/streamexec/streamexec/fusion"
	"github.com/streamexec/streamexec/tuning"
	_ "github.com/streamexec/streamexec/tuning/sqlite"
	"github.com/streamexec/streamexec/tuning/store"
)

// cacheFlags name the shipped caches of a command that plans.
type cacheFlags struct {
	problems, kernels []string
	config            tuning.CacheConfig
}

func addCacheFlags(cmd *cobra.Command) *cacheFlags {
	f, flags := new(cacheFlags), cmd.Flags()
	flags.StringArrayVar(&f.problems, "problem-cache", nil, "a `FILE` of tuning results, which is only read; the first that has one wins")
	flags.StringArrayVar(&f.kernels, "kernel-db", nil, "a `FILE` of compiled kernels, which is only read")
	flags.BoolVar(&f.config.Strict, "strict", false, "fail rather than tune or compile what those files lack")
	return f
}

func filesOf(paths []string) (files []store.File) {
	for _, path := range paths {
		files = append(files, store.File{Path: path})
	}
	return files
}

// use opens the caches for the duration of fn.
func (f *cacheFlags) use(fn func(tuning.Options) error) error {
	f.config.Problems, f.config.Kernels = filesOf(f.problems), filesOf(f.kernels)
	cache, err := tuning.OpenCache(f.config)
	if err != nil {
		return err
	}
	return cmp.Or(fn(tuning.Options{Cache: cache}), cache.Close())
}

func (f *cacheFlags) files() []string { return slices.Concat(f.problems, f.kernels) }

func newTuneCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "tune [MODEL.onnx]...",
		Short: "Tune and compile for this machine's GPU, and keep the results",
		Long: `Tune and compile for this machine's GPU, and keep the results. Files that exist are added to.

With no output named, the results go to the default cache, where later runs on this machine find them.`,
		Example: "  streamexec tune resnet50.onnx --batch 32 --output problems.db --kernel-output kernels.kdb",
	}
	var fuse fusion.Options
	var outputs tuneOutputs
	platform, work, caches := addPlatformFlag(cmd), addWorkloadFlags(cmd), addCacheFlags(cmd)
	addBothWaysFlag(cmd, &fuse)
	cmd.Flags().StringVar(&outputs.problems, "output", "", "the problem cache `FILE` to add to: .json or .db")
	cmd.Flags().StringVar(&outputs.kernels, "kernel-output", "", "the kernel database `FILE` to add to: .kdb or .ukdb")
	asJSON := cmd.Flags().Bool("json", false, "print the counts as JSON")
	cmd.RunE = func(cmd *cobra.Command, models []string) error {
		work.models = append(work.models, models...)
		if err := cmp.Or(work.check(cmd), outputs.checkSuffixes()); err != nil {
			return err
		}
		return platform.use(cmd.Context(), func(dev *executor.Device) error {
			workloads, err := work.list(cmd.Context(), dev.Description())
			if err != nil {
				return err
			}
			if err := outputs.check(work.files()); err != nil {
				return err
			}
			var stats tuning.CacheStats
			err = outputs.collect(*caches, func(opts tuning.Options) error {
				opts.Autotune = tuning.On
				err := tuneAll(cmd.Context(), dev, workloads, opts, fuse, cmd.ErrOrStderr())
				if err == nil {
					err = work.compileRanges(cmd.Context(), dev, opts, fuse, cmd.ErrOrStderr())
				}
				stats = opts.Cache.Stats()
				return cmp.Or(err, unsaved(opts.Cache))
			})
			if err != nil {
				return err
			}
			return printStats(cmd.OutOrStdout(), stats, *asJSON)
		})
	}
	return cmd
}

func addBothWaysFlag(cmd *cobra.Command, opts *fusion.Options) {
	cmd.Flags().Var((*onOff)(&opts.Enable), "fusion", "plan only with fusion on, or only with it off (default: both)")
}

// unsaved turns into a failure what a program would only warn of, since saving is the whole job here.
func unsaved(c *tuning.Cache) error {
	if n := c.Stats().Unsaved; n > 0 {
		return fmt.Errorf("%d results could not be saved", n)
	}
	return nil
}

func fusionSettings(fuse fusion.Options) []fusion.Switch {
	if fuse.Enable != 0 {
		return []fusion.Switch{fuse.Enable}
	}
	return []fusion.Switch{fusion.Off, fusion.On}
}

func tuneAll(ctx context.Context, dev *executor.Device, workloads []bench.Workload, opts tuning.Options, fuse fusion.Options, stderr io.Writer) error {
	bar := newProgress(stderr, len(workloads))
	defer func() { _ = bar.Finish() }()
	defer showStats(bar.Describe, opts.Cache)()
	return bench.Tune(ctx, dev, workloads, opts, fusionSettings(fuse), func(bench.Workload) { _ = bar.Add(1) })
}

// showStats keeps describing a cache's counts until it is stopped, since one model can take a minute.
func showStats(describe func(string), c *tuning.Cache) (stop func()) {
	ticker, done := time.NewTicker(200*time.Millisecond), make(chan struct{})
	go func() {
		for {
			select {
			case <-ticker.C:
				s := c.Stats()
				describe(fmt.Sprintf("tuning: %d problems and %d kernels so far", s.ProblemHits+s.ProblemMisses, s.KernelHits+s.KernelMisses))
			case <-done:
				return
			}
		}
	}()
	return func() {
		ticker.Stop()
		done <- struct{}{}
	}
}

func printStats(w io.Writer, s tuning.CacheStats, asJSON bool) error {
	if asJSON {
		return printJSON(w, s)
	}
	_, err := fmt.Fprintf(w, "Problems: %d tuned, %d cached\nKernels:  %d compiled, %d cached\n", s.ProblemMisses, s.ProblemHits, s.KernelMisses, s.KernelHits)
	return err
}
