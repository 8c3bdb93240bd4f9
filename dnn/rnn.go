package dnn

import (
	"context"
	"fmt"

	"github.com/streamexec/streamexec/dnn/internal/rnn"
	"github.com/streamexec/streamexec/executor"
	"github.com/streamexec/streamexec/executor/driver"
	"github.com/streamexec/streamexec/internal/base/errs"
	"github.com/streamexec/streamexec/internal/tune/plan"
	"github.com/streamexec/streamexec/tuning"
)

const rnnName = "dnn: rnn"

// Cell is the step of a recurrent layer. Each gate adds W x + bias and R h + bias, with its own rows of each.
type Cell uint8

// The cells.
const (
	// LSTM has the gates i, f, g and o: c' = σ(f) c + σ(i) tanh(g), and h' = σ(o) tanh(c').
	LSTM Cell = iota
	// GRU has the gates r, z and n: h' = σ(z) h + (1 - σ(z)) tanh(n). In n, σ(r) multiplies R h + bias, as in PyTorch,
	// and in ONNX under linear_before_reset.
	GRU
	// GRUResetFirst is a GRU in which σ(r) multiplies h before R does, as by default in ONNX.
	GRUResetFirst
)

func (c Cell) String() string {
	if c > GRUResetFirst {
		return fmt.Sprintf("Cell(%d)", uint8(c))
	}
	return [...]string{"LSTM", "GRU", "GRUResetFirst"}[c]
}

// RNNConfig describes one recurrent layer over a sequence. It serves the forward and the backward pass.
// With half types, h and each matrix product are rounded to that type, while c stays in float32.
// The layer always needs workspace, and its results repeat bit for bit.
type RNNConfig struct {
	Cell Cell
	// X is [steps, batch, inputs], or with BatchFirst [batch, steps, inputs].
	X          executor.Shape
	BatchFirst bool
	// Hidden is the size of the state.
	Hidden int
	// Reverse runs from the last step to the first. Bidirectional runs forward and in reverse, each with its own weights.
	Reverse, Bidirectional bool
	// ONNXOrder stacks the gates as i, o, f, g and z, r, n. The default is PyTorch's order: i, f, g, o and r, z, n.
	ONNXOrder bool
	// Bias and Peepholes say whether that operand is given. Peepholes, in an LSTM, add a multiple of c to i and f, and of
	// c' to o.
	Bias, Peepholes bool
	// Initial gives the first states, H0 and C0, which are otherwise 0. Final writes the last, H and C.
	Initial, Final bool
	// Lengths gives the number of steps in each sequence. Past it, X is ignored, Y is 0 and the states do not change.
	Lengths bool
	// Training makes the forward pass write Reserve, which the backward pass needs.
	Training bool
	// AllowTF32 lets F32 products be rounded to 10 bits of mantissa, which tensor cores run several times faster.
	AllowTF32 bool
	Tuning    tuning.Options
}

// RNNShapes are the shapes of a layer's operands and their gradients, whether or not the config has them.
type RNNShapes struct {
	// W is [directions, gates*hidden, inputs], and R is [directions, gates*hidden, hidden].
	W, R executor.Shape
	// Bias is [directions, 2*gates*hidden]: that of W, then that of R.
	// Peepholes is [directions, 3*hidden], in the order of the gates.
	Bias, Peepholes executor.Shape
	// State, the shape of H0, C0, H and C, is [directions, batch, hidden].
	State executor.Shape
	// Lengths is I32 [batch].
	Lengths executor.Shape
	// Y is X's shape with directions*hidden as its last axis.
	Y executor.Shape
	// Reserve is bytes with no documented layout.
	Reserve executor.Shape
}

// RNNArgs holds the operands of the forward pass. Only an LSTM has C0 and C.
type RNNArgs struct {
	X, W, R, Bias, Peepholes, H0, C0, Lengths *executor.Tensor
	Y, H, C, Reserve                          *executor.Tensor
}

// RNNGradArgs holds the operands of the backward pass: a gradient for each operand of the forward pass that has one.
type RNNGradArgs struct {
	// Forward is what the forward pass took and wrote, under Training. Only W, R, Bias, Peepholes and Reserve are used.
	Forward    RNNArgs
	DY, DH, DC *executor.Tensor
	// These are written.
	DX, DW, DR, DBias, DPeepholes, DH0, DC0 *executor.Tensor
}

type (
	// RNN is a planned recurrent layer.
	RNN struct{ planned }
	// RNNGrad is its planned backward pass.
	RNNGrad struct{ planned }
)

// Shapes checks the config and returns the shapes of the other operands.
func (c RNNConfig) Shapes() (RNNShapes, error) {
	_, shapes, err := c.problem(false)
	return shapes, errs.In(rnnName, err)
}

func (c RNNConfig) check() error {
	switch err := checkFloat("input", c.X); {
	case err != nil:
		return err
	case c.Cell > GRUResetFirst:
		return errs.Invalid("%v is not a cell", c.Cell)
	case c.X.Rank() != 3:
		return errs.Invalid("input %v needs three axes: steps, batch and inputs", c.X.Dims)
	case c.Reverse && c.Bidirectional:
		return errs.Invalid("Reverse and Bidirectional are both set")
	case c.Peepholes && c.Cell != LSTM:
		return errs.Invalid("a %v has no peepholes", c.Cell)
	}
	return nil
}

