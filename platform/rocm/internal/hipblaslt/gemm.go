package hipblaslt

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"path/filepath"
	"sync"
	"unsafe"

	"github.com/streamexec/streamexec/blas/blasdriver"
	"github.com/streamexec/streamexec/executor"
	"github.com/streamexec/streamexec/executor/driver"
	"github.com/streamexec/streamexec/internal/base/captures"
	"github.com/streamexec/streamexec/internal/base/env"
	"github.com/streamexec/streamexec/internal/base/errs"
	"github.com/streamexec/streamexec/internal/native/gpuhost"
	"github.com/streamexec/streamexec/platform/rocm/internal/hip"
	"github.com/streamexec/streamexec/platform/rocm/internal/rocblas"
)

// suggestions is how many of the library's algorithms are candidates.
const suggestions = 3

var (
	dataTypes = map[executor.DType]dataType{executor.F16: dataF16, executor.BF16: dataBF16}
	epilogues = map[blasdriver.Epilogue]epilogue{
		{}: epilogueNone, {Bias: true}: epilogueBias,
		{Activation: blasdriver.Relu}: epilogueRelu, {Activation: blasdriver.Relu, Bias: true}: epilogueReluBias,
		{Activation: blasdriver.GeluTanh}: epilogueGELU, {Activation: blasdriver.GeluTanh, Bias: true}: epilogueGELUBias,
	}
)

// Library is hipBLASLt on one device. It loads nothing until a candidate is built.
type Library struct {
	device hip.Device
	Handle gpuhost.Shared[handle]
	// kernels fails unless the library loads and was built for the device.
	kernels func() error
}

// New returns the library for a device. Its owner closes Handle.
func New(device hip.Device, processor string, gate *captures.Gate) *Library {
	open := func() (h handle, err error) {
		err = create(&h)
		return h, err
	}
	return &Library{
		device: device, Handle: gpuhost.Shared[handle]{Gate: gate, Create: open, Destroy: func(h handle) error { return destroy(h) }},
		kernels: sync.OnceValue(func() error { return findKernels(processor) }),
	}
}

func findKernels(processor string) error {
	const variable = "HIPBLASLT_TENSILE_LIBPATH"
	path, err := API.Library.Load()
	if err != nil {
		return err
	}
	folder := cmp.Or(env.String(variable), filepath.Join(filepath.Dir(path), "hipblaslt", "library"))
	if rocblas.TensileIndex(folder, processor) == "" {
		return errs.Unsupported("hipBLASLt has no kernels for %s in %s: install a build for this GPU, or set %s", processor, folder, variable)
	}
	return nil
}

// epilogueOf leaves out the residual, which is the library's C.
func epilogueOf(g blasdriver.GEMM) epilogue {
	return epilogues[blasdriver.Epilogue{Bias: g.Bias, Activation: g.Activation}]
}

// Takes reports whether a product has candidates. Package blas asks again with less of the epilogue and the batch.
func Takes(g blasdriver.GEMM) bool {
	_, half := dataTypes[g.DType]
	return half && g.Unscaled && epilogueOf(g) != 0 && len(g.Batch) <= 1 && g.K > 0 &&
		max(g.M, g.N, g.K, g.Products(), g.LeadingA, g.LeadingB, g.LeadingC) <= math.MaxInt32
}

// GEMM names its candidates by their rank among the library's suggestions, since asking for those needs a handle.
func (l *Library) GEMM(g blasdriver.GEMM) (candidates []driver.Candidate) {
	if !Takes(g) {
		return nil
	}
	if err := l.kernels(); err != nil {
		return gpuhost.Declined("hipblaslt", err)
	}
	for rank := range suggestions {
		candidates = append(candidates, driver.Candidate{
			Name: fmt.Sprint("hipblaslt/choice", rank+1), MayDropNaN: g.Activation != blasdriver.Identity,
			Build: func(ctx context.Context, _ driver.Loader) (driver.Operation, error) { return l.build(ctx, g, rank) },
		})
	}
	return candidates
}

func (l *Library) use(fn func(handle) error) error {
	return l.device.Do(func() error { return l.Handle.Use(fn) })
}

func (l *Library) build(ctx context.Context, g blasdriver.GEMM, rank int) (driver.Operation, error) {
	if err := l.device.Do(func() error { return l.Handle.Open(ctx) }); err != nil {
		return driver.Operation{}, err
	}
	p := &product{alpha: 1, biased: g.Bias}
	if err := l.use(func(h handle) error {
		if err := p.describe(g); err != nil {
			return err
		}
		return p.choose(h, rank)
	}); err != nil {
		return driver.Operation{}, errors.Join(err, p.close())
	}
	return driver.Operation{Close: p.close, Run: func(call *driver.Call) error {
		return l.use(func(h handle) error { return p.multiply(h, call) })
	}}, nil
}

