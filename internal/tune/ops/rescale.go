package ops

import (
	"slices"

	"github.com/streamexec/streamexec/blas/blasdriver"
	"github.com/streamexec/streamexec/executor"
	"github.com/streamexec/streamexec/internal/base/errs"
)

// CheckRescaling checks the steps that take a product's or a convolution's integer sums to its results.
func CheckRescaling(p blasdriver.QuantizedGEMM) error {
	bytes := p.Result == executor.I8 || p.Result == executor.U8
	switch scaled := p.Scale != 0; {
	case p.Bias != 0 && p.Bias != executor.I32 && p.Bias != executor.F32:
		return errs.Invalid("Bias is %v, but that of integer sums is i32 or f32", p.Bias)
	case !scaled && (p.Result != executor.I32 || p.Bias == executor.F32 || p.Relu):
		return errs.Invalid("integer sums need a Scale for a Result other than i32, a Bias of f32, or Relu")
	case scaled && p.Scale != executor.F32:
		return errs.Invalid("Scale is %v, but that of integer sums is f32", p.Scale)
	case scaled && !bytes && !slices.Contains([]executor.DType{executor.F16, executor.BF16, executor.F32}, p.Result):
		return errs.Invalid("Result is %v, but scaled sums are f16, bf16, f32, i8 or u8", p.Result)
	case p.ZeroC && !bytes:
		return errs.Invalid("Result is %v, which takes no zero point", p.Result)
	}
	return nil
}