func (c RNNConfig) problem(backward bool) (p rnn.Problem, s RNNShapes, err error) {
	if err := c.check(); err != nil {
		return p, s, err
	}
	t, x := c.X.DType, c.X.Dims
	p = rnn.Problem{
		Backward: backward, DType: t, Steps: x[0], Batch: x[1], Inputs: x[2], Hidden: c.Hidden,
		GRU: c.Cell != LSTM, ResetFirst: c.Cell == GRUResetFirst, ONNXOrder: c.ONNXOrder,
		Reverse: c.Reverse, Bidirectional: c.Bidirectional, BatchFirst: c.BatchFirst,
		Bias: c.Bias, Peepholes: c.Peepholes, Initial: c.Initial, Final: c.Final, Lengths: c.Lengths,
		Training: c.Training || backward, AllowTF32: c.AllowTF32 && t == executor.F32,
	}
	if c.BatchFirst {
		p.Steps, p.Batch = p.Batch, p.Steps
	}
	if min(p.Steps, p.Inputs, p.Hidden) < 1 {
		return p, s, errs.Invalid("there are %d steps, %d inputs and %d hidden units, but each must be positive", p.Steps, p.Inputs, p.Hidden)
	}
	// These bound every array of the layer, so that no size below overflows.
	const arrays = 128
	widest := max(p.Inputs, p.Hidden)
	if t.Shape(arrays, p.Steps, p.Batch, widest).Validate() != nil || t.Shape(arrays, p.Hidden, widest).Validate() != nil {
		return p, s, errs.Invalid("input %v with %d hidden units is too large", x, p.Hidden)
	}
	d, width := p.Directions(), p.Gates()*p.Hidden
	saving := p
	saving.Training = true
	return p, RNNShapes{
		W: t.Shape(d, width, p.Inputs), R: t.Shape(d, width, p.Hidden), Bias: t.Shape(d, 2*width), Peepholes: t.Shape(d, 3*p.Hidden),
		State: t.Shape(d, p.Batch, p.Hidden), Lengths: executor.I32.Shape(p.Batch), Y: t.Shape(x[0], x[1], d*p.Hidden),
		Reserve: executor.U8.Shape(saving.ReserveSize()),
	}, nil
}

func (c RNNConfig) operands(p rnn.Problem, s RNNShapes) []plan.Operand {
	in, out, lstm, forward := plan.In, plan.Out, c.Cell == LSTM, !p.Backward
	operands := []plan.Operand{
		in("X", c.X).If(forward), in("W", s.W), in("R", s.R), in("Bias", s.Bias).If(c.Bias), in("Peepholes", s.Peepholes).If(c.Peepholes),
		in("H0", s.State).If(forward && c.Initial), in("C0", s.State).If(forward && c.Initial && lstm),
		in("Lengths", s.Lengths).If(forward && c.Lengths),
		out("Y", s.Y).If(forward), out("H", s.State).If(forward && c.Final), out("C", s.State).If(forward && c.Final && lstm),
		plan.Operand{Name: "Reserve", Shape: s.Reserve, Output: forward}.If(p.Training),
	}
	if forward {
		return operands
	}
	return append(operands,
		in("DY", s.Y), in("DH", s.State).If(c.Final), in("DC", s.State).If(c.Final && lstm),
		out("DX", c.X), out("DW", s.W), out("DR", s.R), out("DBias", s.Bias).If(c.Bias), out("DPeepholes", s.Peepholes).If(c.Peepholes),
		out("DH0", s.State).If(c.Initial), out("DC0", s.State).If(c.Initial && lstm))
}

func (c RNNConfig) plan(ctx context.Context, dev *executor.Device, backward bool) (*plan.Plan, error) {
	p, shapes, err := c.problem(backward)
	if err != nil {
		return nil, errs.In(rnnName, err)
	}
	return plan.New(ctx, dev, plan.ClearedIfEmpty(c.X, plan.Problem{
		Name: rnnName, Key: p, Operands: c.operands(p, shapes),
		Candidates: func() []driver.Candidate { return rnn.Candidates(dev, p) },
	}), c.Tuning)
}

// NewRNN plans the forward pass.
func NewRNN(ctx context.Context, dev *executor.Device, c RNNConfig) (*RNN, error) {
	return as[RNN](c.plan(ctx, dev, false))
}

// NewRNNGrad plans the backward pass.
func NewRNNGrad(ctx context.Context, dev *executor.Device, c RNNConfig) (*RNNGrad, error) {
	return as[RNNGrad](c.plan(ctx, dev, true))
}

// Forward enqueues the layer.
func (p *RNN) Forward(s *executor.Stream, a RNNArgs) error {
	return plan.OrZero(p).run(s, a.X, a.W, a.R, a.Bias, a.Peepholes, a.H0, a.C0, a.Lengths, a.Y, a.H, a.C, a.Reserve)
}

// Close releases the plan, once the work that uses it has finished.
func (p *RNN) Close() error { return plan.OrZero(p).plan.Close() }

// Backward enqueues the backward pass. It does not change Reserve.
func (p *RNNGrad) Backward(s *executor.Stream, a RNNGradArgs) error {
	f := a.Forward
	return plan.OrZero(p).run(s, nil, f.W, f.R, f.Bias, f.Peepholes, nil, nil, nil, nil, nil, nil, f.Reserve,
		a.DY, a.DH, a.DC, a.DX, a.DW, a.DR, a.DBias, a.DPeepholes, a.DH0, a.DC0)
}

// Close releases the plan, once the work that uses it has finished.
func (p *RNNGrad) Close() error { return plan.OrZero(p).plan.Close() }
