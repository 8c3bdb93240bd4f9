package onnx_test

import (
	"fmt"
	"slices"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/streamexec/streamexec/executor"
	"github.com/streamexec/streamexec/onnx"
	c "github.com/streamexec/streamexec/onnx/internal/compose"
	"github.com/streamexec/streamexec/program"
)

type feeds = map[string]onnx.Tensor

func newSession(t *testing.T, m *onnx.Model, dev *executor.Device, opts program.Options) *onnx.Session {
	s, err := m.NewSession(t.Context(), dev, opts)
	require.NoError(t, err)
	t.Cleanup(func() { _ = s.Close() })
	return s
}

func assertNear(t *testing.T, want, got onnx.Tensor) {
	if assert.Equal(t, want.Shape, got.Shape) {
		assert.InDeltaSlice(t, elements[float32](t, want), elements[float32](t, got), 1e-3)
	}
}

// encoder reads its own shape, takes rows of a table, and adds a constant that grows with the batch.
func encoder(t *testing.T) *onnx.Model {
	return mustLoad(t, c.Model(17,
		c.Input("x", c.F32, "batch", "length", 256), c.Input("mask", c.F32, "batch", "length", 1), c.Output("y", c.F32, "batch", "length", 256),
		weights("w=256,256 table=200,256"), c.Ints("zero", 0), std("Shape", "x,shape"), std("Shape", "x,length", attr("start", 1), attr("end", 2)),
		std("Slice", "table,zero,length,rows"), std("Expand", "rows,shape,positions"), std("Relu", "positions,p"), std("Mul", "x,mask,m"),
		std("Add", "m,p,sum"), std("MatMul", "sum,w,y")))
}

func encoderInputs(batch, length int) feeds {
	return feeds{"x": noise(1, batch, length, 256), "mask": noise(2, batch, length, 1)}
}

func TestASessionServesAnyShapeToManyGoroutines(t *testing.T) {
	m, dev, apart := encoder(t), open(t), open(t)
	s := newSession(t, m, dev, program.Options{})
	must(s.Run(t.Context(), encoderInputs(1, 1)))
	var callers sync.WaitGroup
	for batch := range 4 {
		callers.Go(func() {
			for _, length := range []int{5, 0, 1, 90, 5, 91, 92, 93, 5} {
				want, err := m.Run(t.Context(), apart, encoderInputs(batch, length), program.Options{})
				assert.NoError(t, err)
				got, err := s.Run(t.Context(), encoderInputs(batch, length))
				assert.NoError(t, err)
				assertNear(t, want["y"], got["y"])
			}
		})
	}
	callers.Wait()
	require.NoError(t, s.WaitForTuning(t.Context()))
	require.NoError(t, dev.Synchronize(t.Context()))
	assert.Less(t, dev.MemoryStats().InUse, 4*256*(256+200+90), "the weights once, and no shape's large constants")
	require.NoError(t, s.Close())
	require.NoError(t, dev.Synchronize(t.Context()))
	assert.Zero(t, dev.MemoryStats().InUse)
	_, err := s.Run(t.Context(), encoderInputs(1, 1))
	assert.ErrorIs(t, err, executor.ErrClosed)
}

func TestASessionTakesDeviceTensors(t *testing.T) {
	dev := open(t)
	s, stream := newSession(t, encoder(t), dev, program.Options{}), newStream(t, dev)
	inputs := map[string]*executor.Tensor{}
	for name, in := range encoderInputs(2, 7) {
		inputs[name] = must(executor.Upload(stream, elements[float32](t, in), in.Shape.Dims...))
	}
	outputs, err := s.Enqueue(t.Context(), stream, inputs)
	require.NoError(t, err)
	got := tensor(must(executor.Download[float32](t.Context(), stream, outputs["y"])), outputs["y"].Shape().Dims...)
	assertNear(t, must(s.Run(t.Context(), encoderInputs(2, 7)))["y"], got)

	_, err = s.Enqueue(t.Context(), newStream(t, open(t)), inputs)
	require.ErrorContains(t, err, "the session's Device")
	inputs["x"] = nil
	_, err = s.Enqueue(t.Context(), stream, inputs)
	assert.ErrorContains(t, err, `input "x" must be a contiguous tensor`)
}

