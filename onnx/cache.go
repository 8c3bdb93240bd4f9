package onnx

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"math/bits"
	"slices"
	"strings"
	"sync"

	"github.com/streamexec/streamexec/executor"
	"github.com/streamexec/streamexec/internal/base/errs"
)

// leastRoom is how many positions a cache starts with, unless its range bounds it.
const leastRoom = 512

// Cache is the state of one generation: outputs of a model that are tied to inputs of its next run, such as a decoder's
// keys and values. They stay on the device. Where the model appends to one, it grows in place, and where
// the model allows it, one program serves all its lengths.
//
// A session may have any number. The runs of one must be ordered, as they are on one stream.
type Cache struct {
	session *Session
	mu      sync.Mutex
	ties    []*tie // nil once closed
	untied  []Port
	// step is the latest, or nil.
	step *step
	// spoiled is why a run failed after the cache had taken its results.
	spoiled error
}

// tie connects an output to an input.
type tie struct {
	present string
	past    Port
	// axis is that along which it grows, or -1 if it is replaced whole.
	axis int
	// held is nil before the first run.
	held *datum
}

// NewCache returns an empty cache. ties gives, for each output that it holds, the input that the output becomes. If it
// is nil, each output whose name begins with "present" is tied to the input whose name begins with "past" and ends alike,
// as present.0.key is to past_key_values.0.key.
func (s *Session) NewCache(ties map[string]string) (c *Cache, err error) {
	err = s.call(context.Background(), func() error {
		if ties == nil {
			ties = s.model.usualTies()
		}
		all, err := s.model.tiesOf(ties)
		if err != nil {
			return err
		}
		untied := slices.DeleteFunc(slices.Clone(s.model.inputs), func(in Port) bool {
			return slices.ContainsFunc(all, func(t *tie) bool { return t.past.Name == in.Name })
		})
		c = &Cache{session: s, ties: all, untied: untied}
		return nil
	})
	return c, err
}

func (m *Model) usualTies() map[string]string {
	ending := func(name, prefix string) (string, bool) {
		rest, ok := strings.CutPrefix(name, prefix)
		return strings.TrimPrefix(rest, "_key_values"), ok
	}
	ties := map[string]string{}
	for _, out := range m.outputs {
		for _, in := range m.inputs {
			present, isPresent := ending(out.Name, "present")
			if past, isPast := ending(in.Name, "past"); isPresent && isPast && present == past {
				ties[out.Name] = in.Name
			}
		}
	}
	return ties
}

func (m *Model) tiesOf(names map[string]string) (ties []*tie, err error) {
	if len(names) == 0 {
		return nil, errs.Invalid("no output is tied to an input: name some, since the model takes %s", m.describeInputs())
	}
	for _, present := range slices.Sorted(maps.Keys(names)) {
		past := slices.IndexFunc(m.inputs, func(in Port) bool { return in.Name == names[present] })
		switch {
		case !slices.ContainsFunc(m.outputs, func(out Port) bool { return out.Name == present }):
			return nil, errs.Invalid("there is no output %q to tie", present)
		case past < 0:
			return nil, errs.Invalid("there is no input %q to tie: the model takes %s", names[present], m.describeInputs())
		case slices.ContainsFunc(ties, func(t *tie) bool { return t.past.Name == names[present] }):
			return nil, errs.Invalid("input %q is tied to two outputs", names[present])
		}
		t := &tie{present: present, past: m.inputs[past], axis: -1}
		for i, d := range t.past.Dims {
			if d.Size < 0 && (i > 0 && d.Independent() || !m.sizesOthers(d, names)) {
				t.axis = i
			}
		}
		ties = append(ties, t)
	}
	return ties, nil
}

// sizesOthers reports whether an input that is not tied has a dimension, which is then the batch and not a length.
func (m *Model) sizesOthers(d Dim, ties map[string]string) bool {
	tied := slices.Collect(maps.Values(ties))
	return slices.ContainsFunc(m.inputs, func(in Port) bool { return !slices.Contains(tied, in.Name) && slices.Contains(in.Dims, d) })
}

