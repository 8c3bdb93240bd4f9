package main

import (
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"
	"text/tabwriter"
)

func (r benchReport) print(w io.Writer) error {
	var text strings.Builder
	fmt.Fprintf(&text, "%s (%s:%d): copy %.0f GB/s", r.Device.Name, r.Device.Platform, r.Device.Ordinal, r.Ceilings.Copy)
	for _, t := range slices.Sorted(maps.Keys(r.Ceilings.GEMM)) {
		rate, unit := r.Ceilings.GEMM[t], "GFLOP/s"
		if rate >= 1e4 {
			rate, unit = rate/1e3, "TFLOP/s"
		}
		fmt.Fprintf(&text, ", %v GEMM %.0f %s", t, rate, unit)
	}
	text.WriteString("\n\nworkload\tshape\ttype\t   unfused µs\t     fused µs\tspeed-up\t floor µs\tof floor\t       MB\tlaunches\terror\n")
	for _, row := range r.Results {
		unfused, speedUp, launches, difference := "", "", fmt.Sprint(row.FusedLaunches), ""
		if row.Fusions != nil && !r.fusedOnly {
			unfused, speedUp = withSpread(row.UnfusedUS, row.UnfusedSpread), fmt.Sprintf("%7.2fx", row.UnfusedUS/row.FusedUS)
			launches, difference = fmt.Sprint(row.UnfusedLaunches, " -> ", launches), fmt.Sprintf("%.0e", row.MaxError)
		}
		memory := ""
		if row.PeakBytes > 0 {
			memory = fmt.Sprintf("%9.1f", float64(row.PeakBytes)/1e6)
		}
		fmt.Fprintf(&text, "%s\t%s\t%v\t%s\t%s\t%s\t%9.1f\t%7.0f%%\t%s\t%s\t%s\n", printable(row.Workload), row.Shape, row.DType,
			unfused, withSpread(row.FusedUS, row.FusedSpread), speedUp, row.FloorUS, 100*row.FloorUS/row.FusedUS, memory, launches, difference)
	}
	text.WriteString("\nTimes are medians, ± half the interquartile range. The floor is the least time that the ceilings above allow.\n")
	for _, row := range r.Results {
		printProfile(&text, row)
	}

	table := tabwriter.NewWriter(w, 0, 0, 2, ' ', 0)
	if _, err := io.WriteString(table, text.String()); err != nil {
		return err
	}
	return table.Flush()
}

func withSpread(us, spread float64) string {
	return fmt.Sprintf("%9.1f ±%.0f%%", us, 50*spread)
}
