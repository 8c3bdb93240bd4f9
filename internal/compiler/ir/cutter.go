package ir

import (
	"context"
	"fmt"
	"math"
	"reflect"
	"slices"

	"github.com/streamexec/streamexec/internal/base/errs"
	"github.com/streamexec/streamexec/internal/base/ident"
)

// cutter makes a [Stencil] by finding where two samples differ.
type cutter struct {
	*Stencil
	comparer
	// primes has each dimension's size in the two samples.
	primes   [][2]int
	outlines map[*Graph]*outline
	// places finds a pair of operations, or of shapes, in the stencil's lists.
	places map[string]int
}

// newCutter takes each axis in which the samples' inputs differ for a dimension.
func newCutter(samples [2]*Graph) *cutter {
	c := &cutter{Stencil: new(Stencil), outlines: map[*Graph]*outline{}, places: map[string]int{}}
	for _, n := range samples[0].Inputs() {
		a, b := n.Shapes[0].Dims, samples[1].nodes[n.ID].Shapes[0].Dims
		for axis := range min(len(a), len(b)) {
			if pair := [2]int{a[axis], b[axis]}; isPrime(pair[0]) && isPrime(pair[1]) && pair[0] != pair[1] && !slices.Contains(c.primes, pair) {
				c.primes, c.axes = append(c.primes, pair), append(c.axes, inputAxis{n.ID, axis})
			}
		}
	}
	return c
}

func isPrime(n int) bool {
	for divisor := 2; divisor*divisor <= n; divisor++ {
		if n%divisor == 0 {
			return false
		}
	}
	return n > 1
}

// SampleSizes returns the sizes that some dimensions have in the two samples of a [Stencil]. They are too large for any
// pass to treat as few, and yet within the shortest tables of positions.
func SampleSizes(names []string) (sizes [2]map[string]int) {
	sizes = [2]map[string]int{{}, {}}
	size := 36
	for _, name := range names {
		for _, sample := range sizes {
			for size++; !isPrime(size); {
				size++
			}
			sample[name] = size
		}
	}
	return sizes
}

// blankOut replaces the literals whose elements differ. Those that are equal within each sample get the same blank.
func (c *cutter) blankOut(ctx context.Context, samples [2]*Graph) (blanked [2]*Graph, err error) {
	var distinct [][2]Op
	blanks := map[int]int{}
	for id, a := range samples[0].nodes {
		b := samples[1].nodes[id]
		if !a.Literal() || !b.Literal() || c.sameElements(a.Op, b.Op) {
			continue
		}
		i := slices.IndexFunc(distinct, func(ops [2]Op) bool { return c.same(ops[0], a.Op) && c.same(ops[1], b.Op) })
		if i < 0 {
			i, distinct = len(distinct), append(distinct, [2]Op{a.Op, b.Op})
		}
		blanks[id] = i
	}
	c.blanks = len(distinct)
	for i := 0; i < len(samples) && err == nil; i++ {
		r := NewRewriter(samples[i])
		r.Walk(ctx, func(n *Node) {
			if index, ok := blanks[n.ID]; ok {
				r.CopyWith(n, blank{index, n.Shapes[0]})
			} else {
				r.Copy(n)
			}
		})
		blanked[i], err = r.Finish()
	}
	return blanked, err
}

// sameElements is true of fills with one number, whatever their sizes.
func (c *cutter) sameElements(a, b Op) bool {
	x, isFill := a.(Fill)
	y, bothAre := b.(Fill)
	return isFill && bothAre && math.Float64bits(x.Value) == math.Float64bits(y.Value) || c.same(a, b)
}

func (c *cutter) outline(a, b *Graph) (*outline, error) {
	if o := c.outlines[a]; o != nil {
		return o, nil
	}
	if len(a.nodes) != len(b.nodes) || !sameOutputs(a, b) {
		return nil, errUnlike
	}
	o := &outline{sample: a}
	for id, n := range a.nodes {
		node, err := c.node(n, b.nodes[id])
		if err != nil {
			return nil, errs.In(n.String(), err)
		}
		o.nodes, o.values = append(o.nodes, node), o.values+len(n.Reads())
	}
	c.outlines[a] = o
	return o, nil
}

