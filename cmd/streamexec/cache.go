package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"

	"github.com/spf13/cobra"

	"github.com/streamexec/streamexec/internal/tune/cache"
	"github.com/streamexec/streamexec/tuning/aggregate"
	"github.com/streamexec/streamexec/tuning/store"
)

// newGroup returns a command that only holds others.
func newGroup(name, short string, commands ...*cobra.Command) *cobra.Command {
	group := &cobra.Command{Use: name, Short: short, Args: cobra.NoArgs, RunE: func(*cobra.Command, []string) error {
		return usageError("%s needs a subcommand", name)
	}}
	group.AddCommand(commands...)
	return group
}

func newCacheCommand() *cobra.Command {
	return newGroup("cache", "Merge, check, convert and list problem caches",
		newMergeCommand(), newValidateCommand(), newConvertCommand(), newShowCommand())
}

func newMergeCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:     "merge INPUT... --output FILE",
		Short:   "Combine problem caches into one",
		Example: "  streamexec cache merge h100.json mi300.db --output all.db --conflict-policy last-wins",
		Args:    cobra.MinimumNArgs(1),
	}
	flags := cmd.Flags()
	policy := flags.String("conflict-policy", "error", "for a problem with two solutions: error, first-wins or last-wins")
	legacy := flags.String("legacy-device", "preserve", "for entries with no device: preserve, drop, or a device key in JSON")
	addCombining(cmd, func(output store.File, inputs []store.File) (aggregate.Report, error) {
		var opts aggregate.Options
		var known bool
		policies := map[string]aggregate.Policy{"error": aggregate.FailOnConflict, "first-wins": aggregate.FirstWins, "last-wins": aggregate.LastWins}
		if opts.Policy, known = policies[*policy]; !known {
			return aggregate.Report{}, usageError("--conflict-policy is %q: want error, first-wins or last-wins", *policy)
		}
		if opts.DropLegacy = *legacy == "drop"; !opts.DropLegacy && *legacy != "preserve" {
			if _, err := store.NewEntry([]byte(*legacy), []byte(`{"name":"","problem":0}`), []byte("null")); err != nil {
				return aggregate.Report{}, usageError("--legacy-device is %q: want preserve, drop, or a key like %s", *legacy, store.NoDevice)
			}
			opts.LegacyDevice = *legacy
		}
		return aggregate.Merge(cmd.Context(), output, inputs, opts)
	})
	return cmd
}

func newConvertCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:     "convert INPUT --output FILE",
		Short:   "Copy a problem cache between JSON and SQLite",
		Example: "  streamexec cache convert problems.json --output problems.db",
		Args:    cobra.ExactArgs(1),
	}
	addCombining(cmd, func(output store.File, inputs []store.File) (aggregate.Report, error) {
		return aggregate.Convert(cmd.Context(), output, inputs[0])
	})
	return cmd
}

// addCombining completes a command that writes a cache and reports on it.
func addCombining(cmd *cobra.Command, combine func(output store.File, inputs []store.File) (aggregate.Report, error)) {
	output := cmd.Flags().String("output", "", "the `FILE` to write or replace: .json or .db")
	asJSON := cmd.Flags().Bool("json", false, "print the report as JSON")
	cmd.RunE = func(cmd *cobra.Command, inputs []string) error {
		if *output == "" {
			return usageError("--output FILE is required")
		}
		report, err := combine(store.File{Path: *output}, filesOf(inputs))
		if err != nil && !errors.Is(err, aggregate.ErrConflict) {
			return err
		}
		var t text
		t.report(report)
		return errors.Join(err, printEither(cmd.OutOrStdout(), *asJSON, report, &t))
	}
}

func printEither(w io.Writer, asJSON bool, v any, t *text) error {
	if asJSON {
		return printJSON(w, v)
	}
	_, err := io.WriteString(w, t.String())
	return err
}

func (t *text) report(r aggregate.Report) {
	for _, c := range r.Conflicts {
		t.line("conflict on %s: %s", deviceName(string(c.Device)), c.Key)
		for _, side := range []aggregate.Side{c.First, c.Second} {
			t.line("  %s has %.300s", side.Source, side.Solution)
		}
	}
	t.line("%d entries read, %d duplicates, %d conflicts, %d dropped, %d kept, of which %d are unfinished",
		r.Read, r.Duplicates, len(r.Conflicts), r.Dropped, r.Kept, r.Unfinished)
	for _, d := range r.Devices {
		t.line("%8d  %s", d.Entries, deviceName(string(d.Device)))
	}
}

