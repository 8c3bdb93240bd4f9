package main

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"os"
	"regexp"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/streamexec/streamexec/cmd/streamexec/internal/bench"
	"github.com/streamexec/streamexec/conformance"
	"github.com/streamexec/streamexec/internal/base/staging"
)

const bugReportTitle = "streamexec report\n"

var bugReportKind = staging.Kind{Name: "a report", Recognise: staging.BeginsWith(bugReportTitle)}

// mostSplits bounds the search for the cases that crash, on a machine where most do.
const mostSplits = 64

// bugReport gathers what the other commands print. Each runs in a process of its own, since a vendor's library that
// fails often ends the process.
type bugReport struct {
	run      func(ctx context.Context, args ...string) ending
	platform string
	progress io.Writer

	body     text
	problems []string
	tests    selftestReport
	splits   int
}

func newReportCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "report [--output FILE]",
		Short: "Run doctor, selftest and bench, and write one file to attach to a bug",
		Long: `Run doctor, selftest and bench, and write all that they print to one text file. It goes on past a crash or a hang.

The file names this machine's devices, libraries and paths. Nothing is sent anywhere.`,
		Args: cobra.NoArgs,
	}
	platform, flags, suite := addPlatformFlag(cmd), cmd.Flags(), new(selftestCommand)
	path := flags.StringP("output", "o", "streamexec-report.txt", "the `FILE` to write")
	flags.StringVar(&suite.pattern, "run", "", "run only the selftest cases whose names match `REGEXP`")
	flags.BoolVar(&suite.small, "small", false, "keep to the suite's small cases")
	workloads := flags.StringSlice("workload", bench.Patterns(), "the `NAME` of each workload to time")
	timeout := flags.Duration("timeout", 15*time.Minute, "how long one step may take before it counts as hung")
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		if *timeout <= 0 {
			return usageError("--timeout must be positive")
		}
		cases, _, err := suite.choose()
		if err != nil {
			return err
		}
		self, err := os.Executable()
		if err != nil {
			return err
		}
		output, err := staging.Prepare(*path, bugReportKind)
		if err != nil {
			return err
		}
		r := bugReport{run: child{self, *timeout}.run, platform: platform.name, progress: cmd.ErrOrStderr()}
		r.gather(cmd.Context(), cases, *workloads)
		if err := output.Write(r.write); err != nil {
			return err
		}
		if _, err = fmt.Fprintln(cmd.OutOrStdout(), "wrote", printable(*path)); len(r.problems) > 0 {
			return fmt.Errorf("the report has problems:\n  %s", strings.Join(r.problems, "\n  "))
		}
		return err
	}
	return cmd
}

// gather keeps what it has if ctx ends.
func (r *bugReport) gather(ctx context.Context, cases []conformance.Case, workloads []string) {
	r.step(ctx, "doctor")
	r.selftest(ctx, cases)
	for _, name := range workloads {
		r.step(ctx, "bench", "--workload", name)
	}
	if ctx.Err() != nil {
		r.problems = append(r.problems, "interrupted before the end")
	}
}

func (r *bugReport) start(ctx context.Context, title string, args ...string) ending {
	_, _ = fmt.Fprintln(r.progress, printable(title)) // A terminal that cannot be written to is no reason to stop.
	return r.run(ctx, append(args, "--platform="+r.platform)...)
}

func (r *bugReport) step(ctx context.Context, args ...string) {
	if title := strings.Join(args, " "); ctx.Err() == nil {
		r.add(title, r.start(ctx, title, args...))
	}
}

func (r *bugReport) add(title string, e ending) {
	r.body.WriteString("\n")
	r.body.line("==== %s", title)
	r.body.WriteString(printableLines(e.stdout+e.stderr) + "\n")
	if e.err != nil {
		r.body.line("---- %v", e.err)
		r.problems = append(r.problems, fmt.Sprintf("%s: %v", title, e.err))
	}
}

// selftest gives each operation a process, so that a lost device fails no other's cases.
func (r *bugReport) selftest(ctx context.Context, cases []conformance.Case) {
	var operations []string
	names := map[string][]string{}
	for _, c := range cases {
		if names[c.Operation] == nil {
			operations = append(operations, c.Operation)
		}
		names[c.Operation] = append(names[c.Operation], c.Name)
	}
	for _, operation := range operations {
		// If selftest cannot even start, it would say the same for every operation.
		if e := r.test(ctx, operation, names[operation]); e.refused() {
			break
		}
	}
	if len(r.tests.Results) == 0 {
		return
	}
	summary := ending{stdout: r.tests.text(false)}
	if r.tests.Failed > 0 {
		summary.err = fmt.Errorf("%d of %d cases failed", r.tests.Failed, len(r.tests.Results))
	}
	r.add("selftest, the cases that ran to an end", summary)
}

// test runs cases, and returns how a process ended that gave no results. After a crash it runs each half of them,
// which finds the case at fault and gets the results of the others.
func (r *bugReport) test(ctx context.Context, operation string, names []string) ending {
	if ctx.Err() != nil {
		return ending{}
	}
	title := "selftest " + names[0]
	if len(names) > 1 {
		title = fmt.Sprintf("selftest %s, %d cases from %s", operation, len(names), names[0])
	}
	e := r.start(ctx, title, "selftest", "--json", "--run", exactly(names))
	if r.count(e.stdout) {
		if e.stdout = ""; e.crashed() || e.hung() || e.stderr != "" && e.err == nil {
			r.add(title, e) // It warned, or ended badly as it closed the device.
		}
		return ending{}
	}
	if half := len(names) / 2; e.crashed() && half > 0 && r.splits < mostSplits {
		r.splits++
		if first, second := r.test(ctx, operation, names[:half]), r.test(ctx, operation, names[half:]); first.err != nil || second.err != nil {
			return e
		}
	}
	r.add(title, e)
	return e
}

// count adds the results that selftest printed, and reports whether there were any. A library may print there too.
func (r *bugReport) count(printed string) bool {
	var part selftestReport
	_, rest, found := strings.Cut(printed, "{\n")
	if !found || json.NewDecoder(strings.NewReader("{"+rest)).Decode(&part) != nil {
		return false
	}
	all := &r.tests
	all.Device, all.Results = part.Device, append(all.Results, part.Results...)
	all.Passed += part.Passed
	all.Failed += part.Failed
	all.Skipped += part.Skipped
	all.Elapsed += part.Elapsed
	return true
}

func exactly(names []string) string {
	quoted := make([]string, len(names))
	for i, name := range names {
		quoted[i] = regexp.QuoteMeta(name)
	}
	return "^(" + strings.Join(quoted, "|") + ")$"
}

func (r *bugReport) write(w io.Writer) error {
	var head text
	head.line("Problems: %d", len(r.problems))
	for _, problem := range r.problems {
		head.line("  %s", problem)
	}
	_, err := io.WriteString(w, bugReportTitle+head.String()+r.body.String())
	return err
}