// Run is [Session.Run] without the tied inputs and outputs. At first each tied input has a length of 0, or if it has no
// length, is zeros. One that is given takes the place of what the cache holds.
//
// A run that is refused leaves the cache as it was. If one fails while it waits for the device, as when ctx ends, all later ones fail.
func (c *Cache) Run(ctx context.Context, inputs map[string]Tensor) (outputs map[string]Tensor, err error) {
	err = c.call(ctx, func() error {
		taken := false
		outputs, err = c.session.onHost(ctx, inputs, func(ctx context.Context, stream *executor.Stream, given data) (data, error) {
			results, err := c.enqueue(ctx, stream, given)
			taken = err == nil
			return results, err
		})
		if taken {
			c.spoiled = err
		}
		return err
	})
	return outputs, err
}

// Enqueue is [Cache.Run] as [Session.Enqueue] is [Session.Run].
func (c *Cache) Enqueue(ctx context.Context, stream *executor.Stream, inputs map[string]*executor.Tensor) (outputs map[string]*executor.Tensor, err error) {
	err = c.call(ctx, func() error {
		outputs, err = c.session.onDevice(ctx, stream, inputs, c.enqueue)
		return err
	})
	return outputs, err
}

var (
	errNoCache     = errs.Invalid("onnx: the cache was not made by NewCache")
	errCacheClosed = errs.Of(executor.ErrClosed, "the cache is closed")
)