func deviceName(key string) string {
	var d cache.Device
	switch err := json.Unmarshal([]byte(key), &d); {
	case key == store.NoDevice:
		return "no device"
	case err != nil:
		return key
	}
	return fmt.Sprintf("%s (%s, %d units, wavefront %d)", d.Name, d.Architecture, d.ComputeUnits, d.WarpSize)
}

type validation struct {
	File   string `json:"file"`
	Valid  bool   `json:"valid"`
	Damage string `json:"damage,omitempty"`
	aggregate.Report
}

func newValidateCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "validate FILE...",
		Short: "Find damage, conflicts and unfinished entries",
		Args:  cobra.MinimumNArgs(1),
	}
	asJSON := cmd.Flags().Bool("json", false, "print JSON")
	cmd.RunE = func(cmd *cobra.Command, paths []string) error {
		var t text
		var results []validation
		var failures []error
		for _, f := range filesOf(paths) {
			report, err := aggregate.Validate(cmd.Context(), f)
			if errors.Is(err, context.Canceled) {
				return err
			}
			result := validation{File: f.Path, Damage: message(err), Report: report}
			if err == nil {
				t.line("%s:", f.Path)
				t.report(report)
				if len(report.Conflicts)+report.Unfinished > 0 {
					err = fmt.Errorf("%s has %d conflicts and %d unfinished entries", f.Path, len(report.Conflicts), report.Unfinished)
				}
			}
			result.Valid = err == nil
			results, failures = append(results, result), append(failures, err)
		}
		return errors.Join(append(failures, printEither(cmd.OutOrStdout(), *asJSON, results, &t))...)
	}
	return cmd
}

type shownEntry struct {
	Device   aggregate.JSON `json:"device"`
	Key      aggregate.JSON `json:"key"`
	Solution aggregate.JSON `json:"solution"`
}

func newShowCommand() *cobra.Command {
	cmd := &cobra.Command{Use: "show FILE...", Short: "List the entries of problem caches", Args: cobra.MinimumNArgs(1)}
	asJSON := cmd.Flags().Bool("json", false, "print JSON, with nothing shortened")
	cmd.RunE = func(cmd *cobra.Command, paths []string) error {
		entries, err := readEntries(cmd.Context(), paths)
		if err != nil {
			return err
		}
		var t text
		shown := []shownEntry{}
		for i, e := range entries {
			shown = append(shown, shownEntry{aggregate.JSON(e.Device), aggregate.JSON(e.Key), aggregate.JSON(e.Solution)})
			if i == 0 || e.Device != entries[i-1].Device {
				t.line("%s", deviceName(e.Device))
			}
			if own, ok := ownEntry(e); ok {
				t.line("  %s %.200s", own.key.Name, own.key.Problem.Config)
				t.line("    %s", own.solution.Candidate)
			} else {
				t.line("  %.200s", e.Key)
				t.line("    %.200s", e.Solution)
			}
		}
		t.line("%d entries", len(entries))
		return printEither(cmd.OutOrStdout(), *asJSON, shown, &t)
	}
	return cmd
}

func readEntries(ctx context.Context, paths []string) (all []store.Entry, err error) {
	for _, f := range filesOf(paths) {
		entries, err := aggregate.Read(ctx, f)
		if err != nil {
			return nil, err
		}
		all = append(all, entries...)
	}
	return all, nil
}

// tuned is an entry that streamexec wrote.
type tuned struct {
	device   cache.Device
	key      cache.Key
	solution cache.Solution
}

func ownEntry(e store.Entry) (t tuned, ok bool) {
	err := errors.Join(json.Unmarshal([]byte(e.Device), &t.device), json.Unmarshal([]byte(e.Key), &t.key), json.Unmarshal([]byte(e.Solution), &t.solution))
	return t, err == nil && t.key.Problem.Version == cache.KeyVersion && t.solution.Candidate != ""
}
