package onnx

import (
	"cmp"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"slices"
	"strconv"

	"github.com/streamexec/streamexec/executor"
	"github.com/streamexec/streamexec/internal/compiler/ir"
	"github.com/streamexec/streamexec/internal/format/mapped"
	"github.com/streamexec/streamexec/onnx/internal/onnxpb"
)

// remainder collects the nodes that a stage cannot build.
type remainder struct {
	// loops are for the host to run after the stage, and nodes are for the next one.
	loops, nodes []*onnxpb.Node
	// needs names the values to read after the stage, and missing holds those that it does not make.
	needs   []string
	missing map[string]bool
}

// follows puts a node off if it reads what is missing.
func (r *remainder) follows(n *onnxpb.Node) bool {
	if r == nil || !slices.ContainsFunc(reads(n), func(name string) bool { return r.missing[name] }) {
		return false
	}
	r.add(&r.nodes, n)
	return true
}

// putsOff reports whether an error only means that its node must wait.
func (r *remainder) putsOff(n *onnxpb.Node, err error) bool {
	waits, ok := errors.AsType[*undecidedError](err)
	switch {
	case r == nil || !ok:
		return false
	case len(waits.needs) == 0:
		r.add(&r.loops, n)
	default:
		r.add(&r.nodes, n)
		r.needs = append(r.needs, waits.needs...)
	}
	return true
}

func (r *remainder) add(list *[]*onnxpb.Node, n *onnxpb.Node) {
	*list = append(*list, n)
	for _, name := range n.Outputs {
		r.missing[name] = name != ""
	}
}

// datum is a value between stages. It does not change.
type datum struct {
	shape  executor.Shape
	narrow onnxpb.DataType
	kind   kind
	items  []*datum
	// A tensor's elements are on the device, on the host, or both.
	tensor *executor.Tensor
	data   []byte
	// digest is set for a constant, whose elements are built into the programs that read it.
	digest string
	// room is set if the tensor is longer than the value along an axis.
	room *room
	// growth is set for an operand of steady work that grows with the cache.
	growth *growth
	// slot, in a stage's results, counts through its program's inputs and then its outputs.
	slot int
}

// data holds them by their names in the model.
type data = map[string]*datum

func constantDatum(shape executor.Shape, elements []byte) *datum {
	// What is too large to have been folded lies in the model, and stays where it is.
	digest := fmt.Sprintf("%p", elements)
	if shape.Len() <= maxFoldedElements {
		sum := sha256.Sum256(elements)
		digest = string(sum[:])
	}
	return &datum{shape: shape, data: elements, digest: digest}
}

// as is [value.as].
func (d *datum) as(narrow onnxpb.DataType) *datum {
	marked := *d
	marked.narrow = narrow
	return &marked
}

func (d *datum) constant() bool { return d.digest != "" }

// describeAll returns all that a stage may depend on.
func describeAll(operands []*datum) string {
	key := make([]byte, 0, 64*len(operands))
	for _, d := range operands {
		key = d.describe(key)
	}
	return string(key)
}

func (d *datum) describe(key []byte) []byte {
	if d == nil {
		return append(key, '-')
	}
	key = appendNumbers(append(key, '('), int(d.kind), int(d.narrow), int(d.shape.DType), len(d.digest))
	key = appendNumbers(append(key, d.digest...), d.shape.Dims...)
	if d.room != nil {
		key = appendNumbers(append(key, " in"...), d.room.axis, d.room.shape.Dims[d.room.axis], len(d.room.present))
		key = append(key, d.room.present...)
	}
	if d.growth != nil {
		key = appendNumbers(append(key, " grows"...), d.growth.axis, d.growth.more)
	}
	for _, item := range d.items {
		key = item.describe(key)
	}
	return append(key, ')')
}

func appendNumbers(text []byte, numbers ...int) []byte {
	for _, n := range numbers {
		text = strconv.AppendInt(append(text, ' '), int64(n), 10)
	}
	return append(text, ':')
}

// appendTensors adds those of its tensors that are not constants.
func (d *datum) appendTensors(to []*datum) []*datum {
	if d == nil || d.constant() {
		return to
	}
	if d.kind == aTensor {
		return append(to, d)
	}
	for _, item := range d.items {
		to = item.appendTensors(to)
	}
	return to
}

