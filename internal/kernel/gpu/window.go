package gpu

import (
	"maps"

	"github.com/streamexec/streamexec/dnn/dnndriver"
	"github.com/streamexec/streamexec/internal/kernel/csource"
)

var windowAxes = [...]string{"_D", "_H", "_W"}

// windowConstants returns what src/window.h needs, and an Index that also suits tensors of the given lengths.
// The first is the input's.
func windowConstants(w dnndriver.Window, layout dnndriver.Layout, lengths ...int) csource.Constants {
	constants := csource.Constants{"NHWC": layout == dnndriver.NHWC, "EMPTY": lengths[0] == 0}
	for i, axis := range windowAxes {
		padded := w.PadBefore[i] + w.In[i] + w.PadAfter[i]
		reach := (w.Out[i]-1)*w.Stride[i] + (w.Size[i]-1)*w.Dilation[i] + 1
		// An empty input is never read, so a size of 1 only spares the compiler a division by zero.
		constants["IN"+axis] = max(w.In[i], 1)
		constants["OUT"+axis] = w.Out[i]
		constants["SIZE"+axis] = w.Size[i]
		constants["STRIDE"+axis] = w.Stride[i]
		constants["DILATION"+axis] = w.Dilation[i]
		constants["PAD"+axis] = w.PadBefore[i]
		constants["PADDED"+axis] = padded
		constants["OVERHANG"+axis] = w.PadBefore[i] > 0 || reach > w.In[i]
		lengths = append(lengths, padded, reach)
	}
	constants["Index"] = csource.Index(append(lengths, w.Size.Count())...)
	return constants
}

// withAnyImage is withSizes for a program that has windowConstants, whose image's sizes it adds to the names.
func (p program) withAnyImage(names ...string) program {
	p.constants = maps.Clone(p.constants)
	for _, axis := range windowAxes {
		p.constants["OVERHANG"+axis] = true
		names = append(names, "IN"+axis, "OUT"+axis, "PAD"+axis, "PADDED"+axis)
	}
	return p.withSizes(names...)
}

// readers holds the counts of src/readers.h.
type readers struct{ phases, cells, turns int }

func readersOf(w dnndriver.Window) readers {
	r := readers{1, 1, 1}
	for i, period := range w.Stride {
		if w.Dilation[i] > 1 {
			period = 1
		}
		r = readers{r.phases * min(period, w.In[i]), r.cells * ceilDiv(w.In[i], period), r.turns * ceilDiv(w.Size[i], period)}
	}
	return r
}

// backwardWindow returns the same window, described so that it has the fewest turns: a lone output may have any stride.
func backwardWindow(w dnndriver.Window) dnndriver.Window {
	for i := range w.Size {
		if w.Size[i] == 1 {
			w.Dilation[i] = 1
		}
		if w.Out[i] == 1 {
			w.Stride[i] = w.Size[i]
		}
	}
	return w
}

// pointwise reports whether each output reads just the pixel under it.
func pointwise(w dnndriver.Window) bool {
	return w.Size.Count() == 1 && w.Stride.Count() == 1 && w.In == w.Out && w.PadBefore == dnndriver.Extent{}
}
