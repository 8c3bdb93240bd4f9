package compute

import "github.com/streamexec/streamexec/internal/base/vector"

// edges lets the product of an NHWC convolution leave out the padding, which is right only for finite weights. A patch
// is lines of taps, and the part of a line that lies inside the input is one span, or none.
type edges struct {
	window
	channels int
	// runs cuts a line of outputs where the taps that they read change.
	runs []edgeRun
}

type edgeRun struct{ outputs, inner span }

func newEdges(w window, channels int) *edges {
	e := &edges{window: w, channels: channels}
	for output := range w.width.out {
		taps := w.width.taps(output)
		inner := span{taps.start * channels, taps.end * channels}
		if last := len(e.runs) - 1; last >= 0 && e.runs[last].inner == inner {
			e.runs[last].outputs.end++
		} else {
			e.runs = append(e.runs, edgeRun{span{output, output + 1}, inner})
		}
	}
	return e
}

func (e *edges) lineDepth() int { return e.width.size * e.channels }

// rowClasses holds the rows of a tile, sorted by what they read of one line of their patches.
type rowClasses struct {
	rows            []vector.Row
	classes, merged []rowGroup
	// inside and outside hold the lines of outputs for which that line is in the input, and those for which it is not.
	inside, outside []int
}

// sort takes the table of some rows.
func (c *rowClasses) sort(e *edges, table []vector.Row, rows span, line int) {
	c.inside, c.outside = c.inside[:0], c.outside[:0]
	for i := rows.start / e.width.out; i*e.width.out < rows.end; i++ {
		if _, inside := e.line(i/e.height.out%e.depth.out, i%e.height.out, line/e.height.size, line%e.height.size); inside {
			c.inside = append(c.inside, i)
		} else {
			c.outside = append(c.outside, i)
		}
	}
	if cap(c.rows) < len(table) {
		c.rows = make([]vector.Row, len(table))
	}
	c.rows, c.classes = c.rows[:0], c.classes[:0]
	add := func(lines []int, run edgeRun) {
		first := len(c.rows)
		for _, i := range lines {
			part := run.outputs.shift(i * e.width.out).within(rows).shift(-rows.start)
			c.rows = append(c.rows, table[part.start:part.end]...)
		}
		if len(c.rows) > first {
			c.classes = append(c.classes, rowGroup{c.rows[first:], run.inner})
		}
	}
	for _, run := range e.runs {
		add(c.inside, run)
	}
	add(c.outside, edgeRun{outputs: span{0, e.width.out}})
}

// groups joins the neighbouring classes that read the same part of a block of the line.
func (c *rowClasses) groups(block span) []rowGroup {
	c.merged = c.merged[:0]
	for _, class := range c.classes {
		if class.inner = class.inner.within(block).shift(-block.start); class.inner.len() == 0 {
			class.inner = span{}
		}
		if last := len(c.merged) - 1; last >= 0 && c.merged[last].inner == class.inner {
			c.merged[last].rows = c.merged[last].rows[:len(c.merged[last].rows)+len(class.rows)]
		} else {
			c.merged = append(c.merged, class)
		}
	}
	return c.merged
}
