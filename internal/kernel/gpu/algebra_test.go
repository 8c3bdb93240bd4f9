package gpu

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/streamexec/streamexec/blas/blasdriver"
	"github.com/streamexec/streamexec/executor"
	"github.com/streamexec/streamexec/fft/fftdriver"
)

func addAlgebraProblems(all map[string]problem) {
	const c64, c128 = executor.C64, executor.C128
	vector := func(routine blasdriver.Routine, t executor.DType, n, inc int) offered {
		return by(Vector, blasdriver.Vector{Routine: routine, DType: t, N: n, IncX: inc, IncY: inc})
	}
	fused := denseGEMM(blasdriver.GEMM{DType: f16, M: 512, N: 768, K: 64}, 12)
	fused.Epilogue = blasdriver.Epilogue{Bias: true, Residual: true, Activation: blasdriver.Gelu}
	// A transform of one butterfly needs no workspace, and compiles every kernel that a longer one does.
	short := func(t executor.DType, batch int) fftdriver.Transform {
		return fftdriver.Transform{DType: t, Batch: batch, Lengths: []int{8}, Scale: 0.125}
	}
	for name, p := range map[string]problem{
		"gemm/fused":    fused,
		"gemm/epilogue": pass(GEMMEpilogue(fused)),
		"gemm/complex":  denseGEMM(blasdriver.GEMM{DType: c128, M: 100, N: 70, K: 33, TransposeA: true, ConjugateA: true}, 2),
		"gemm/thin":     denseGEMM(blasdriver.GEMM{DType: bf16, M: 70000, N: 1, K: 70000, TransposeA: true}, 1),
		"syrk/empty":    by(SYRK, blasdriver.SYRK{DType: f64, N: 40, LeadingA: 1, LeadingC: 40}),
		"trsm/complex":  by(TRSM, blasdriver.TRSM{DType: c128, M: 300, N: 40, Upper: true, LeadingA: 300, LeadingB: 40}),
		"vector/axpy":   vector(blasdriver.Axpy, f16, 1<<31+3, 1),
		"vector/dotc":   vector(blasdriver.Dotc, c64, 100, 3),
		"vector/nrm2":   vector(blasdriver.Nrm2, f32, 1<<20+1, 1),
		"vector/iamax":  vector(blasdriver.Iamax, f64, 0, 1),
		"fft/single":    by(FFT, short(c64, 5)),
		"fft/double":    by(FFT, short(c128, 5)),
		"fft/spectrum":  pass(FFTSpectrum(fftdriver.Transform{DType: c128, Batch: 3, Lengths: []int{5, 6, 8}, Real: true, Inverse: true, Scale: 0.5})),
		"fft/scale":     pass(FFTScale(short(c64, 1<<30))),
	} {
		all[name] = p
	}
}

func TestFourierStepsStayInTheirRegions(t *testing.T) {
	for _, lengths := range [][]int{{1}, {16}, {11}, {13, 1}, {17, 6, 23}, {4, 9}} {
		for bits := range 4 {
			p := fftdriver.Transform{DType: executor.C64, Batch: 3, Lengths: lengths, Real: bits&1 != 0, Inverse: bits&2 != 0}
			f := newFourier(p)
			for i, s := range f.steps {
				assert.NotEqual(t, s.source, s.target, "%+v: step %d", p, i)
				assert.NotEqual(t, regionX, s.target, "%+v: step %d", p, i)
				if i < len(f.steps)-1 {
					assert.LessOrEqual(t, s.count, f.room[s.target], "%+v: step %d", p, i)
				}
			}
		}
	}
}
