package ir

import (
	"math"
	"strings"

	"github.com/streamexec/streamexec/dnn"
	"github.com/streamexec/streamexec/executor"
	"github.com/streamexec/streamexec/internal/base/errs"
	"github.com/streamexec/streamexec/internal/kernel/expr"
)

// DepthToSpace deals each pixel's channels out to a square of Block by Block pixels.
type DepthToSpace struct {
	Block  int
	Layout dnn.Layout
	// Adjacent takes each square from adjacent channels, as ONNX's CRD does, where DCR takes them far apart.
	Adjacent bool
	// Inverse gathers the squares into channels again.
	Inverse bool
	// Staggered takes row i and column j of each square from the pixel that is i down and j across, so that the last
	// Block-1 rows and columns start no square. Only a pass sets it, and never with Inverse.
	Staggered bool
}

func (op DepthToSpace) Kind() string {
	if op.Inverse {
		return "SpaceToDepth"
	}
	return "DepthToSpace"
}

func (DepthToSpace) traits() Traits { return moves }

func (op DepthToSpace) Infer(args []executor.Shape, _ Dims) ([]executor.Shape, error) {
	x := args[0]
	if x.Rank() != 4 || op.Layout != dnn.NCHW && op.Layout != dnn.NHWC {
		return nil, errs.Invalid("it takes 4 axes in NHWC or NCHW, but has %v in %v", x, op.Layout)
	}
	if op.Block < 1 || op.Block > maxGrowth/op.Block {
		return nil, errs.Invalid("a block cannot have a side of %d", op.Block)
	}
	y := x.DType.Shape(x.Dims...)
	for axis := 1; axis < 4; axis++ {
		factor, shrinks := op.Block, op.Inverse
		if axis == ChannelAxis(op.Layout, 4) {
			factor, shrinks = op.Block*op.Block, !op.Inverse
		}
		switch {
		case !shrinks && op.Staggered:
			y.Dims[axis] = (x.Dims[axis] - factor + 1) * factor
		case !shrinks && x.Dims[axis] <= math.MaxInt/factor:
			y.Dims[axis] *= factor
		case shrinks && x.Dims[axis]%factor == 0:
			y.Dims[axis] /= factor
		default:
			return nil, errs.Invalid("axis %d of %v does not divide into blocks of %d by %[3]d", axis, x, op.Block)
		}
	}
	return one(y, nil)
}

// primitive is a transpose of six axes: those of the images, and a square's rows i and columns j.
func (op DepthToSpace) primitive(args, results []executor.Shape) expr.Primitive {
	from, to, deep := "nhwC", "nhiwjc", args[0]
	if op.Inverse {
		deep = results[0]
	}
	if op.Layout == dnn.NCHW {
		from, to = "nChw", "nchiwj"
	}
	sizes := map[rune]int{'i': op.Block, 'j': op.Block}
	for axis, name := range from {
		sizes[name] = deep.Dims[axis]
	}
	sizes['c'] = sizes['C'] / (op.Block * op.Block)
	channels := "ijc"
	if op.Adjacent {
		channels = "cij"
	}
	if from = strings.Replace(from, "C", channels, 1); op.Inverse {
		from, to = to, from
	}
	x, perm := deep.DType.Shape(), []int{}
	for axis, name := range from {
		x.Dims, perm = append(x.Dims, sizes[name]), append(perm, strings.IndexByte(from, to[axis]))
	}
	dims, view := Permuted(x.Dims, perm), Transpose{perm}.View(nil, x)
	for axis, name := range to {
		if op.Staggered && (name == 'h' || name == 'w') {
			dims[axis] -= op.Block - 1
			view.Strides[axis+1] += view.Strides[axis]
		}
	}
	e := expr.New(dims...)
	e.Store(e.Load(view))
	return e
}

func (op DepthToSpace) channelsLast(*Relayout) Op { return inNHWC(&op, &op.Layout) }

func (op DepthToSpace) backward(b *backprop) []Value {
	op.Inverse = !op.Inverse
	return []Value{b.add(op, b.dy)}
}