// filled returns one of a stage's results, with the tensors of a run in its slots.
func (d *datum) filled(slots []*datum) *datum {
	if d.constant() {
		return d
	}
	if d.room != nil {
		return &datum{shape: d.shape, room: d.room, tensor: slots[d.slot].tensor}
	}
	if d.kind == aTensor {
		return slots[d.slot].as(d.narrow)
	}
	whole := &datum{kind: d.kind}
	for _, item := range d.items {
		whole.items = append(whole.items, item.filled(slots))
	}
	return whole
}

// stage is as much of some work as one program can do, given the shapes of its operands and the constants among them.
type stage struct {
	remainder
	// results has whatever the remainder reads, and the outputs that are ready.
	results data
	// computes says that there is a program.
	computes bool
	// next is nil for the last stage.
	next *work
}

// stager builds one stage.
type stager struct {
	*builder
	slots map[ir.Value]int
}

// newStager takes a datum for each of the work's operands, or nil for an initializer.
func (m *Model) newStager(ctx context.Context, w *work, operands []*datum) stager {
	b := stager{m.newBuilder(ctx), map[ir.Value]int{}}
	for i, name := range w.operands {
		if operands[i] != nil {
			b.values[name] = b.enter(name, operands[i])
		}
	}
	return b
}

func (b stager) build(w *work, operands []*datum) (*stage, *ir.Graph, error) {
	st := &stage{remainder: remainder{missing: map[string]bool{}}, results: data{}}
	b.rest = &st.remainder
	given := data{}
	for i, name := range w.operands {
		given[name] = operands[i]
	}
	err := mapped.Guard(func() error {
		if err := b.addNodes(w.nodes); err != nil {
			return err
		}
		slices.Sort(st.needs)
		st.needs = slices.Compact(st.needs)
		// If it need only be told of an operand, it starts again, so that no program is cut in two.
		if ready := slices.DeleteFunc(slices.Clone(st.needs), func(name string) bool { return given[name] == nil }); len(ready) > 0 {
			st.remainder = remainder{nodes: w.nodes, needs: ready}
		}
		for _, name := range undefinedIn(slices.Concat(st.loops, st.nodes), w.outputs) {
			if b.initializers[name] != nil && given[name] == nil && !slices.Contains(w.outputs, name) {
				continue
			}
			v, err := b.lookup(name)
			if err != nil {
				return err
			}
			if v.lodging != nil && v.lodging.present == name && len(st.loops)+len(st.nodes) == 0 {
				st.results[name] = b.stay(v)
			} else {
				st.results[name] = b.leave(v)
			}
		}
		return b.graph.Err()
	})
	st.computes, st.missing = len(b.graph.Outputs()) > 0, nil
	return st, b.graph, err
}

// undefinedIn lists what some nodes, and a list of outputs, need from elsewhere.
func undefinedIn(nodes []*onnxpb.Node, outputs []string) []string {
	return undefined(&onnxpb.Graph{Nodes: append(slices.Clip(nodes), &onnxpb.Node{Inputs: outputs})})
}

// enter declares inputs in the order of [datum.appendTensors].
func (b stager) enter(name string, d *datum) *value {
	if d.room != nil {
		whole := b.enter(name, &datum{shape: d.room.shape})
		return b.lodge(name, lodging{room: d.room, whole: whole, slot: b.slots[whole.placed]}, d.shape.Dims[d.room.axis])
	}
	v := &value{name: name, shape: d.shape, narrow: cmp.Or(d.narrow, b.narrow[name]), kind: d.kind}
	if d.constant() {
		v.constant, v.data = true, d.data
	} else if d.kind == aTensor {
		v.placed = b.graph.Add(ir.Node{Name: name, Op: ir.Input{Name: strconv.Itoa(len(b.slots)), Shape: d.shape}}).Result(0)
		b.slots[v.placed] = len(b.slots)
	}
	for _, item := range d.items {
		v.items = append(v.items, b.enter(name, item))
	}
	return v
}

// leave makes an output of each tensor that the program computes.
func (b stager) leave(v *value) *datum {
	if v.constant {
		return constantDatum(v.shape, v.data).as(v.narrow)
	}
	slot, known := b.slots[v.placed]
	if v.kind == aTensor && !known {
		slot = len(b.slots)
		b.slots[v.placed] = slot
		b.graph.AddOutput(strconv.Itoa(slot), v.placed)
	}
	d := &datum{kind: v.kind, narrow: v.narrow, slot: slot}
	for _, item := range v.items {
		d.items = append(d.items, b.leave(item))
	}
	return d
}
