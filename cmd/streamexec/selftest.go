package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"regexp"
	"slices"
	"time"

	"github.com/spf13/cobra"

	"github.com/streamexec/streamexec/conformance"
	"github.com/streamexec/streamexec/executor"
	"github.com/streamexec/streamexec/onnx/onnxtest"
	"github.com/streamexec/streamexec/program"
)

type selftestCommand struct {
	platform             *platformFlag
	pattern, onnxDir     string
	json, small, verbose bool
	stress               bool
	duration             time.Duration
}

// selftestReport is what selftest --json prints.
type selftestReport struct {
	Device  executor.Description `json:"device"`
	Passed  int                  `json:"passed"`
	Failed  int                  `json:"failed"`
	Skipped int                  `json:"skipped"`
	Elapsed time.Duration        `json:"elapsed_ns"`
	Results []conformance.Result `json:"results"`
}

func newSelftestCommand() *cobra.Command {
	s := new(selftestCommand)
	cmd := &cobra.Command{
		Use:   "selftest [--run REGEXP] [--onnx DIR] [--stress] [--json]",
		Short: "Run the conformance suite on this machine's hardware",
		Example: `  streamexec selftest --platform cuda --run 'conv.*f16'
  streamexec selftest --onnx onnx/backend/test/data/node --run '^onnx/'
  streamexec selftest --stress --duration 30s`,
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error { return s.run(cmd) },
	}
	s.platform = addPlatformFlag(cmd)
	flags := cmd.Flags()
	flags.StringVar(&s.pattern, "run", "", "run only the cases whose names match `REGEXP`")
	flags.StringVar(&s.onnxDir, "onnx", "", "also run the ONNX cases in `DIR`, named onnx/FOLDER")
	flags.BoolVar(&s.small, "small", false, "keep to the suite's small cases, for a sanitizer or a simulator")
	flags.BoolVar(&s.json, "json", false, "print JSON")
	flags.BoolVarP(&s.verbose, "verbose", "v", false, "list every case, not just those that fail")
	flags.BoolVar(&s.stress, "stress", false, "in place of the suite, load the device from many goroutines and watch for leaks")
	flags.DurationVar(&s.duration, "duration", 2*time.Minute, "how long --stress runs")
	return cmd
}

func (s *selftestCommand) run(cmd *cobra.Command) error {
	given := cmd.Flags().Changed
	switch {
	case s.stress && slices.ContainsFunc([]string{"run", "onnx", "small"}, given):
		return usageError("--stress runs no cases, so it takes no --run, --onnx or --small")
	case s.stress:
		return s.runStress(cmd)
	case given("duration"):
		return usageError("--duration needs --stress")
	}
	suite, models, err := s.choose()
	if err != nil {
		return err
	}
	// The collective cases stay within this process, so NCCL and RCCL need no other interface.
	if err := os.Setenv("NCCL_SOCKET_IFNAME", "lo"); err != nil {
		return err
	}
	ctx := cmd.Context()
	return s.platform.use(ctx, func(dev *executor.Device) error {
		report := runCases(ctx, dev, suite, models, cmd.ErrOrStderr())
		if s.json {
			err = printJSON(cmd.OutOrStdout(), report)
		} else {
			_, err = io.WriteString(cmd.OutOrStdout(), report.text(s.verbose))
		}
		if report.Failed > 0 {
			return fmt.Errorf("%d of %d cases failed", report.Failed, len(report.Results))
		}
		return cmp.Or(ctx.Err(), err)
	})
}

func (s *selftestCommand) choose() (suite []conformance.Case, models []onnxtest.Case, err error) {
	pattern, err := regexp.Compile(s.pattern)
	if err != nil {
		return nil, nil, usageError("--run: %w", err)
	}
	if s.onnxDir != "" {
		if models, err = onnxtest.Cases(s.onnxDir); err != nil {
			return nil, nil, err
		}
	}
	suite = slices.DeleteFunc(conformance.Cases(), func(c conformance.Case) bool {
		return !pattern.MatchString(c.Name) || s.small && c.Size != conformance.Small
	})
	models = slices.DeleteFunc(models, func(c onnxtest.Case) bool { return !pattern.MatchString(onnxName(c)) })
	if len(suite)+len(models) == 0 {
		return nil, nil, fmt.Errorf("no case matches %q: without --run, --verbose lists their names", s.pattern)
	}
	return suite, models, nil
}

func onnxName(c onnxtest.Case) string { return "onnx/" + c.Name() }

func runCases(ctx context.Context, dev *executor.Device, suite []conformance.Case, models []onnxtest.Case, stderr io.Writer) selftestReport {
	start, bar := time.Now(), newProgress(stderr, len(suite)+len(models))
	cutShort := map[string]bool{}
	progress := func(r conformance.Result) {
		cutShort[r.Name] = r.Status == conformance.Failed && ctx.Err() != nil
		bar.Describe(printable(r.Name))
		_ = bar.Add(1) // A terminal that cannot be drawn on is no reason to stop.
	}
	report := selftestReport{Device: dev.Description()}
	report.Results = conformance.Run(ctx, dev, suite, conformance.Options{Progress: progress})
	for _, c := range models {
		result := conformance.Result{Name: onnxName(c), Status: conformance.Failed}
		if ctx.Err() == nil {
			result = runModelCase(ctx, dev, c)
		}
		report.Results = append(report.Results, result)
		progress(result)
	}
	_ = bar.Finish()
	counts := map[conformance.Status]int{}
	for i := range report.Results {
		r := &report.Results[i]
		if cutShort[r.Name] {
			r.Status, r.Reason = conformance.Skipped, "interrupted"
		}
		counts[r.Status]++
	}
	report.Passed, report.Failed, report.Skipped = counts[conformance.Passed], counts[conformance.Failed], counts[conformance.Skipped]
	report.Elapsed = time.Since(start)
	return report
}

func runModelCase(ctx context.Context, dev *executor.Device, c onnxtest.Case) conformance.Result {
	start := time.Now()
	err := c.Run(ctx, dev, program.Options{})
	result := conformance.Result{Name: onnxName(c), Status: conformance.Passed, Reason: c.Erratum(), Elapsed: time.Since(start)}
	if err != nil {
		result.Status, result.Reason = conformance.Failed, err.Error()
	}
	if skip, ok := errors.AsType[*onnxtest.SkipError](err); ok {
		result.Status, result.Reason = conformance.Skipped, skip.Reason
	}
	return result
}

func (r selftestReport) text(verbose bool) string {
	var t text
	var reasons []string
	skipped := map[string][]string{}
	for _, result := range r.Results {
		switch {
		case verbose || result.Status == conformance.Failed || result.Status == conformance.Passed && result.Reason != "":
			t.WriteString(printableLines(result.String()) + "\n")
		case result.Status == conformance.Skipped:
			if skipped[result.Reason] == nil {
				reasons = append(reasons, result.Reason)
			}
			skipped[result.Reason] = append(skipped[result.Reason], result.Name)
		}
	}
	var summary text
	for _, reason := range reasons {
		which := skipped[reason][0]
		if others := len(skipped[reason]) - 1; others > 0 {
			which += fmt.Sprintf(" and %d more", others)
		}
		summary.line("skipped %s: %s", which, reason)
	}
	// Failures go last, where they stay on the screen.
	summary.WriteString(t.String())
	summary.line("%s:%d (%s): %d passed, %d failed, %d skipped in %v", r.Device.Platform, r.Device.Ordinal, r.Device.Name,
		r.Passed, r.Failed, r.Skipped, r.Elapsed.Round(time.Millisecond))
	return summary.String()
}
