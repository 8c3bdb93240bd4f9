package expr

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/streamexec/streamexec/executor"
	"github.com/streamexec/streamexec/internal/kernel/csource"
	"github.com/streamexec/streamexec/internal/native/hiprtc"
	"github.com/streamexec/streamexec/internal/testing/amdtest"
	"github.com/streamexec/streamexec/internal/testing/kerneltest"
)

func gatedEpilogue() Epilogue {
	const half = executor.F16
	return Epilogue{
		Gated:    true,
		Operands: []EpilogueOperand{{Type: half, Columns: 8, Repeat: 2, Period: 3}, {Type: executor.Bool, Columns: 1, Repeat: 1}},
		Nodes: []Node{
			{Op: Load, Type: half, Input: Sums},
			{Op: Load, Type: half, Input: Partners},
			{Op: Load, Type: half, Input: FirstOperand},
			{Op: Load, Type: executor.Bool, Input: FirstOperand + 1},
			{Op: Silu, Type: half, Args: []Ref{0}},
			{Op: GeluTanh, Type: half, Args: []Ref{1}},
			{Op: Sigmoid, Type: half, Args: []Ref{2}},
			{Op: Mul, Type: half, Args: []Ref{4, 5}},
			{Op: Select, Type: half, Args: []Ref{3, 6, 7}},
		},
	}
}

func TestEpiloguesCompile(t *testing.T) {
	t.Parallel()
	const kernel = `KERNEL(64) finish(const f32* sums, f16* y EPILOGUE_PARAMETERS) {
  const Epilogue e = EPILOGUE;
  auto operands = e.read<4>(threadIdx.x, 4);
  store(y, narrow<f16>(e.apply(load<4>(sums), load<4>(sums + 4), operands)));
}`
	assert.NotEmpty(t, kerneltest.Compile(t, "sm_90", csource.New("finish", nil, Plain().Source(), kernel)))
	gated := csource.New("finish", nil, gatedEpilogue().Source(), kernel)
	assert.NotEmpty(t, kerneltest.Compile(t, "sm_90", gated))
	amdtest.WithCompiler(t, func(t *testing.T) {
		_, err := hiprtc.Compile("gfx942", gated)
		assert.NoError(t, err)
	})
}
