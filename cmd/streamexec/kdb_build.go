package main

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/dsnet/compress/bzip2"
	"github.com/spf13/cobra"

	"github.com/streamexec/streamexec/fusion"
	"github.com/streamexec/streamexec/internal/base/errs"
	"github.com/streamexec/streamexec/internal/base/staging"
	"github.com/streamexec/streamexec/internal/format/sniff"
	"github.com/streamexec/streamexec/internal/tune/cache"
	"github.com/streamexec/streamexec/internal/tune/offline"
	"github.com/streamexec/streamexec/internal/tune/storekind"
	"github.com/streamexec/streamexec/tuning"
)

type buildCommand struct {
	work            *workloadFlags
	fuse            fusion.Options
	archs, problems []string
	units           int
	output          string
	entries         []tuned
}

func newBuildCommand() *cobra.Command {
	b := new(buildCommand)
	cmd := &cobra.Command{
		Use:   "build [MODEL.onnx]... --arch ARCHITECTURE --output FILE",
		Short: "Compile a database to ship, with no GPU",
		Long: `Compile a database to ship. It needs the vendor's compiler, but no GPU.

With a problem cache, it builds for the cards that were tuned, and only the kernels that tuning chose.
Without one, it builds every kernel that tuning might choose.`,
		Example: "  streamexec kdb build resnet50.onnx --arch sm_90,gfx942 --problem-cache problems.db --output kernels.kdb.bz2",
		RunE:    b.run,
	}
	b.work = addWorkloadFlags(cmd)
	addBothWaysFlag(cmd, &b.fuse)
	flags := cmd.Flags()
	flags.StringSliceVar(&b.archs, "arch", nil, "an `ARCHITECTURE`, such as sm_90 or gfx942 (default: those of the problem cache)")
	flags.StringArrayVar(&b.problems, "problem-cache", nil, "a `FILE` of tuning results")
	flags.IntVar(&b.units, "compute-units", 0, "the card's `COUNT`, where no problem cache has it (default: the commonest card's)")
	flags.StringVar(&b.output, "output", "", "the `FILE` to write or replace: .kdb, or .kdb.bz2 to compress it")
	return cmd
}

func (b *buildCommand) run(cmd *cobra.Command, models []string) (err error) {
	b.work.models = append(b.work.models, models...)
	if err := b.work.check(cmd); err != nil {
		return err
	}
	switch {
	case b.output == "":
		return usageError("--output FILE is required")
	case !sniff.HasKernelSuffix(strings.TrimSuffix(strings.ToLower(b.output), ".bz2")):
		return usageError("--output is %q: want .kdb or .ukdb, with .bz2 after it to compress it", b.output)
	case b.units < 0:
		return usageError("--compute-units is %d, but cannot be negative", b.units)
	}
	if b.entries, err = readTuned(cmd.Context(), b.problems, b.archs); err != nil {
		return err
	}
	gpus := b.gpus()
	if len(gpus) == 0 {
		return usageError("--arch is required, unless a problem cache has entries that name one")
	}
	database, err := staging.Prepare(b.output, storekind.Kernels(storekind.Replacing), slices.Concat(b.work.files(), b.problems)...)
	if err != nil {
		return err
	}
	var v verification
	err = database.Replace(func(temp string) error {
		plain := temp
		if suffix := filepath.Ext(temp); strings.EqualFold(suffix, ".bz2") {
			plain = strings.TrimSuffix(temp, suffix)
		}
		if err := b.compile(cmd, gpus, plain); err != nil {
			return err
		}
		if v, err = verify(cmd.Context(), []string{plain}, b.entries); err != nil || plain == temp {
			return err
		}
		return cmp.Or(compress(temp, plain), cmd.Context().Err())
	})
	if err != nil {
		return err
	}
	var t text
	t.line("%s: %d kernels", b.output, v.Kernels)
	if len(v.Faults) > 0 {
		t.line("It lacks %d that the problem cache names: kdb verify lists them.", len(v.Faults))
		t.line("They serve work that was not given here. The database from tune has them.")
	}
	_, err = io.WriteString(cmd.OutOrStdout(), t.String())
	return err
}

// gpus returns each card that was tuned, and the commonest card of each other architecture.
func (b *buildCommand) gpus() (gpus []cache.Device) {
	for _, e := range b.entries {
		if e.key.Problem.Platform != "host" && !slices.Contains(gpus, e.device) {
			gpus = append(gpus, e.device)
		}
	}
	for _, arch := range b.archs {
		arch = cache.BaseArchitecture(arch)
		if !slices.ContainsFunc(gpus, func(d cache.Device) bool { return d.Architecture == arch }) {
			gpus = append(gpus, cache.Device{Name: arch, Architecture: arch, ComputeUnits: b.units})
		}
	}
	return gpus
}

func (b *buildCommand) compile(cmd *cobra.Command, gpus []cache.Device, path string) error {
	caches := cacheFlags{config: tuning.CacheConfig{SaveKernels: tuning.File{Path: path}}}
	return caches.use(func(opts tuning.Options) error {
		for _, gpu := range gpus {
			dev, err := offline.Open(gpu, b.choices(gpu))
			if errors.Is(err, errs.ErrInvalid) && len(b.archs) > 0 {
				return usageError("--arch: %w", err)
			}
			if err != nil {
				return errs.In(gpu.Architecture, err)
			}
			workloads, err := b.work.list(cmd.Context(), dev.Description())
			if err == nil {
				err = staging.Spare(b.output, b.work.files()...) // Only now are the models' weights known.
			}
			if err == nil {
				err = tuneAll(cmd.Context(), dev, workloads, opts, b.fuse, cmd.ErrOrStderr())
			}
			if err == nil {
				err = b.work.compileRanges(cmd.Context(), dev, opts, b.fuse, cmd.ErrOrStderr())
			}
			if err := cmp.Or(err, dev.Close()); err != nil {
				return errs.In(gpu.Architecture, err)
			}
		}
		return unsaved(opts.Cache)
	})
}

func (b *buildCommand) choices(gpu cache.Device) func(cache.Key) []string {
	problem := func(k cache.Key) string { return fmt.Sprintf("%s %s", k.Name, k.Problem.Config) }
	chosen := map[string][]string{}
	for _, e := range b.entries {
		if e.device == gpu {
			chosen[problem(e.key)] = append(chosen[problem(e.key)], e.solution.Candidate, withoutAlgorithm(e.solution.Candidate))
		}
	}
	return func(k cache.Key) []string { return chosen[problem(k)] }
}

// withoutAlgorithm turns "miopen/igemm105+epilogue" into "miopen+epilogue". Only a GPU can list a library's
// algorithms, so one that is not here offers the bare name for them all.
func withoutAlgorithm(candidate string) string {
	algorithm, _, _ := strings.Cut(candidate, "+")
	library, _, _ := strings.Cut(algorithm, "/")
	return library + candidate[len(algorithm):]
}

func compress(to, from string) error {
	source, err := os.Open(from)
	if err != nil {
		return err
	}
	return errors.Join(staging.Create(to, func(w io.Writer) error {
		packer, err := bzip2.NewWriter(w, &bzip2.WriterConfig{Level: bzip2.BestCompression})
		if err != nil {
			return err
		}
		_, err = io.Copy(packer, source)
		return errors.Join(err, packer.Close())
	}), source.Close())
}