// product is a GEMM in the library's descriptors. Its matrices are column-major, so it computes Cᵀ = Bᵀ Aᵀ: left is
// the problem's B, and right is its A. The handle's lock guards it.
type product struct {
	desc             matmulDesc
	left, right, out layout
	algorithm        algorithm
	alpha, beta      float32
	biased           bool
	bias             driver.Ptr
}

func set[D, A, V any](setter func(D, A, unsafe.Pointer, uint64) error, desc D, attribute A, value *V) error {
	return setter(desc, attribute, unsafe.Pointer(value), uint64(unsafe.Sizeof(*value)))
}

func (p *product) describe(g blasdriver.GEMM) error {
	if err := matmulDescCreate(&p.desc, computeF32, dataF32); err != nil {
		return err
	}
	data, finish, batch := dataTypes[g.DType], epilogueOf(g), blasdriver.Axis{Count: 1}
	if len(g.Batch) > 0 {
		batch = g.Batch[0]
	}
	if g.Residual {
		p.beta = 1
	}
	matrix := func(l *layout, rows, columns, leading, apart int) error {
		if err := layoutCreate(l, data, uint64(rows), uint64(columns), int64(leading)); err != nil || batch.Count == 1 {
			return err
		}
		count, stride := int32(batch.Count), int64(apart)
		return cmp.Or(set(layoutSet, *l, layoutBatch, &count), set(layoutSet, *l, layoutStride, &stride))
	}
	factor := func(l *layout, attribute matmulAttribute, transpose bool, rows, columns, leading, apart int) error {
		op := asStored
		if transpose {
			op, rows, columns = transposed, columns, rows
		}
		return cmp.Or(set(matmulDescSet, p.desc, attribute, &op), matrix(l, rows, columns, leading, apart))
	}
	return cmp.Or(
		factor(&p.left, matmulTransposeA, g.TransposeB, g.N, g.K, g.LeadingB, batch.B),
		factor(&p.right, matmulTransposeB, g.TransposeA, g.K, g.M, g.LeadingA, batch.A),
		matrix(&p.out, g.N, g.M, g.LeadingC, batch.C),
		set(matmulDescSet, p.desc, matmulEpilogue, &finish), set(matmulDescSet, p.desc, matmulBiasType, &data))
}

// choose allows no workspace. That rules out the kernels that split their sums, which meet in one buffer for each
// handle: neither two streams nor two replays may share that.
func (p *product) choose(h handle, rank int) (err error) {
	var pref preference
	if err := preferenceCreate(&pref); err != nil {
		return err
	}
	defer func() { err = errors.Join(err, preferenceDestroy(pref)) }()
	if err := set(preferenceSet, pref, preferWorkspace, new(uint64)); err != nil {
		return err
	}
	found, count := make([]suggestion, rank+1), int32(0)
	if err := getHeuristic(h, p.desc, p.left, p.right, p.out, p.out, pref, int32(len(found)), &found[0], &count); err != nil {
		return err
	}
	if int(count) <= rank || found[rank].State != 0 || found[rank].Workspace != 0 {
		return errs.Unsupported("hipBLASLt has fewer than %d algorithms for it that need no workspace", rank+1)
	}
	p.algorithm = found[rank].Algorithm
	return nil
}

func (p *product) multiply(h handle, call *driver.Call) error {
	a, b, c, bias, residual := call.Operands[0], call.Operands[1], call.Operands[2], call.Operands[3], call.Operands[4]
	// A product with less of the epilogue gets the whole one's operands.
	if p.beta == 0 {
		residual = c
	}
	if p.bias = bias; p.biased {
		if err := set(matmulDescSet, p.desc, matmulBias, &p.bias); err != nil {
			return err
		}
	}
	return matmul(h, p.desc, unsafe.Pointer(&p.alpha), b, p.left, a, p.right, unsafe.Pointer(&p.beta), residual, p.out, c, p.out,
		&p.algorithm, 0, 0, hip.Stream(call.Stream.Handle()))
}

func (p *product) close() (err error) {
	if p.desc != 0 {
		err = matmulDescDestroy(p.desc)
	}
	for _, l := range []layout{p.left, p.right, p.out} {
		if l != 0 {
			err = errors.Join(err, layoutDestroy(l))
		}
	}
	return err
}
