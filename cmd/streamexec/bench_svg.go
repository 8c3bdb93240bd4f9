package main

import (
	"fmt"
	"html"
	"io"
	"strings"
)

// The chart's geometry, in pixels.
const (
	chartWidth, chartTop, rowHeight, barHeight = 900, 64, 36, 13
	barsLeft, barsWidth                        = 340, 400
)

const unfusedColour, fusedColour, floorColour = "#b4bcc6", "#1f6fd0", "#c2410c"

// chart draws a pair of bars for each result. Each row has its own scale, since times differ by orders of magnitude.
func (r benchReport) chart(w io.Writer) error {
	var svg strings.Builder
	draw := func(format string, args ...any) { fmt.Fprintf(&svg, format+"\n", args...) }
	label := func(x, y float64, style, text string) {
		draw(`<text x="%.0f" y="%.0f" %s>%s</text>`, x, y, style, html.EscapeString(printable(text)))
	}
	height := chartTop + rowHeight*len(r.Results) + 8
	draw(`<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 %d %d" width="%[1]d" font-family="sans-serif" font-size="12" fill="#1c2128">`, chartWidth, height)
	draw(`<rect width="100%%" height="100%%" fill="white"/>`)
	label(16, 26, `font-size="16" font-weight="bold"`, "Time of one run on "+r.Device.Name)
	label(16, 46, `fill="#57606a"`, "Shorter is faster. Each row has its own scale.")
	for i, key := range [][2]string{{"unfused", unfusedColour}, {"fused", fusedColour}, {"floor", floorColour}} {
		x := float64(barsLeft + 90*i)
		draw(`<rect x="%.0f" y="36" width="12" height="12" fill="%s"/>`, x, key[1])
		label(x+17, 46, "", key[0])
	}
	for i, row := range r.Results {
		y, scale := float64(chartTop+rowHeight*i), barsWidth/max(row.UnfusedUS, row.FusedUS, row.FloorUS)
		bar := func(y, us float64, colour string) {
			draw(`<rect x="%d" y="%.0f" width="%.1f" height="%d" fill="%s"/>`, barsLeft, y, us*scale, barHeight, colour)
			label(barsLeft+max(us, row.FloorUS)*scale+6, y+11, "", fmt.Sprintf("%.1f µs", us))
		}
		label(barsLeft-10, y+18, `text-anchor="end"`, fmt.Sprintf("%.24s %s %v", row.Workload, row.Shape, row.DType))
		if row.Fusions != nil {
			bar(y, row.UnfusedUS, unfusedColour)
			label(chartWidth-16, y+18, `text-anchor="end" font-weight="bold"`, fmt.Sprintf("%.2f×", row.UnfusedUS/row.FusedUS))
		}
		bar(y+barHeight+1, row.FusedUS, fusedColour)
		draw(`<rect x="%.1f" y="%.0f" width="2" height="%d" fill="%s"/>`, barsLeft+row.FloorUS*scale-1, y-1, 2*barHeight+3, floorColour)
	}
	draw("</svg>")
	_, err := io.WriteString(w, svg.String())
	return err
}
