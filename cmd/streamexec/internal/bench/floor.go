package bench

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/streamexec/streamexec/executor"
	"github.com/streamexec/streamexec/internal/compiler/ir"
	"github.com/streamexec/streamexec/internal/tune/sample"
)

// Ceilings are the best rates measured on a device.
type Ceilings struct {
	// Copy counts the bytes read and the bytes written.
	Copy float64 `json:"copy_gb_per_s"`
	// GEMM has an entry for each type that a workload multiplied in.
	GEMM map[executor.DType]float64 `json:"gemm_gflop_per_s"`
}

// demands returns the bytes that must pass through memory, and the arithmetic in products. An empty result needs neither.
func (w Workload) demands() (bytes int, operations float64) {
	if w.call != nil {
		if w.call.output.Len() == 0 {
			return 0, 0
		}
		for _, in := range w.call.inputs {
			bytes += in.Size()
		}
		return bytes + w.call.output.Size(), w.call.operations
	}
	g := (*ir.Graph)(w.Graph)
	live := needed(g)
	for i, n := range g.Nodes() {
		if !live[i] {
			continue
		}
		switch n.Op.(type) {
		case ir.Input:
			bytes += n.Shapes[0].Size()
		case ir.Gather:
			if !n.Args[0].Varies() {
				bytes += min(n.Shapes[0].Size(), n.Args[0].Shape().Size())
			}
		case ir.Slice:
			// A large weight is stored whole, though it repeats a constant.
			if whole := n.Args[0].Node; !n.Varies && ir.Is[ir.Tile](whole) {
				bytes += n.Shapes[0].Size() - whole.Args[0].Shape().Size()
			}
		case ir.Constant, ir.Fill:
			stored := n.Shapes[0]
			if stored.DType == executor.F32 && w.precision != 0 {
				stored.DType = w.precision
			}
			bytes += stored.Size()
		case ir.QuantizedMatMul:
			for _, arg := range n.Args {
				if !arg.Varies() {
					bytes += arg.Shape().Size()
				}
			}
		}
		operations += n.Operations()
	}
	for _, out := range g.Outputs() {
		// A scatter into a variable writes only a part of it.
		if n := out.Value.Node; !ir.Is[ir.Scatter](n) || !isVariable(n.Args[0].Node) {
			bytes += out.Value.Shape().Size()
		}
	}
	return bytes + w.rereads, operations
}

func isVariable(n *ir.Node) bool {
	input, _ := n.Op.(ir.Input)
	return input.Variable
}

// needed marks the nodes whose elements an output depends on.
func needed(g *ir.Graph) []bool {
	marks := make([]bool, len(g.Nodes()))
	mark := func(v ir.Value) { marks[v.Node.ID] = marks[v.Node.ID] || v.Shape().Len() > 0 }
	for _, out := range g.Outputs() {
		mark(out.Value)
	}
	for _, n := range slices.Backward(g.Nodes()) {
		if marks[n.ID] {
			for i, arg := range n.Args {
				// A run reads a product's codes, and not the weights that they were made from, and only some rows of a table.
				if arg.Varies() || !ir.Is[ir.QuantizedMatMul](n) && (i > 0 || !ir.Is[ir.Gather](n)) {
					mark(arg)
				}
			}
		}
	}
	return marks
}

// floor returns the least microseconds that a workload could take, measuring the ceilings when they are first needed.
func (r *Runner) floor(ctx context.Context, w Workload) (float64, error) {
	bytes, operations := w.demands()
	return r.floorOf(ctx, bytes, operations, w.productType())
}

// productType is that of the workload, unless it multiplies codes by codes.
func (w Workload) productType() executor.DType {
	if w.Graph == nil {
		return w.DType
	}
	for _, n := range (*ir.Graph)(w.Graph).LiveNodes() {
		if n.Operations() == 0 || len(n.Args) < 2 {
			continue
		}
		x := n.Args[0]
		if ir.Is[ir.Dequantize](x.Node) && ir.Is[ir.Dequantize](n.Args[1].Node) {
			x = x.Node.Args[0]
		}
		if t := x.Shape().DType; t.Size() == 1 {
			return t
		}
	}
	return w.DType
}

func (r *Runner) floorOf(ctx context.Context, bytes int, operations float64, t executor.DType) (_ float64, err error) {
	if r.ceilings.Copy == 0 {
		if r.ceilings.Copy, err = r.copyRate(ctx); err != nil {
			return 0, err
		}
	}
	nanoseconds := float64(bytes) / r.ceilings.Copy
	if operations > 0 {
		if r.ceilings.GEMM[t] == 0 {
			if r.ceilings.GEMM[t], err = r.gemmRate(ctx, t); err != nil {
				return 0, err
			}
		}
		nanoseconds = max(nanoseconds, operations/r.ceilings.GEMM[t])
	}
	return nanoseconds / 1e3, nil
}

func (r *Runner) copyRate(ctx context.Context) (_ float64, err error) {
	desc := r.dev.Description()
	size := r.flush.Size()
	if desc.Accelerator {
		size = min(1<<30, desc.Memory/16)
	}
	var held closers
	defer held.close(&err)
	pair, err := r.random(&held, executor.F32.Shape(size/4), 2)
	if err != nil {
		return 0, err
	}
	elapsed, err := r.best(ctx, func() error { return r.stream.Copy(pair[0].Buffer(), pair[1].Buffer()) })
	return 2 * float64(size) / float64(elapsed), err
}

// gemmRate times square products, doubling the side until one is long enough to have filled the device.
func (r *Runner) gemmRate(ctx context.Context, t executor.DType) (rate float64, err error) {
	const longEnough, largest = 10 * time.Millisecond, 8192
	side := 256
	if r.dev.Description().Accelerator {
		side = largest / 2
	}
	for elapsed := time.Duration(0); elapsed < longEnough && side <= largest; side *= 2 {
		if elapsed, err = r.timeGEMM(ctx, t, side); err != nil {
			return 0, err
		}
		rate = max(rate, 2*float64(side*side*side)/float64(elapsed))
	}
	return rate, nil
}

func (r *Runner) timeGEMM(ctx context.Context, t executor.DType, side int) (_ time.Duration, err error) {
	var held closers
	defer held.close(&err)
	w := product(t, side, side, side, false, false)
	if t.Size() == 1 {
		w = narrowProduct(t, side)
	}
	gemm, err := w.compile(ctx, &held, r.stream, r.tuning, 0)
	if err != nil {
		return 0, err
	}
	o, err := r.newOperands(ctx, &held, w, gemm)
	if err != nil {
		return 0, err
	}
	return r.best(ctx, func() error { return gemm.Run(ctx, r.stream, o.inputs, o.outputs) })
}

func (r *Runner) random(held *closers, shape executor.Shape, count int) ([]*executor.Tensor, error) {
	tensors := make([]*executor.Tensor, count)
	for i := range tensors {
		var err error
		if tensors[i], err = r.newTensor(held, shape, sample.Normal(uint64(i), 0, 1)); err != nil {
			return nil, err
		}
	}
	return tensors, nil
}

// best returns the shortest of a few runs. Each follows an untimed one, which hides the cost of enqueuing it.
func (r *Runner) best(ctx context.Context, enqueue func() error) (time.Duration, error) {
	best := time.Duration(0)
	for range 3 {
		elapsed, err := r.time(ctx, enqueue, enqueue)
		if err != nil {
			return 0, err
		}
		if best == 0 || elapsed < best {
			best = elapsed
		}
	}
	if best <= 0 {
		return 0, errors.New("the device's timer measured no time")
	}
	return best, nil
}
