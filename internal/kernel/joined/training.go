package joined

import (
	"github.com/streamexec/streamexec/dnn/dnndriver"
	"github.com/streamexec/streamexec/executor"
)

// Branches describes the neighbours of a layer normalisation in a residual network: the branch that adds to its input,
// and the one that reads its result. Either may be in a narrower type than the input is.
type Branches struct {
	// Added is the type of Residual, and Result that of Y and DY.
	Added, Result executor.DType
	// The rest are for the backward pass. Carried adds an operand of that name to DX. Copied writes DX again as DAdded,
	// and Summed writes its sums down the rows as DBias. Both of those have the type Added.
	Carried, Copied, Summed bool
}

// MostSummed is the longest row for which [Branches] may be Summed.
const MostSummed = 4096

// ResidualNorm is either pass of a layer normalisation with its branches. The backward pass has the operands Carried,
// DAdded and DBias after its usual ones.
type ResidualNorm struct {
	dnndriver.LayerNorm
	Branches
}

// LossAndGradient is both passes of a cross-entropy whose classes are adjacent. It has the operands of the forward
// pass, and then DLoss and DLogits, which may be Logits.
type LossAndGradient struct{ dnndriver.CrossEntropy }
