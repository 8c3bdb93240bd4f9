package dnn

import (
	"errors"
	"math"
	"slices"

	"github.com/streamexec/streamexec/dnn/dnndriver"
	"github.com/streamexec/streamexec/executor"
	"github.com/streamexec/streamexec/internal/base/errs"
)

// image is a batch of feature maps, or a bank of filters, taken apart.
type image struct {
	count, channels int
	spatial         []int
}

func splitImage(name string, shape executor.Shape, layout Layout) (image, error) {
	if err := checkFloat(name, shape); err != nil {
		return image{}, err
	}
	if shape.Rank() < 3 || shape.Rank() > 5 {
		return image{}, errs.Invalid("%s %v must have from 1 to 3 spatial axes, and two more", name, shape.Dims)
	}
	axis, err := channelAxis(shape, layout)
	if err != nil {
		return image{}, err
	}
	return image{shape.Dims[0], shape.Dims[axis], slices.Concat(shape.Dims[1:axis], shape.Dims[axis+1:])}, nil
}

func (im image) shape(t executor.DType, layout Layout) executor.Shape {
	if layout == NCHW {
		return t.Shape(slices.Concat([]int{im.count, im.channels}, im.spatial)...)
	}
	return t.Shape(slices.Concat([]int{im.count}, im.spatial, []int{im.channels})...)
}

// sliding is a window as users give it.
type sliding struct {
	size, stride, dilation, padding, paddingAfter []int
	ceil                                          bool
}

// spread returns a window that has all but its In and Out.
func (s sliding) spread(axes int) (w dnndriver.Window, err error) {
	var failures [5]error
	if len(s.paddingAfter) == 0 {
		s.paddingAfter = s.padding
	}
	w.Size, failures[0] = extent("window", s.size, axes, 1)
	w.Stride, failures[1] = extent("stride", s.stride, axes, 1)
	w.Dilation, failures[2] = extent("dilation", s.dilation, axes, 1)
	if w.PadBefore, failures[3] = extent("padding", s.padding, axes, 0); failures[3] == nil {
		w.PadAfter, failures[4] = extent("padding", s.paddingAfter, axes, 0)
	}
	return w, errors.Join(failures[:]...)
}

// over places the window on an input's spatial axes, and returns the output's.
func (s sliding) over(in []int) (w dnndriver.Window, out []int, err error) {
	axes := len(in)
	if w, err = s.spread(axes); err != nil {
		return w, nil, err
	}
	w.In = dnndriver.Extent{1, 1, 1}
	copy(w.In[len(w.In)-axes:], in)
	for i := range w.In {
		reach, padded := (w.Size[i]-1)*w.Dilation[i]+1, w.PadBefore[i]+w.In[i]+w.PadAfter[i]
		if reach <= padded {
			w.Out[i] = (padded-reach)/w.Stride[i] + 1
		}
		// Rounding up adds a window that overhangs by less than a stride, if it starts before the trailing padding.
		if start := w.Out[i] * w.Stride[i]; s.ceil && start+reach-padded < w.Stride[i] && start < w.PadBefore[i]+w.In[i] {
			w.Out[i]++
		}
		if w.Out[i] == 0 {
			return w, nil, errs.Invalid("window spans %d along spatial axis %d, but the padded input has only %d",
				reach, i-(len(w.In)-axes), padded)
		}
	}
	return w, slices.Clone(w.Out[len(w.Out)-axes:]), nil
}

// onto undoes over: it finds the input, longer by extra than the shortest, over which the window has the given output.
func (s sliding) onto(out, extra []int) (w dnndriver.Window, in []int, err error) {
	axes := len(out)
	if w, err = s.spread(axes); err != nil {
		return w, nil, err
	}
	more, err := extent("output padding", extra, axes, 0)
	if err != nil {
		return w, nil, err
	}
	if w.Out, err = extent("the input's spatial shape", out, axes, 1); err != nil {
		return w, nil, err
	}
	for i := range w.In {
		axis := i - (len(w.In) - axes)
		w.In[i] = (w.Out[i]-1)*w.Stride[i] + (w.Size[i]-1)*w.Dilation[i] + 1 - w.PadBefore[i] - w.PadAfter[i] + more[i]
		switch {
		case more[i] >= w.Stride[i]+w.PadAfter[i]:
			return w, nil, errs.Invalid("output padding %d along spatial axis %d must be less than stride %d + padding %d",
				more[i], axis, w.Stride[i], w.PadAfter[i])
		case w.In[i] < 0:
			return w, nil, errs.Invalid("padding along spatial axis %d removes %d more than the whole output", axis, -w.In[i])
		}
		// A whole stride more would make room for another window.
		w.PadAfter[i] -= max(more[i]-w.Stride[i]+1, 0)
	}
	return w, slices.Clone(w.In[len(w.In)-axes:]), nil
}

// extent spreads no value, one value, or one for each axis. least is also the default.
func extent(name string, values []int, axes, least int) (dnndriver.Extent, error) {
	e := dnndriver.Extent{least, least, least}
	if len(values) > 1 && len(values) != axes {
		return e, errs.Invalid("%s %v has %d values, but the input has %d spatial axes", name, values, len(values), axes)
	}
	if slices.ContainsFunc(values, func(v int) bool { return v < least || v > math.MaxInt32 }) {
		return e, errs.Invalid("%s %v must be from %d to %d", name, values, least, math.MaxInt32)
	}
	for i := 0; i < axes && len(values) > 0; i++ {
		e[len(e)-axes+i] = values[i%len(values)]
	}
	return e, nil
}
