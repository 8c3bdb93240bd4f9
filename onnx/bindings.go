package onnx

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/streamexec/streamexec/executor"
	"github.com/streamexec/streamexec/internal/base/errs"
)

// Bindings fixes what a model leaves open. The zero value suits a model whose shapes are all fixed.
type Bindings struct {
	// Dims gives the sizes of symbolic dimensions, by name.
	Dims map[string]int
	// Shapes gives the shapes of inputs, by name. Each binds the symbolic dimensions that it has, for all inputs.
	// One of [Model.OptionalInputs] that is named here becomes an input of the graph, after the others.
	Shapes map[string]executor.Shape
	// Constants gives the elements of inputs, by name, and binds dimensions as Shapes does.
	// These become constants, and are not inputs of the graph. Their Data must not change afterwards.
	Constants map[string]Tensor
	// DefaultDim is the size of each symbolic dimension that nothing above binds. If it is 0, such a one is an error.
	DefaultDim int
	// Variables names the initializers that become variables of the graph, and not constants. See [Model.Variables].
	Variables []string
	// Outputs, unless it is nil, names the values that are the graph's outputs in place of the model's. They may be any
	// that the model's outputs depend on. It may be empty, for a graph whose outputs are added afterwards.
	Outputs []string
}

// binder works out the shapes of a model's inputs.
type binder struct {
	Bindings
	sizes map[string]binding
	// varied holds the names of independent dimensions that were given several sizes, and so suggest none for the rest.
	varied map[string]bool
}

type binding struct {
	size   int
	source string
}

// inputsUnder returns the inputs, and then the optional ones that b names.
func (m *Model) inputsUnder(b Bindings) []Port {
	inputs := slices.Clone(m.inputs)
	for _, in := range m.optional {
		_, shaped := b.Shapes[in.Name]
		if _, constant := b.Constants[in.Name]; shaped || constant {
			inputs = append(inputs, in)
		}
	}
	return inputs
}

// inputShapes checks b against the model, and returns the shape of each input.
func (m *Model) inputShapes(b Bindings) (map[string]executor.Shape, error) {
	if err := m.checkNames(b); err != nil {
		return nil, err
	}
	bind := binder{b, map[string]binding{}, map[string]bool{}}
	for name, size := range b.Dims {
		bind.sizes[name] = binding{size, "the given dimensions"}
	}
	shapes := map[string]executor.Shape{}
	// What is given comes first, since it binds dimensions for the rest.
	for _, step := range []func(Port, map[string]executor.Shape) error{bind.given, bind.declared} {
		for _, in := range m.inputsUnder(b) {
			if err := step(in, shapes); err != nil {
				return nil, fmt.Errorf("input %q: %w", in.Name, err)
			}
		}
	}
	return shapes, nil
}

func (m *Model) checkNames(b Bindings) error {
	inputs, dims := map[string]bool{}, map[string]bool{}
	for _, in := range m.inputsUnder(b) {
		inputs[in.Name] = true
		for _, d := range in.Dims {
			dims[d.Name] = true
		}
	}
	delete(dims, "")
	for _, name := range slices.Concat(slices.Sorted(maps.Keys(b.Shapes)), slices.Sorted(maps.Keys(b.Constants))) {
		if !inputs[name] {
			return errs.Invalid("there is no input %q: the model takes %s", name, m.describeInputs())
		}
	}
	for _, name := range slices.Sorted(maps.Keys(b.Dims)) {
		if !dims[name] {
			return errs.Invalid("there is no dimension %q: the model takes %s", name, m.describeInputs())
		}
	}
	return nil
}

func (m *Model) describeInputs() string {
	if len(m.inputs) == 0 {
		return "no inputs"
	}
	var list []string
	for _, in := range m.inputs {
		list = append(list, in.String())
	}
	return strings.Join(list, ", ")
}

func (b binder) given(in Port, shapes map[string]executor.Shape) error {
	shape, ok := b.Shapes[in.Name]
	if t, constant := b.Constants[in.Name]; constant {
		if ok && !shape.Equal(t.Shape) {
			return errs.Invalid("its shape is given as %v, but its elements as %v", shape, t.Shape)
		}
		if err := t.validate(); err != nil {
			return err
		}
		shape, ok = t.Shape, true
	} else if in.Static {
		return errs.Invalid("its elements decide a shape, so they must be given before the graph is built")
	}
	if !ok {
		return nil
	}
	shapes[in.Name] = shape
	return b.match(in, shape)
}

// match compares a shape with the declared one, and binds its symbolic dimensions.
func (b binder) match(in Port, shape executor.Shape) error {
	fits := func(d Dim, size int) bool { return d.Size < 0 || d.Size == size }
	if shape.DType != in.DType || in.Dims != nil && !slices.EqualFunc(in.Dims, shape.Dims, fits) {
		return errs.Invalid("the model wants %s, but was given %v", in.shape(), shape)
	}
	for i, d := range in.Dims {
		switch earlier, bound := b.sizes[d.Name]; {
		case d.Name == "":
		case !bound:
			b.sizes[d.Name] = binding{shape.Dims[i], fmt.Sprintf("input %q", in.Name)}
		case earlier.size == shape.Dims[i]:
		case d.Independent():
			_, named := b.Dims[d.Name]
			b.varied[d.Name] = !named
		default:
			return errs.Invalid("dimension %q is %d here, but %d in %s", d.Name, shape.Dims[i], earlier.size, earlier.source)
		}
	}
	return shape.Validate()
}

func (b binder) declared(in Port, shapes map[string]executor.Shape) error {
	if _, ok := shapes[in.Name]; ok {
		return nil
	}
	if in.Dims == nil {
		return errs.Invalid("the model does not declare its shape, so that must be given")
	}
	shape := executor.Shape{DType: in.DType, Dims: make([]int, len(in.Dims))}
	for i, d := range in.Dims {
		switch earlier, bound := b.sizes[d.Name]; {
		case d.Size >= 0:
			shape.Dims[i] = d.Size
		case bound && !b.varied[d.Name]:
			shape.Dims[i] = earlier.size
		case b.DefaultDim != 0:
			shape.Dims[i] = b.DefaultDim
		default:
			return errs.Invalid("dimension %q of %s has no size: give it, or the input's shape", d, in.shape())
		}
	}
	shapes[in.Name] = shape
	return shape.Validate()
}