func (c *Cache) call(ctx context.Context, fn func() error) error {
	if c == nil || c.session == nil {
		return errNoCache
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.session.call(ctx, func() error {
		if c.ties == nil {
			return errCacheClosed
		}
		if c.spoiled != nil {
			return errs.Invalid("the cache holds a run that failed (%v): make a new cache", c.spoiled)
		}
		return fn()
	})
}

// enqueue leaves the cache as it was if it fails.
func (c *Cache) enqueue(ctx context.Context, stream *executor.Stream, inputs data) (results data, err error) {
	given, own := make(data, len(inputs)+len(c.ties)), holdings{}
	maps.Copy(given, inputs)
	defer func() { err = errors.Join(err, own.keepOnly(nil)) }()
	fresh := c.newPositions(inputs)
	for _, t := range c.ties {
		if given[t.past.Name], err = c.past(stream, own, t, inputs, fresh); err != nil {
			return nil, err
		}
	}
	if results, err = c.run(ctx, stream, given); err != nil {
		return nil, err
	}
	for _, t := range c.ties {
		present := results[t.present]
		if t.held != nil && t.held.tensor != present.tensor {
			own[t.held.tensor] = true
		}
		if t.held = present; present.room == nil && given[t.past.Name].shape.Len() > 0 {
			t.axis = -1 // The model does not append to it, so room would only cost a copy.
		}
		delete(own, present.tensor)
		delete(results, t.present)
	}
	return results, nil
}

// run takes the last step again if it can, and else one that serves all lengths, or a program for this one.
func (c *Cache) run(ctx context.Context, stream *executor.Stream, given data) (data, error) {
	length := c.step.lengthIn(given)
	if length == 0 || !c.step.checked {
		if _, err := c.session.check(given); err != nil {
			return nil, err
		}
	}
	if length == 0 {
		next, err := c.newStep(ctx, given)
		if err != nil {
			return nil, err
		}
		if next == nil {
			return c.session.stages.run(ctx, stream, given)
		}
		err, c.step = c.step.close(), next
		if length = next.lengthIn(given); err != nil {
			return nil, err
		}
	}
	return c.step.run(ctx, stream, given, length)
}

// past returns a tie's input for a run, with room for what the other inputs will add.
func (c *Cache) past(stream *executor.Stream, own holdings, t *tie, inputs data, fresh int) (_ *datum, err error) {
	d := cmp.Or(inputs[t.past.Name], t.held)
	if d == nil {
		if d, err = c.empty(stream, own, t, inputs); err != nil {
			return nil, err
		}
	}
	if t.axis < 0 || d.shape.Rank() != len(t.past.Dims) {
		return d, nil
	}
	needed := d.shape.Dims[t.axis] + fresh
	if d.room != nil && needed <= d.room.shape.Dims[t.axis] {
		return d, nil
	}
	shape := d.shape.DType.Shape(d.shape.Dims...)
	if shape.Dims[t.axis] = c.session.ranges[t.past.Dims[t.axis].Name].High + 1; shape.Dims[t.axis] < max(needed, 2) {
		shape.Dims[t.axis] = max(leastRoom, 1<<bits.Len(uint(needed)))
	}
	tensor, err := zeros(stream, own, shape)
	if err != nil {
		return nil, err
	}
	return &datum{shape: d.shape, tensor: tensor, room: &room{t.present, t.axis, shape}}, copyLines(stream, tensor, d, t.axis)
}

// newPositions guesses how much a run appends. A wrong guess costs only speed. A mask tells nothing, since it spans the past too.
func (c *Cache) newPositions(inputs data) int {
	for _, in := range c.untied {
		if d := inputs[in.Name]; d != nil && d.shape.Rank() > 1 && !strings.Contains(in.Name, "mask") {
			return d.shape.Dims[1]
		}
	}
	return 1
}

// empty returns a tie's input for the first run, whose batch is that of the other inputs.
func (c *Cache) empty(stream *executor.Stream, own holdings, t *tie, inputs data) (*datum, error) {
	shape := t.past.DType.Shape()
	for axis, dim := range t.past.Dims {
		size := dim.Size
		if axis == t.axis {
			size = 0
		}
		for _, in := range c.session.model.inputs {
			if i, d := slices.Index(in.Dims, dim), inputs[in.Name]; size < 0 && i >= 0 && d != nil && i < d.shape.Rank() {
				size = d.shape.Dims[i]
			}
		}
		shape.Dims = append(shape.Dims, size)
	}
	if t.past.Dims == nil || slices.Contains(shape.Dims, -1) {
		return nil, errs.Invalid("the other inputs do not tell the shape of %v: give it to the first run", t.past)
	}
	tensor, err := zeros(stream, own, shape)
	return &datum{shape: shape, tensor: tensor}, err
}

func zeros(stream *executor.Stream, own holdings, shape executor.Shape) (*executor.Tensor, error) {
	tensor, err := executor.NewTensor(stream, shape)
	if err != nil {
		return nil, err
	}
	own[tensor] = true
	return tensor, stream.Memset(tensor.Buffer(), 0)
}

// copyLines copies a datum to the start of a tensor that is longer along an axis.
func copyLines(stream *executor.Stream, to *executor.Tensor, from *datum, axis int) error {
	lines := product(from.shape.Dims[:axis])
	for i := 0; i < lines && from.shape.Len() > 0; i++ {
		line := func(t *executor.Tensor) (*executor.Buffer, error) {
			return t.Buffer().View(i*t.Shape().Size()/lines, from.shape.Size()/lines)
		}
		dst, errTo := line(to)
		src, errFrom := line(from.tensor)
		if err := cmp.Or(errTo, errFrom); err != nil {
			return err
		}
		if err := stream.Copy(dst, src); err != nil {
			return err
		}
	}
	return nil
}

// Close frees the cache, once the work that uses it has finished.
func (c *Cache) Close() (err error) {
	if c == nil || c.session == nil {
		return errNoCache
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.ties == nil {
		err = errCacheClosed
	}
	for _, t := range c.ties {
		if t.held != nil {
			err = errors.Join(err, t.held.tensor.Free())
		}
	}
	err = errors.Join(err, c.step.close())
	c.ties, c.step = nil, nil
	return fail(c.session.model.file, err)
}
