package cudnn

import (
	"errors"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/streamexec/streamexec/dnn/dnndriver"
	"github.com/streamexec/streamexec/executor"
	"github.com/streamexec/streamexec/internal/kernel/joined"
)

var packedAttention = joined.PlainAttention(dnndriver.RaggedAttention{Attention: dnndriver.Attention{
	DType: executor.F16, Layout: dnndriver.PackedQKV, Batch: 2, Heads: 4, KeyHeads: 2, Queries: 10, Keys: 10, KeySize: 16, ValueSize: 8, Scale: 1,
}})

// spelled runs a recipe on an arena that has failed already, and so calls no library.
func spelled(r recipe) frame {
	n := &network{arena: &arena{err: errors.ErrUnsupported}}
	r.spell(n)
	return n.frame
}

func places(f frame) (list [][2]int) {
	for _, b := range f.bindings {
		list = append(list, [2]int{b.operand, b.offset})
	}
	return list
}

func TestPackedPartsAreBoundAtTheirOffsets(t *testing.T) {
	f := spelled(attentionRecipes(packedAttention, 91400, hopper)[0])
	assert.ElementsMatch(t, [][2]int{{inConstants, 0}, {0, 0}, {0, 128}, {0, 192}, {attentionY, 0}}, places(f))
	assert.Equal(t, []uint32{0x3f800000}, f.constants)
}

func TestOldVersionsAreToldRaggedLengths(t *testing.T) {
	p := packedAttention
	p.Backward, p.Statistics = true, true
	old, recent := attentionRecipes(p, 91400, hopper), attentionRecipes(p, 91900, hopper)
	assert.Equal(t, []fill{{0, 2, 10}, {256, 2, 10}}, spelled(old[0]).fills)
	assert.Empty(t, spelled(recent[0]).fills)
	assert.Equal(t, 512+4*2*4*10*16, spelled(recent[0]).workspace, "a number for each query, and DQ in float32")
	assert.Equal(t, []bool{true, false}, []bool{old[0].nondeterministic, old[1].nondeterministic})
}

func TestAttentionThatIsDeclined(t *testing.T) {
	assert.NoError(t, checkAttention(packedAttention, 91200))
	assert.ErrorContains(t, checkAttention(packedAttention, 91100), "9.12")
	for message, change := range map[string]func(*joined.Attention){
		"half types":        func(p *joined.Attention) { p.DType = executor.F32 },
		"multiples of 8":    func(p *joined.Attention) { p.ValueSize = 12 },
		"negative diagonal": func(p *joined.Attention) { p.Diagonal = -1 },
		"in the mask too":   func(p *joined.Attention) { p.MaskDims = [4]int{1, 1, 10, 1} },
		"2^31":              func(p *joined.Attention) { p.Batch = 1 << 21 },
		"65535 batches":     func(p *joined.Attention) { p.Batch = 1 << 16 },
		"as many heads":     func(p *joined.Attention) { p.Heads = 1 << 16 },
		"past 2^31": func(p *joined.Attention) {
			p.Queries, p.Keys, p.Mask, p.MaskDims = 1<<14, 1<<14, executor.F16, [4]int{2, 4, 1 << 14, 1 << 14}
		},
	} {
		p := packedAttention
		change(&p)
		err := checkAttention(p, 91400)
		assert.ErrorIs(t, err, errors.ErrUnsupported)
		assert.ErrorContains(t, err, message)
	}
}

func TestBackwardLimitsFollowTheArchitecture(t *testing.T) {
	for _, c := range []struct {
		major, keySize, valueSize int
		version                   uint64
		taken                     bool
	}{
		{7, 64, 64, 91400, false},
		{ampere, 128, 128, 91400, true},
		{ampere, 256, 256, 91400, false},
		{hopper, 256, 256, 91200, true},
		{hopper, 160, 96, 91200, false},
		{hopper, 160, 96, 91300, true},
		{blackwell, 192, 128, 91400, true},
		{blackwell, 192, 192, 91400, false},
		{12, 192, 128, 91400, false},
	} {
		p := packedAttention
		p.Backward, p.KeySize, p.ValueSize = true, c.keySize, c.valueSize
		assert.Equal(t, c.taken, checkArchitecture(p, c.version, c.major) == nil, "%+v", c)
		deterministic := slices.ContainsFunc(attentionRecipes(p, c.version, c.major), func(r recipe) bool { return !r.nondeterministic })
		assert.Equal(t, c.major == hopper, deterministic, "%+v", c)

		p.Backward = false
		assert.Equal(t, c.major >= ampere, checkArchitecture(p, c.version, c.major) == nil, "forward: %+v", c)
	}
}
