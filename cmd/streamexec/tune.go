package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"time"

	"github.com/spf13/cobra"

	"github.com/streamexec/streamexec/executor"
	"github.com/streamexec/streamexec/fusion"
	"github.com/streamexec/streamexec/internal/bench"
	"github.com/streamexec/streamexec/internal/sniff"
	"github.com/streamexec/streamexec/internal/staging"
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

// try finds, with nothing written, what would fail once the first output had been made.
func (f *cacheFlags) try() error {
	// An input that is an output too may be yet to be made.
	inputs := cacheFlags{problems: except(f.problems, f.config.SaveProblems.Path), kernels: except(f.kernels, f.config.SaveKernels.Path)}
	if err := inputs.use(func(tuning.Options) error { return nil }); err != nil {
		return err
	}
	path := f.config.SaveKernels.Path
	if path == "" || isFolder(path) {
		return nil
	}
	writable := errors.New("stop before replacing")
	if err := staging.Replace(path, func(string) error { return writable }); !errors.Is(err, writable) {
		return err
	}
	return holdsKernels(path)
}

func except(paths []string, path string) []string {
	return slices.DeleteFunc(slices.Clone(paths), func(p string) bool { return p == path })
}

func newTuneCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "tune [MODEL.onnx]...",
		Short: "Tune and compile for this machine's GPU, and keep the results",
		Long: `Tune and compile for this machine's GPU, and keep the results. Files that exist are added to.

With no output named, the results go to the default cache, where later runs on this machine find them.`,
		Example: "  streamexec tune resnet50.onnx --batch 32 --output problems.db --kernel-output kernels.kdb",
	}
	var fuse fusion.Options
	platform, work, caches := addPlatformFlag(cmd), addWorkloadFlags(cmd), addCacheFlags(cmd)
	addBothWaysFlag(cmd, &fuse)
	cmd.Flags().StringVar(&caches.config.SaveProblems.Path, "output", "", "the problem cache `FILE` to add to: .json or .db")
	cmd.Flags().StringVar(&caches.config.SaveKernels.Path, "kernel-output", "", "the kernel database `FILE` to add to: .kdb or .ukdb")
	asJSON := cmd.Flags().Bool("json", false, "print the counts as JSON")
	cmd.RunE = func(cmd *cobra.Command, models []string) error {
		work.models = append(work.models, models...)
		if err := cmp.Or(work.check(cmd), checkSuffixes(caches.config)); err != nil {
			return err
		}
		return platform.use(cmd.Context(), func(dev *executor.Device) error {
			// The outputs come last, so that a wrong platform, model or cache leaves none behind.
			workloads, err := work.list(dev.Description())
			if err != nil {
				return err
			}
			if err := caches.try(); err != nil {
				return err
			}
			if err := createOutputs(caches.config); err != nil {
				return err
			}
			return caches.use(func(opts tuning.Options) error {
				opts.Autotune = tuning.On
				if err := cmp.Or(tuneAll(cmd.Context(), dev, workloads, opts, fuse, cmd.ErrOrStderr()), unsaved(opts.Cache)); err != nil {
					return err
				}
				return printStats(cmd.OutOrStdout(), opts.Cache.Stats(), *asJSON)
			})
		})
	}
	return cmd
}

func addBothWaysFlag(cmd *cobra.Command, opts *fusion.Options) {
	cmd.Flags().Var((*onOff)(&opts.Enable), "fusion", "plan only with fusion on, or only with it off (default: both)")
}

func isFolder(path string) bool {
	info, err := os.Stat(path)
	return err == nil && info.IsDir()
}

// checkSuffixes keeps the two kinds of output apart, since SQLite would put either under any of its suffixes.
func checkSuffixes(c tuning.CacheConfig) error {
	switch problems, kernels := c.SaveProblems.Path, c.SaveKernels.Path; {
	case sniff.HasKernelSuffix(problems):
		return usageError("--output is %q, a kernel database's name: want .json or .db, or use --kernel-output", problems)
	case kernels != "" && !sniff.HasKernelSuffix(kernels) && !isFolder(kernels):
		return usageError("--kernel-output is %q: want .kdb, .ukdb or a folder that exists", kernels)
	}
	return nil
}

// createOutputs makes sure that the named files exist and can be written, before any slow work.
func createOutputs(c tuning.CacheConfig) error {
	if c.SaveProblems.Path != "" {
		problems, err := store.OpenProblems(c.SaveProblems, true)
		if err != nil {
			return err
		}
		if err := cmp.Or(problems.Put(), problems.Close()); err != nil {
			return fmt.Errorf("%s: %w", c.SaveProblems.Path, err)
		}
	}
	if c.SaveKernels.Path == "" {
		return nil
	}
	kernels, err := store.OpenKernels(c.SaveKernels, true)
	if err != nil {
		return err
	}
	return kernels.Close()
}

// unsaved turns into a failure what a program would only warn of, since saving is the whole job here.
func unsaved(c *tuning.Cache) error {
	if n := c.Stats().Unsaved; n > 0 {
		return fmt.Errorf("%d results could not be saved", n)
	}
	return nil
}

func tuneAll(ctx context.Context, dev *executor.Device, workloads []bench.Workload, opts tuning.Options, fuse fusion.Options, stderr io.Writer) error {
	settings := []fusion.Switch{fusion.Off, fusion.On}
	if fuse.Enable != 0 {
		settings = []fusion.Switch{fuse.Enable}
	}
	bar := newProgress(stderr, len(workloads))
	defer func() { _ = bar.Finish() }()
	defer showStats(bar.Describe, opts.Cache)()
	return bench.Tune(ctx, dev, workloads, opts, settings, func(bench.Workload) { _ = bar.Add(1) })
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