func TestASessionChecksItsInputs(t *testing.T) {
	m, dev := encoder(t), open(t)
	s := newSession(t, m, dev, program.Options{Dims: map[string]int{"batch": 2}, Ranges: map[string]program.Range{"length": {Low: 2, High: 9}}})
	x, mask := noise(1, 2, 4, 256), noise(1, 2, 4, 1)
	for message, inputs := range map[string]feeds{
		`"length" is 10 in input "x", but its range is 2..9`:              encoderInputs(2, 10),
		`input "x": dimension "batch" is 3 here, but 2 in Options.Dims`:   encoderInputs(3, 4),
		`input "mask": dimension "length" is 5 here, but 4 in input "x"`:  {"x": x, "mask": noise(1, 2, 5, 1)},
		`input "mask" is missing`:                                         {"x": x},
		`there is no input "masks"`:                                       {"x": x, "masks": mask},
		`input "mask": f32[2 4 1] takes 32 bytes, but Data has 0`:         {"x": x, "mask": {Shape: mask.Shape}},
		`the model wants f32[batch length 1], but was given f32[2 4 256]`: {"x": x, "mask": x},
	} {
		_, err := s.Run(t.Context(), inputs)
		require.ErrorIs(t, err, executor.ErrInvalid)
		assert.ErrorContains(t, err, message)
	}
	require.NoError(t, s.Prepare(t.Context(), map[string]int{"length": 3}))
	require.ErrorContains(t, s.Prepare(t.Context(), map[string]int{"length": 30}), "its range is 2..9")
	_, err := m.NewSession(t.Context(), dev, program.Options{Ranges: map[string]program.Range{"width": {}}})
	require.ErrorContains(t, err, `no dimension "width"`)
	_, err = s.NewCache(nil)
	require.ErrorContains(t, err, "no output is tied")
	_, err = new(onnx.Session).Run(t.Context(), nil)
	assert.ErrorIs(t, err, executor.ErrInvalid)
}

const cacheWidth = 16

// decoders each take x [batch length 64] and a mask [batch total], and have two key heads for four query heads.
func decoders() map[string][]byte {
	heads := func(name string, count int) []byte {
		return join(c.Ints(name+"s", 0, 0, count, cacheWidth), std("Reshape", fmt.Sprintf("%s,%[1]ss,%[1]sr", name)),
			std("Transpose", fmt.Sprintf("%sr,%[1]sh", name), attr("perm", []int{0, 2, 1, 3})))
	}
	grow := func(name, role string) []byte {
		return std("Concat", fmt.Sprintf("past_key_values.0.%s,%sh,present.0.%[1]s", role, name), attr("axis", -2))
	}
	repeat := func(name, role string) []byte {
		return join(std("Unsqueeze", fmt.Sprintf("present.0.%s,two,%su", role, name)), std("Expand", fmt.Sprintf("%su,twice,%[1]se", name)),
			std("Reshape", fmt.Sprintf("%se,four,%[1]sa", name)))
	}
	split := join(heads("q", 4), heads("k", 2), heads("v", 2))
	attend := join(c.Ints("two", 2), c.Ints("twice", 1, 1, 2, 1, 1), c.Ints("four", 0, 4, -1, cacheWidth), c.Ints("middle", 1, 2),
		repeat("k", "key"), repeat("v", "value"), std("Transpose", "ka,kt", attr("perm", []int{0, 1, 3, 2})), std("MatMul", "qh,kt,s"),
		std("Unsqueeze", "mask,middle,m"), std("Add", "s,m,sm"), std("Softmax", "sm,p"), std("MatMul", "p,va,y"))
	caches := "past_key_values.0.key,past_key_values.0.value"
	several := func(op, inputs string, more ...[]byte) []byte {
		return std(op, inputs+",y", append(more, c.Text(2, "present.0.key", "present.0.value"))...)
	}
	return map[string][]byte{
		"spelled out": join(split, grow("k", "key"), grow("v", "value"), attend),
		"Attention":   join(split, several("Attention", "qh,kh,vh,,"+caches, attr("is_causal", 1))),
		"MultiHeadAttention": join(c.Ints("zero", 0), c.Ints("half", 32), c.Ints("last", 2), std("Slice", "q,zero,half,last,qq"), c.Floats("least", nil, -1), std("Greater", "mask,least,seen"),
			std("Cast", "seen,ones", attr("to", 6)),
			several("MultiHeadAttention", "qq,k,v,,ones,,"+caches, c.Text(7, "com.microsoft"), attr("num_heads", 2), attr("unidirectional", 1))),
		"GroupQueryAttention": join(c.Ints("one", 1), std("Shape", "mask,t", attr("start", 1)), std("Shape", "mask,b", attr("end", 1)),
			std("Sub", "t,one,last"), std("Expand", "last,b,lasts"),
			several("GroupQueryAttention", "q,k,v,"+caches+",lasts,t", c.Text(7, "com.microsoft"), attr("num_heads", 4), attr("kv_num_heads", 2))),
		"reversed": join(split, std("Concat", "kh,past_key_values.0.key,present.0.key", attr("axis", 2)), grow("v", "value"), attend),
	}
}

