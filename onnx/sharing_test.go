package onnx_test

import (
	"context"
	"runtime"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	c "github.com/streamexec/streamexec/onnx/internal/compose"
	"github.com/streamexec/streamexec/program"
	"github.com/streamexec/streamexec/tuning"
)

func liveHeap() int {
	var stats runtime.MemStats
	runtime.GC()
	runtime.GC() // A sync.Pool outlasts one.
	runtime.ReadMemStats(&stats)
	return int(stats.HeapAlloc)
}

func TestShapesShareWhatIsDerivedFromWeights(t *testing.T) {
	const weightBytes = 512 << 10
	quantize := join(c.Floats("scale", nil, 0.05), c.Initializer("zero", u8, nil, c.Number(5, 128)), std("QuantizeLinear", "x,scale,zero,q"))
	rows := join(c.Ints("flat", -1, 128), std("Reshape", "x,flat,rows"))
	for name, body := range map[string][]byte{
		"Conv":        join(weights("w=128,128,3,3"), std("Conv", "x,w,y", attr("pads", []int{1, 1, 1, 1}))),
		"ConvInteger": join(quantize, codes("w", i8, 512, 128, 3, 3), std("ConvInteger", "q,w,zero,sums"), std("Cast", "sums,y", attr("to", c.F32))),
		"MatMulInteger": join(quantize, c.Ints("flat", -1, 128), std("Reshape", "q,flat,rows"), codes("w", i8, 128, 4096),
			std("MatMulInteger", "rows,w,zero,sums"), std("Cast", "sums,y", attr("to", c.F32))),
		"four bits": join(rows, c.Floats("scale", nil, 0.05), codes("w", i4, 128, 4096), std("DequantizeLinear", "w,scale,v"), std("MatMul", "rows,v,y")),
	} {
		t.Run(name, func(t *testing.T) {
			m := mustLoad(t, c.Model(21, c.Input("x", c.F32, 1, 128, "height", 3), c.Field(12, c.Text(1, "y")), body))
			dev, opts := open(t), program.Options{ChannelsLast: tuning.On}
			s := newSession(t, m, dev, opts)
			held := func(heights ...int) int {
				for _, height := range heights {
					must(s.Run(t.Context(), feeds{"x": noise(1, 1, 128, height, 3)}))
				}
				return liveHeap() + dev.MemoryStats().InUse
			}
			early := held(3, 12)
			assert.Less(t, held(4, 5, 6, 7, 8, 9, 10, 11), early+2*weightBytes)
			inputs := feeds{"x": noise(2, 1, 128, 13, 3)}
			assertNear(t, must(m.Run(t.Context(), open(t), inputs, opts))["y"], must(s.Run(t.Context(), inputs))["y"])
		})
	}
}

func TestATiedStateMayHaveItsBatchOnAnyAxis(t *testing.T) {
	m := mustLoad(t, c.Model(17, c.Input("x", c.F32, "steps", "batch", 4), c.Input("h", c.F32, 1, "batch", 4), weights("w=1,4,4 r=1,4,4"),
		c.Field(12, c.Text(1, "y")), c.Field(12, c.Text(1, "next")), std("RNN", "x,w,r,,,h,y", attr("hidden_size", 4), c.Text(2, "next"))))
	s := newSession(t, m, open(t), program.Options{})
	cache, state := must(s.NewCache(map[string]string{"next": "h"})), tensor(make([]float32, 8), 1, 2, 4)
	for i := range 3 {
		x := noise(uint64(i), 1+i, 2, 4)
		got, err := cache.Run(t.Context(), feeds{"x": x})
		require.NoError(t, err)
		want := must(s.Run(t.Context(), feeds{"x": x, "h": state}))
		assertNear(t, want["y"], got["y"])
		state = want["next"]
	}
}

// impatient ends its context when that has been looked at some number of times.
type impatient struct {
	context.Context
	look func()
}

func (c impatient) Err() error            { c.look(); return c.Context.Err() }
func (c impatient) Done() <-chan struct{} { c.look(); return c.Context.Done() }

func TestACacheNeverHoldsARunThatFailed(t *testing.T) {
	s := serving(t, c.Model(17, c.Input("x", c.F32, 1, "length"), c.Input("past", c.F32, 1, "held"), c.Field(12, c.Text(1, "y")),
		c.Field(12, c.Text(1, "present")), std("Concat", "past,x,present", attr("axis", 1)), std("ReduceSum", "present,y")), program.Options{})
	one := feeds{"x": tensor([]float32{1}, 1, 1)}
	must(must(s.NewCache(nil)).Run(t.Context(), one)) // From now on, only runs look at the context.
	for patience := 0; ; patience++ {
		ctx, cancel := context.WithCancel(t.Context())
		cache, left := must(s.NewCache(nil)), patience
		_, err := cache.Run(impatient{ctx, func() {
			if left--; left < 0 {
				cancel()
			}
		}}, one)
		if cancel(); err == nil {
			require.Positive(t, patience)
			return
		}
		if got, err := cache.Run(t.Context(), one); err == nil {
			assert.Equal(t, []float32{1}, elements[float32](t, got["y"]))
		} else {
			require.ErrorContains(t, err, "make a new cache")
		}
		require.NoError(t, cache.Close())
	}
}
