package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/streamexec/streamexec/conformance"
)

// reportOn gathers a report on a device, and has a shell run the script in place of each command that fails picks.
func reportOn(ctx context.Context, t *testing.T, device, script string, fails func(args []string) bool) (string, []conformance.Case) {
	t.Helper()
	clearSettings(t)
	r := bugReport{platform: device, progress: io.Discard, run: func(ctx context.Context, args ...string) ending {
		if fails(args) {
			return child{"sh", time.Second}.run(ctx, "-c", script)
		}
		o := invokeContext(ctx, args...)
		e := ending{stdout: o.stdout, stderr: o.stderr}
		if o.status != exitSuccess {
			e.err = errors.New("it failed")
		}
		return e
	}}
	cases, _, err := (&selftestCommand{pattern: "^blas/(gemv|trsm)/", small: true}).choose()
	require.NoError(t, err)
	r.gather(ctx, cases, []string{"no-such-workload"})
	var written strings.Builder
	require.NoError(t, r.write(&written))
	return written.String(), cases
}

func TestReportGoesOnPastACrashAndNamesItsCase(t *testing.T) {
	never := func([]string) bool { return false }
	clean, cases := reportOn(t.Context(), t, "host", "", never)
	require.Greater(t, len(cases), 3)
	assert.Contains(t, clean, "Problems: 1\n  bench --workload no-such-workload")
	assert.Contains(t, clean, fmt.Sprintf(" %d passed, 0 failed", len(cases)))

	culprit := cases[1].Name
	runsCulprit := func(args []string) bool {
		return args[0] == "selftest" && regexp.MustCompile(args[3]).MatchString(culprit)
	}
	for script, cause := range map[string]string{"kill -KILL $$": "signal: killed", "exit 1": "exit status 1"} {
		report, _ := reportOn(t.Context(), t, "host", "echo last words >&2; "+script, runsCulprit)
		assert.Contains(t, report, "Problems: 2\n  selftest "+culprit+": "+cause)
		assert.Contains(t, report, "\nlast words\n")
		assert.Contains(t, report, fmt.Sprintf(" %d passed, 0 failed", len(cases)-1))
		assert.Contains(t, report, "==== bench")
	}
}

func TestReportGoesOnPastAHang(t *testing.T) {
	report, _ := reportOn(t.Context(), t, "host", "exec sleep 60", func(args []string) bool { return slices.Contains(args, "doctor") })
	assert.Contains(t, report, "doctor: it was stopped as hung after 1s")
	assert.Contains(t, report, " passed, 0 failed")
}

func TestReportSaysOnceThatSelftestCannotStart(t *testing.T) {
	report, _ := reportOn(t.Context(), t, "host:9", "", func([]string) bool { return false })
	assert.Equal(t, 1, strings.Count(report, "==== selftest"), report)
}

func TestInterruptedReportKeepsWhatItHas(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	report, _ := reportOn(ctx, t, "host", "true", func(args []string) bool {
		if args[0] == "selftest" {
			cancel()
		}
		return ctx.Err() != nil
	})
	assert.Contains(t, report, "interrupted before the end")
	assert.Contains(t, report, "==== doctor")
	assert.NotContains(t, report, "==== bench")
}

func TestReportSparesAnotherFile(t *testing.T) {
	path := filepath.Join(t.TempDir(), "notes.txt")
	require.NoError(t, os.WriteFile(path, []byte("notes"), 0o600))
	o := invoke(t, "report", "--output", path)
	assert.Equal(t, exitFailure, o.status)
	assert.Contains(t, o.stderr, "will not write over")
}
