package rocblas

import (
	"errors"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/streamexec/streamexec/blas/blasdriver"
	"github.com/streamexec/streamexec/executor"
	"github.com/streamexec/streamexec/executor/driver"
)

// None of these may touch the library, so the test needs none.
func TestDeclinesSayWhy(t *testing.T) {
	l := New(0, "gfx942", nil)
	vector := func(routine blasdriver.Routine, dtype executor.DType, inc int) []driver.Candidate {
		return l.Vector(blasdriver.Vector{Routine: routine, DType: dtype, N: 4, IncX: inc, IncY: 1})
	}
	for reason, candidates := range map[string][]driver.Candidate{
		"overflows":        vector(blasdriver.Nrm2, executor.F32, 1),
		"passes over NaN":  vector(blasdriver.Iamax, executor.F32, 1),
		"keeps NaN":        vector(blasdriver.Scal, executor.F32, 2),
		"no asum in f16":   vector(blasdriver.Asum, executor.F16, 1),
		"dimensions up to": vector(blasdriver.Dot, executor.F32, 1<<30),
		"conjugates only":  l.TRSM(blasdriver.TRSM{DType: executor.C64, M: 1, N: 1, Conjugate: true}),
		"2147483647":       l.SYRK(blasdriver.SYRK{DType: executor.F32, N: 1, LeadingC: 1 << 31}),
	} {
		require.Len(t, candidates, 1, reason)
		_, err := candidates[0].Build(t.Context(), nil)
		require.ErrorIs(t, err, errors.ErrUnsupported, reason)
		require.ErrorContains(t, err, reason)
	}
}
