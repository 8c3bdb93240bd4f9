package ir

import (
	"reflect"
	"slices"

	"github.com/streamexec/streamexec/executor"
	"github.com/streamexec/streamexec/internal/base/errs"
)

// Op is an operation with its settings. It never changes once it is in a node, so graphs share it.
//
// Only the shape rule is required. A pass asks a [Node], which calls one of these methods or else gives the default:
//
//	Kind          what users call it          the type's name
//	operands      its operands' names         none
//	traits        precision, cost, memory     the zero [Traits]
//	products      its multiplications         none
//	channelsLast  its form in NHWC            itself if it is [Pointwise], and otherwise none
//	backward      its gradient                an error
//	Lower         the calls that compute it   its primitive: see [PrimitiveOf]
//
// A type that embeds another operation inherits all of these.
type Op interface {
	// Infer checks the arguments' shapes and returns those of the results.
	Infer(args []executor.Shape, dims Dims) ([]executor.Shape, error)
}

// Is reports whether a node's operation is a T.
func Is[T Op](n *Node) bool {
	_, ok := n.Op.(T)
	return ok
}

// Kind is what users call the node's operation, such as "Conv".
func (n *Node) Kind() string { return kindOf(n.Op) }

func kindOf(op Op) string {
	if op, ok := op.(interface{ Kind() string }); ok {
		return op.Kind()
	}
	return reflect.TypeOf(op).Name()
}

// operandNames are those of the fields in a library's arguments. A node may stop short of the last of either list.
func (n *Node) operandNames() (args, results []string) {
	if op, ok := n.Op.(interface{ operands() (_, _ []string) }); ok {
		return op.operands()
	}
	return nil, nil
}

// names lists operands, without those that [when] has left out.
func names(all ...string) []string {
	return slices.DeleteFunc(all, func(name string) bool { return name == "" })
}

func when(present bool, name string) string {
	if !present {
		return ""
	}
	return name
}

func nameAt(names []string, i int) string {
	if i >= len(names) {
		return ""
	}
	return names[i]
}

// ArgName returns the name of the i'th argument, or is empty.
func (n *Node) ArgName(i int) string {
	args, _ := n.operandNames()
	return nameAt(args, i)
}

// Arg returns the argument that has a name, or the zero Value.
func (n *Node) Arg(name string) Value {
	args, _ := n.operandNames()
	if i := slices.Index(args, name); 0 <= i && i < len(n.Args) {
		return n.Args[i]
	}
	return Value{}
}

// Tolerance says when an operation may run in a half type.
type Tolerance uint8

const (
	// Never is for statistics, and for whatever has results far larger or smaller than its arguments.
	Never Tolerance = iota
	// BetweenProducts runs in the half type only on the way from one product to another. An optimiser's steps and a
	// loss's squares are not on such a way, and would leave the type's range.
	BetweenProducts
	// AfterProduct runs in it after a product, whatever comes next.
	AfterProduct
	// Product always does.
	Product
)

// Traits are plain facts about an operation. The zero value is safe for any.
type Traits struct {
	Half Tolerance
	// Arithmetic says that it only moves, selects, adds or multiplies numbers, so that positions give positions.
	Arithmetic bool
	// Cheap says that it takes a few instructions for each element, so a chain may compute it again.
	Cheap bool
	// View says that its result is its argument's memory, and InPlace that a library's result may overwrite that.
	View, InPlace bool
	// Patches says that its result is its first argument, with as much changed as its last holds.
	Patches bool
	// Overwrites says that it writes its result into the memory of its first argument, which is an input.
	Overwrites bool
}

// The traits that several operations share.
var (
	multiplies = Traits{Half: Product}
	layer      = Traits{Half: AfterProduct}
	moves      = Traits{Half: AfterProduct, Arithmetic: true, Cheap: true}
)

// Traits returns those of the node's operation.
func (n *Node) Traits() Traits {
	if op, ok := n.Op.(interface{ traits() Traits }); ok {
		return op.traits()
	}
	return Traits{}
}

// Storage returns the value whose memory v shares.
func (v Value) Storage() Value {
	for v.Node.Traits().View {
		v = v.Node.Args[0]
	}
	return v
}

// Operations counts the multiplications and additions in a node's convolutions and matrix products.
// Other arithmetic is left out, since memory is what limits it.
func (n *Node) Operations() (count float64) {
	if op, ok := n.Op.(multiplier); ok {
		return 2 * op.products(n.ArgShapes(), n.Shapes)
	}
	if n.Fusion != nil {
		for _, member := range n.Fusion.Body.Nodes() {
			count += member.Operations()
		}
	}
	return count
}

// multiplier is an operation whose time goes into sums of products.
type multiplier interface {
	products(args, results []executor.Shape) float64
}

func expect(want executor.Shape, args []executor.Shape, names ...string) error {
	for i, arg := range args {
		if !arg.Equal(want) {
			return errs.Invalid("%s is %v, but must be %v", names[i], arg, want)
		}
	}
	return nil
}
