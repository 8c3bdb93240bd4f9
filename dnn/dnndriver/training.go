package dnndriver

import (
	"github.com/streamexec/streamexec/executor"
	"github.com/streamexec/streamexec/executor/driver"
)

// Dropout keeps element i of X, times Factor, if word i of a Philox generator is at least Threshold, and otherwise
// gives 0. It then advances the generator, whose State is as in package randdriver.
// Its operands are State, X, Y, which may be X, and, with Mask, bools that are true for the elements kept.
type Dropout struct {
	DType     executor.DType
	Count     int
	Threshold int64
	Factor    float32
	Mask      bool
}

// DropoutProvider offers the forward pass of dropout.
type DropoutProvider interface {
	Dropout(Dropout) []driver.Candidate
}

// Embedding looks up Count indices, which are I32 or I64, in a table of [Rows, Width]. An index outside the table
// gives zeros, and has no gradient. Neither the table nor the indices are empty.
// The forward pass takes Table, Indices and Y. The backward pass takes DY, Indices and DTable, and writes all of that.
type Embedding struct {
	Backward           bool
	DType, Indices     executor.DType
	Rows, Width, Count int
}

// EmbeddingProvider offers embedding.
type EmbeddingProvider interface {
	Embedding(Embedding) []driver.Candidate
}

// Optimizer is one step of SGD or AdamW, as package dnn defines them, over all the pieces of some parameters.
//
// Its operands are Pieces, an array of [Piece]; the F32 scalars LearningRate and, with ScaleGradients, GradientScale;
// for AdamW the I64 scalar Steps, which it increments; and a U32 for its own use, which is 0 between calls.
// The scalars are aligned only to their size, and the tensors that the pieces point into follow as further operands.
// Its candidates are never timed, since that would need pieces to point at.
type Optimizer struct {
	AdamW  bool
	Pieces int
	// Gradients is F16, BF16 or F32. Half is F16 or BF16, or 0 if no piece has a half copy.
	Gradients, Half executor.DType
	// Beta1 is also SGD's momentum.
	Beta1, Beta2, Epsilon    float64
	Nesterov, ScaleGradients bool
}

// HasMoment reports whether the pieces have a Moment.
func (o Optimizer) HasMoment() bool { return o.AdamW || o.Beta1 != 0 }

// Piece is a few thousand adjacent elements of a parameter, as the device reads it.
type Piece struct {
	// Each is aligned only to its element, and is 0 if it is absent. Value and the moments are F32.
	Value, Gradient, Moment, SecondMoment, Half driver.Ptr
	Length                                      uint32
	WeightDecay                                 float32
}

// SkippableOptimizer is an [Optimizer] with a sixth operand, the Bool scalar Skip. If that is true it changes nothing.
type SkippableOptimizer struct{ Optimizer }

// SkippableOptimizerProvider offers optimisers whose steps can be skipped.
type SkippableOptimizerProvider interface {
	SkippableOptimizer(SkippableOptimizer) []driver.Candidate
}

// OptimizerProvider offers the optimisers.
type OptimizerProvider interface {
	Optimizer(Optimizer) []driver.Candidate
}
