package main

import (
	"cmp"
	"fmt"
	"io"
	"maps"
	"slices"
	"time"

	"github.com/spf13/cobra"

	"github.com/streamexec/streamexec/cmd/streamexec/internal/stress"
	"github.com/streamexec/streamexec/executor"
)

// stressReport is what selftest --stress --json prints.
type stressReport struct {
	Device     executor.Description `json:"device"`
	Goroutines int                  `json:"goroutines"`
	stress.Report
	Error string `json:"error,omitempty"`
}

func (s *selftestCommand) runStress(cmd *cobra.Command) error {
	if s.duration <= 0 {
		return usageError("--duration: %v is not positive", s.duration)
	}
	ctx := cmd.Context()
	return s.platform.use(ctx, func(dev *executor.Device) error {
		bar := newProgress(cmd.ErrOrStderr(), stress.Laps)
		measured, failure := stress.Run(ctx, dev, s.duration, func() { _ = bar.Add(1) })
		_ = bar.Finish()
		if err := ctx.Err(); err != nil {
			return err
		}
		report := stressReport{Device: dev.Description(), Goroutines: stress.Goroutines, Report: measured}
		if failure != nil {
			report.Error = failure.Error()
		}
		if s.json {
			return cmp.Or(failure, printJSON(cmd.OutOrStdout(), report))
		}
		_, err := io.WriteString(cmd.OutOrStdout(), report.text())
		return cmp.Or(failure, err)
	})
}

func (r stressReport) text() string {
	var t text
	t.line("%s:%d (%s): %d goroutines for %v, with %d forced collections and %d signals", r.Device.Platform, r.Device.Ordinal,
		r.Device.Name, r.Goroutines, r.Elapsed.Round(time.Millisecond), r.Collections, r.Signals)
	for _, kind := range slices.Sorted(maps.Keys(r.Jobs)) {
		t.line("%10d × %s", r.Jobs[kind], kind)
	}
	const row = "%9v %12v %12v %12v %12v %11v"
	t.line(row, "after lap", "pool KiB", "device KiB", "Go heap KiB", "resident KiB", "goroutines")
	for i, rest := range r.Rests {
		t.line(row, i+1, kibibytes(rest.Pool), kibibytes(rest.Device), kibibytes(rest.Heap), kibibytes(rest.Resident), rest.Goroutines)
	}
	if r.Error == "" {
		t.line("passed: every result was right, and nothing kept growing")
	}
	return t.String()
}

func kibibytes(bytes int) string {
	if bytes == 0 {
		return "-"
	}
	return fmt.Sprint((bytes + 1023) >> 10)
}
