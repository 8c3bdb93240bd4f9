package main

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/streamexec/streamexec/internal/base/errs"
	"github.com/streamexec/streamexec/internal/tune/cache"
	"github.com/streamexec/streamexec/tuning/store"
)

func newKDBCommand() *cobra.Command {
	return newGroup("kdb", "Build, verify and list kernel databases", newBuildCommand(), newVerifyCommand(), newListCommand())
}

type listedKernel struct {
	cache.KernelKey
	Compiler string `json:"compiler"`
	Bytes    int    `json:"bytes"`
	Damage   string `json:"damage,omitempty"`
}

func listKernels(ctx context.Context, paths []string) ([]listedKernel, error) {
	listed := []listedKernel{}
	for _, f := range filesOf(paths) {
		db, err := store.OpenKernels(f, false)
		if err != nil {
			return nil, err
		}
		for k, err := range db.All() {
			if ctx.Err() != nil || err != nil && k.Name == "" {
				return nil, errs.In(f.Path, errors.Join(ctx.Err(), err, db.Close()))
			}
			listed = append(listed, listedKernel{cache.KernelKey{Name: k.Name, Args: k.Args}, k.Compiler, len(k.Image), message(errs.In(f.Path, err))})
		}
		if err := db.Close(); err != nil {
			return nil, errs.In(f.Path, err)
		}
	}
	return listed, nil
}

func newListCommand() *cobra.Command {
	cmd := &cobra.Command{Use: "list FILE...", Short: "List the kernels of databases", Args: cobra.MinimumNArgs(1)}
	asJSON := cmd.Flags().Bool("json", false, "print JSON")
	cmd.RunE = func(cmd *cobra.Command, paths []string) error {
		kernels, err := listKernels(cmd.Context(), paths)
		if err != nil {
			return err
		}
		var t text
		for _, k := range kernels {
			if k.Damage != "" {
				t.line("%9s  %s  %s", "damaged", k.Name, k.Args)
			} else {
				t.line("%9d  %s  %s  %s", k.Bytes, k.Name, k.Args, k.Compiler)
			}
		}
		t.line("%d kernels", len(kernels))
		return printEither(cmd.OutOrStdout(), *asJSON, kernels, &t)
	}
	return cmd
}

// verification is what kdb verify --json prints.
type verification struct {
	Kernels int `json:"kernels"`
	// Problems counts the tuned problems that were checked.
	Problems int      `json:"problems"`
	Faults   []string `json:"faults"`
}

func newVerifyCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "verify FILE... [--problem-cache FILE]...",
		Short: "Check each kernel's hash, and that each tuned problem's kernels are there",
		Args:  cobra.MinimumNArgs(1),
	}
	problems := cmd.Flags().StringArray("problem-cache", nil, "a `FILE` of tuning results whose kernels must be there")
	archs := cmd.Flags().StringSlice("arch", nil, "check only the problems tuned for this `ARCHITECTURE` (default: all)")
	asJSON := cmd.Flags().Bool("json", false, "print JSON")
	cmd.RunE = func(cmd *cobra.Command, paths []string) error {
		entries, err := readTuned(cmd.Context(), *problems, *archs)
		if err != nil {
			return err
		}
		if len(*problems) > 0 && len(*archs) > 0 && len(entries) == 0 {
			return fmt.Errorf("no problem was tuned for %s, so there is nothing to check", strings.Join(*archs, " or "))
		}
		v, err := verify(cmd.Context(), paths, entries)
		if err != nil {
			return err
		}
		var t text
		t.line("%d kernels and %d tuned problems checked", v.Kernels, v.Problems)
		return errors.Join(printEither(cmd.OutOrStdout(), *asJSON, v, &t), v.err())
	}
	return cmd
}

// readTuned returns our own entries for some architectures, or with none given, for all.
func readTuned(ctx context.Context, paths, archs []string) (own []tuned, err error) {
	entries, err := readEntries(ctx, paths)
	for _, e := range entries {
		t, ok := ownEntry(e)
		wanted := slices.ContainsFunc(archs, func(arch string) bool { return cache.BaseArchitecture(arch) == t.device.Architecture })
		if ok && (wanted || len(archs) == 0) {
			own = append(own, t)
		}
	}
	return own, err
}

func verify(ctx context.Context, paths []string, entries []tuned) (verification, error) {
	kernels, err := listKernels(ctx, paths)
	v := verification{Kernels: len(kernels), Problems: len(entries), Faults: []string{}}
	sound := map[cache.KernelKey]bool{}
	for _, k := range kernels {
		if k.Damage != "" {
			v.Faults = append(v.Faults, k.Damage)
		} else {
			sound[k.Generic()] = true
		}
	}
	for _, e := range entries {
		for _, k := range e.solution.Kernels {
			if !sound[k] {
				v.Faults = append(v.Faults, fmt.Sprintf("kernel %s (%s) is missing: %s needs it on %s for %s %.200s",
					k.Name, k.Args, e.solution.Candidate, e.device.Name, e.key.Name, e.key.Problem.Config))
			}
		}
	}
	return v, err
}

func (v verification) err() error {
	if len(v.Faults) == 0 {
		return nil
	}
	return errors.New(strings.Join(v.Faults, "\n"))
}
