package ir

import (
	"context"
	"maps"
	"math"
	"math/rand/v2"
	"slices"

	"github.com/streamexec/streamexec/executor"
	"github.com/streamexec/streamexec/internal/base/errs"
)

// Dims holds a graph's named dimensions.
type Dims []namedDim

type namedDim struct {
	name string
	// handle stands for the dimension in a list of sizes.
	handle, size int
}

// newHandle is random and huge, so that no graph mistakes another's dimension for its own, and so that arithmetic on
// handles gives neither a handle nor a plausible size.
func newHandle() int { return -1<<60 - rand.IntN(1<<59) }

// derive reports whether a number looks like a handle, or like arithmetic on one. Those near the ends of int do not,
// since a range uses them for the ends of an axis.
func (d Dims) derive(number int) bool {
	const margin = 1 << 36
	size := max(number, -number)
	return len(d) > 0 && margin < size && size < math.MaxInt-margin
}

// FromDim reports whether a number comes from the handle of a named dimension.
func (g *Graph) FromDim(number int) bool { return g.dims.derive(number) }

func (d Dims) find(name string) int {
	return slices.IndexFunc(d, func(dim namedDim) bool { return dim.name == name })
}

// resolve replaces the handles in a list of sizes.
func (d Dims) resolve(sizes []int) ([]int, error) {
	sizes = slices.Clone(sizes)
	for i, size := range sizes {
		if j := slices.IndexFunc(d, func(dim namedDim) bool { return dim.handle == size }); j >= 0 {
			sizes[i] = d[j].size
		} else if d.derive(size) {
			return nil, errs.Invalid("size %d of %d is another graph's named dimension, or arithmetic on one", i+1, len(sizes))
		}
	}
	return sizes, nil
}

// shape is resolve for the dimensions of a shape.
func (d Dims) shape(t executor.DType, sizes []int) (executor.Shape, error) {
	sizes, err := d.resolve(sizes)
	return t.Shape(sizes...), err
}

// Dim declares a named dimension, or finds it, and returns its handle.
func (g *Graph) Dim(name string, size int) int {
	i := g.dims.find(name)
	switch {
	case name == "" || size < 0:
		g.Fail(nil, errs.Invalid("dimension %q of size %d needs a name, and a size that is not negative", name, size))
		return 0
	case i < 0:
		i = len(g.dims)
		g.dims = append(g.dims, namedDim{name, newHandle(), size})
	case g.dims[i].size != size:
		g.Fail(nil, errs.Invalid("dimension %q was declared with size %d, and now with %d", name, g.dims[i].size, size))
	}
	return g.dims[i].handle
}

// Bind returns a copy of the graph in which the named dimensions have the given sizes.
func (g *Graph) Bind(ctx context.Context, sizes map[string]int) (*Graph, error) {
	r := NewRewriter(g)
	for _, name := range slices.Sorted(maps.Keys(sizes)) {
		switch i, size := g.dims.find(name), sizes[name]; {
		case i < 0:
			return nil, errs.Invalid("the graph has no dimension named %q", name)
		case size < 0:
			return nil, errs.Invalid("dimension %q cannot have the negative size %d", name, size)
		case size != g.dims[i].size && g.Fused():
			// Whether a pattern matches depends on shapes.
			return nil, errs.Invalid("the graph was fused with %q at %d: to make it %d, use the unfused graph", name, g.dims[i].size, size)
		case g.rigid && size != g.dims[i].size:
			return nil, errs.Invalid("the gradients were taken with %q at %d: to make it %d, use the graph as it was built", name, g.dims[i].size, size)
		default:
			r.to.dims[i].size = size
		}
	}
	r.copyDerivingAgain(ctx)
	return r.Finish()
}