func (c *cutter) node(a, b *Node) (n outlined, err error) {
	if n.op = -1; !wiredAlike(a, b) {
		return n, errUnlike
	}
	if a.Fusion != nil {
		if n.body, err = c.outline(a.Fusion.Body, b.Fusion.Body); err != nil {
			return n, err
		}
	}
	if !c.same(a.Op, b.Op) {
		if n.op, err = enlist(c, &c.ops, a.Op, b.Op); err != nil {
			return n, err
		}
	}
	n.shapes, err = enlist(c, &c.shapes, a.Shapes, b.Shapes)
	return n, err
}

// enlist returns the place in a list of the function that draws a and b, which it adds if they are new.
func enlist[T any](c *cutter, list *[]func(*drawing) T, a, b T) (int, error) {
	key := string(ident.Append(ident.Append(nil, a), b))
	if place, ok := c.places[key]; ok {
		return place, nil
	}
	change, err := c.editOf(reflect.ValueOf(&a).Elem(), reflect.ValueOf(&b).Elem())
	if err != nil {
		return 0, err
	}
	c.places[key], *list = len(*list), append(*list, func(d *drawing) T {
		if change == nil {
			return a
		}
		drawn := a
		change(d, reflect.ValueOf(&drawn).Elem())
		return drawn
	})
	return c.places[key], nil
}

// edit takes a shallow copy of something in the first sample, and gives it a drawing's sizes.
type edit func(*drawing, reflect.Value)

// editOf returns nil if a and b are the same.
func (c *cutter) editOf(a, b reflect.Value) (edit, error) {
	if c.a, c.b = ident.AppendValue(c.a[:0], a), ident.AppendValue(c.b[:0], b); slices.Equal(c.a, c.b) {
		return nil, nil
	}
	switch kind := a.Kind(); {
	case !a.CanInterface():
	case a.Type() == reflect.TypeFor[int]():
		return c.product(int(a.Int()), int(b.Int()))
	case a.Type() == reflect.TypeFor[*Graph]() && !a.IsNil() && !b.IsNil():
		o, err := c.outline(a.Interface().(*Graph), b.Interface().(*Graph))
		return func(d *drawing, v reflect.Value) { v.Set(reflect.ValueOf(d.graph(o))) }, err
	case kind == reflect.Struct:
		return c.parts(a, b, a.NumField(), reflect.Value.Field)
	case kind == reflect.Array:
		return c.parts(a, b, a.Len(), reflect.Value.Index)
	case kind == reflect.Slice && a.Len() == b.Len():
		elements, err := c.parts(a, b, a.Len(), reflect.Value.Index)
		return func(d *drawing, v reflect.Value) {
			own := reflect.MakeSlice(a.Type(), a.Len(), a.Len())
			reflect.Copy(own, a)
			elements(d, own)
			v.Set(own)
		}, err
	case kind == reflect.Interface && !a.IsNil() && !b.IsNil() && a.Elem().Type() == b.Elem().Type():
		contents, err := c.editOf(a.Elem(), b.Elem())
		return func(d *drawing, v reflect.Value) {
			own := reflect.New(a.Elem().Type()).Elem()
			own.Set(a.Elem())
			contents(d, own)
			v.Set(own)
		}, err
	}
	return nil, fmt.Errorf("a %v: %w", a.Type(), errUnlike)
}

// parts edits the fields or the elements that differ.
func (c *cutter) parts(a, b reflect.Value, count int, part func(reflect.Value, int) reflect.Value) (_ edit, err error) {
	edits := make([]edit, count)
	for i := 0; i < count && err == nil; i++ {
		edits[i], err = c.editOf(part(a, i), part(b, i))
	}
	return func(d *drawing, v reflect.Value) {
		for i, change := range edits {
			if change != nil {
				change(d, part(v, i))
			}
		}
	}, err
}

// product edits a number that is a constant times some dimensions.
func (c *cutter) product(a, b int) (edit, error) {
	factor, other := a, b
	var dimensions []int
	for i, primes := range c.primes {
		for factor != 0 && factor%primes[0] == 0 && other%primes[1] == 0 {
			factor, other, dimensions = factor/primes[0], other/primes[1], append(dimensions, i)
		}
	}
	if factor != other {
		return nil, fmt.Errorf("%d becomes %d: %w", a, b, errUnlike)
	}
	return func(d *drawing, v reflect.Value) {
		number := factor
		for _, i := range dimensions {
			number *= d.sizes[i]
		}
		v.SetInt(int64(number))
	}, nil
}