func decoder(t *testing.T, body []byte) *onnx.Model {
	fields := join(c.Input("x", c.F32, "batch", "length", 64), c.Input("mask", c.F32, "batch", "total"), c.Field(12, c.Text(1, "y")),
		weights("wq=64,64 wk=64,32 wv=64,32"), c.Floats("small", nil, 0.05), std("Mul", "x,small,z"),
		std("MatMul", "z,wq,q"), std("MatMul", "z,wk,k"), std("MatMul", "z,wv,v"), body)
	for _, role := range []string{"key", "value"} {
		fields = join(fields, c.Input("past_key_values.0."+role, c.F32, "batch", 2, "past", cacheWidth), c.Field(12, c.Text(1, "present.0."+role)))
	}
	return mustLoad(t, c.Model(23, fields))
}

func TestACacheGivesWhatFeedingBackDoes(t *testing.T) {
	for name, body := range decoders() {
		for batch := 1; batch <= 2; batch++ {
			t.Run(fmt.Sprint(name, "/", batch), func(t *testing.T) {
				m, dev, apart := decoder(t, body), open(t), open(t)
				s := newSession(t, m, dev, program.Options{})
				cache, total := must(s.NewCache(nil)), 0
				past := feeds{"present.0.key": noise(0, batch, 2, 0, cacheWidth), "present.0.value": noise(0, batch, 2, 0, cacheWidth)}
				// The cache outgrows its first room on the way.
				for i, length := range []int{3, 1, 1, 500, 6, 1, 1, 1} {
					before := s.Stages()
					total += length
					inputs := feeds{"x": noise(uint64(i), batch, length, 64), "mask": noise(9, batch, total)}
					_, err := cache.Run(t.Context(), feeds{"x": inputs["x"]})
					require.ErrorContains(t, err, `"mask" is missing`)
					got, err := cache.Run(t.Context(), inputs)
					require.NoError(t, err)
					require.Len(t, got, 1)
					if i == 2 || i == 5 || i == 7 {
						assert.Equal(t, name == "reversed", s.Stages() > before, "a new stage at step %d", i)
					}
					inputs["past_key_values.0.key"], inputs["past_key_values.0.value"] = past["present.0.key"], past["present.0.value"]
					past = must(m.Run(t.Context(), apart, inputs, program.Options{}))
					assertNear(t, past["y"], got["y"])
				}
				require.NoError(t, cache.Close())
				require.ErrorIs(t, cache.Close(), executor.ErrClosed)
				require.NoError(t, s.Close())
				require.NoError(t, dev.Synchronize(t.Context()))
				assert.Zero(t, dev.MemoryStats().InUse)
			})
		}
	}
}

func TestAStepCopiesNoCache(t *testing.T) {
	const filled = 4000
	for name, body := range decoders() {
		for batch := 1; batch <= 2; batch++ {
			dev := open(t)
			cache := must(newSession(t, decoder(t, body), dev, program.Options{}).NewCache(nil))
			past := noise(1, batch, 2, filled, cacheWidth)
			step := func(total int, inputs feeds) {
				inputs["x"], inputs["mask"] = noise(2, batch, 1, 64), tensor(slices.Repeat([]float32{0}, batch*total), batch, total)
				must(cache.Run(t.Context(), inputs))
				require.NoError(t, dev.Synchronize(t.Context()))
			}
			step(filled+1, feeds{"past_key_values.0.key": past, "past_key_values.0.value": past})
			require.NoError(t, dev.TrimMemory())
			before := dev.MemoryStats().Reserved
			step(filled+2, feeds{})
			copied := dev.MemoryStats().Reserved-before >= past.Shape.Size()
			assert.Equal(t, name == "reversed", copied, "%s, with a batch of %d", name, batch)
		}
	}
}
