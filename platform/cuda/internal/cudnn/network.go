package cudnn

import (
	"github.com/streamexec/streamexec/executor"
)

var dataTypes = map[executor.DType]dataType{executor.F32: dataFloat, executor.F16: dataHalf, executor.BF16: dataBFloat16}

// binding says where a call finds a tensor of the graph: offset bytes into an operand.
type binding struct {
	id              int64
	operand, offset int
}

// A binding may name these in place of an operand.
const (
	inWorkspace = -1 - iota
	inConstants
)

// fill is a run of equal words that each call writes to its workspace first.
type fill struct {
	offset, count int
	word          uint32
}

// frame is what a call gives an engine.
type frame struct {
	bindings []binding
	// constants are the tensors that are passed by value.
	constants []uint32
	// workspace is the size of the tensors that come before the engine's own workspace.
	workspace int
	fills     []fill
	// readsEarly says that an engine may read an operand without waiting for the kernel before it.
	readsEarly bool
}

func alignWorkspace(size int) int { return (size + 255) &^ 255 }

// network is an operation graph in the making.
type network struct {
	*arena
	ops []descriptor
	frame
	tensors int64
}

func (n *network) finish(h handle) descriptor {
	return n.make(kindGraph, refs(attrGraphOps, n.ops...), with(attrGraphHandle, typeHandle, h))
}

func (n *network) add(kind descriptorType, values ...value) {
	n.ops = append(n.ops, n.make(kind, values...))
}

func (n *network) strided(typ dataType, dims, strides []int64, more ...value) descriptor {
	const alignment = 16 // of every operand
	n.tensors++
	return n.make(kindTensor, append(more,
		with(attrTensorType, typeDataType, typ),
		ints(attrTensorDims, dims...),
		ints(attrTensorStrides, strides...),
		ints(attrTensorID, n.tensors),
		ints(attrTensorAlignment, alignment))...)
}

// bind places the tensor that was made last.
func (n *network) bind(operand, offset int) {
	n.bindings = append(n.bindings, binding{id: n.tensors, operand: operand, offset: offset})
}
