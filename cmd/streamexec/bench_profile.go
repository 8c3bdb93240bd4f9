package main

import (
	"fmt"
	"io"

	"github.com/streamexec/streamexec/cmd/streamexec/internal/bench"
)

// printProfile writes a row's steps, if it has any, as cells for a tabwriter.
func printProfile(w io.Writer, row bench.Result) {
	var total, floor float64
	for _, s := range row.Steps {
		total, floor = total+s.US, floor+s.FloorUS
	}
	if total == 0 {
		return
	}
	_, _ = fmt.Fprintf(w, "\n%s %s: %d steps take %.1f µs one at a time, and their floors add up to %.1f\n",
		printable(row.Workload), row.Shape, len(row.Steps), total, floor)
	_, _ = fmt.Fprint(w, "step\toperation\t       µs\t share\t floor µs\tof floor\t      MB\t   GFLOP\tcandidate\n")
	for _, s := range row.Steps {
		const tick = 1e-3 // A step with no work can take no time.
		_, _ = fmt.Fprintf(w, "%s\t%s\t%9.1f\t%5.1f%%\t%9.1f\t%7.0f%%\t%8.2f\t%8.3f\t%s\n", printable(s.Name), s.Operation,
			s.US, 100*s.US/total, s.FloorUS, 100*s.FloorUS/max(s.US, tick), float64(s.Bytes)/1e6, s.Operations/1e9, printable(s.Candidate))
	}
}
