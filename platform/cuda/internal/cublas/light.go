package cublas

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"unsafe"

	"github.com/streamexec/streamexec/executor/driver"
	"github.com/streamexec/streamexec/internal/base/errs"
	"github.com/streamexec/streamexec/internal/base/haste"
	"github.com/streamexec/streamexec/internal/native/gpuhost"
	"github.com/streamexec/streamexec/platform/cuda/internal/cu"
)

const (
	lightName                             = "cublaslt"
	usualSuggestions, thoroughSuggestions = 6, 12
	alignment                             = 16 // of every operand
)

// operands are those of out = epilogue(alpha * left * right + beta * addend + bias).
type operands struct {
	left, right, addend, bias, out driver.Ptr
	alpha, beta                    complex128
}

// light returns cuBLASLt's likeliest algorithms, or else one candidate that says why there is none.
func (l *Library) light(p product, bind func(*driver.Call) operands) (candidates []driver.Candidate) {
	var suggestions []suggestion
	var borrowed suggestion
	loan := l.loaded.loanFor(p)
	err := use(l.ctx, &l.LtHandles, gpuhost.NoStream, func(h ltHandle) (err error) {
		if loan.nearest.name != "" && !loan.nearest.suits(h, p, &borrowed) {
			loan.nearest = usage{}
		}
		suggestions, err = suggest(h, p)
		return err
	})
	for _, s := range suggestions {
		name, nameErr := s.Algorithm.name()
		err = cmp.Or(err, nameErr)
		if s.State != 0 || nameErr != nil || slices.ContainsFunc(candidates, func(c driver.Candidate) bool { return c.Name == name }) {
			continue
		}
		candidates = append(candidates, driver.Candidate{
			Name:       name,
			MayDropNaN: p.epilogue&(epilogueRelu|epilogueGELU) != 0,
			Build: func(ctx context.Context, _ driver.Loader) (driver.Operation, error) {
				if loan.spares(ctx, name) {
					return driver.Operation{}, errUnloaded
				}
				op, err := l.buildLight(p, s, bind)
				if haste.Borrows(ctx) && p.borrows() {
					op = l.loaded.noting(op, p, usage{s.Algorithm, name, p.n})
				}
				return op, err
			},
		})
	}
	if len(candidates) > 0 && loan.nearest.name != "" {
		candidates = append(candidates, driver.Candidate{
			Name: "cublaslt/borrowed", MayDropNaN: candidates[0].MayDropNaN,
			Build: func(ctx context.Context, _ driver.Loader) (driver.Operation, error) {
				if !haste.Borrows(ctx) {
					return driver.Operation{}, errNoHaste
				}
				return l.buildLight(p, borrowed, bind)
			},
		})
	}
	if len(candidates) == 0 {
		return gpuhost.Declined(lightName, cmp.Or(err, errs.Unsupported("cuBLASLt has no algorithm for it")))
	}
	return candidates
}

// suits reports whether an algorithm can compute a product, and if so fills in s.
func (a *algorithm) suits(h ltHandle, p product, s *suggestion) bool {
	d, err := describe(p)
	if err != nil {
		return false
	}
	err = errors.Join(algorithmCheck(h, d.desc, d.left, d.right, d.out, d.out, a, s), d.close())
	s.Algorithm = *a
	return err == nil && s.State == 0 && s.Workspace <= largeWorkspace
}

func suggest(h ltHandle, p product) (_ []suggestion, err error) {
	d, err := describe(p)
	if err != nil {
		return nil, err
	}
	defer func() { err = errors.Join(err, d.close()) }()
	var pref preference
	if err := preferenceCreate(&pref); err != nil {
		return nil, err
	}
	defer func() { err = errors.Join(err, preferenceDestroy(pref)) }()
	err = cmp.Or(
		set(preferenceSet, pref, preferWorkspace, uint64(largeWorkspace)),
		set(preferenceSet, pref, preferReductions, uint32(reduceInComputeType)),
		set(preferenceSet, pref, preferAlignmentA, p.alignmentOf(p.left)),
		set(preferenceSet, pref, preferAlignmentB, p.alignmentOf(p.right)),
		set(preferenceSet, pref, preferAlignmentC, p.alignmentOf(p.out)),
		set(preferenceSet, pref, preferAlignmentD, p.alignmentOf(p.out)))
	if err != nil {
		return nil, err
	}
	suggestions := make([]suggestion, usualSuggestions)
	if p.thorough {
		suggestions = make([]suggestion, thoroughSuggestions)
	}
	var count int32
	if err := getHeuristic(h, d.desc, d.left, d.right, d.out, d.out, pref, int32(len(suggestions)), &suggestions[0], &count); err != nil {
		return nil, err
	}
	if suggestions = suggestions[:count]; p.thorough {
		suggestions = append(suggestions, splitVariants(h, d, p, suggestions)...)
	}
	return suggestions, nil
}

func set[D, A, V any](setter func(D, A, unsafe.Pointer, uint64) error, desc D, attribute A, value V) error {
	return setter(desc, attribute, unsafe.Pointer(&value), uint64(unsafe.Sizeof(value)))
}

func (a *algorithm) name() (name string, err error) {
	get := func(attribute algorithmAttribute, size uint64) uint32 {
		var value uint32
		err = cmp.Or(err, algorithmGet(a, attribute, unsafe.Pointer(&value), size, new(uint64)))
		return value
	}
	name = fmt.Sprintf("cublaslt/algo%d_tile%d_stages%d_split%d_swizzle%d_option%d_cluster%d",
		get(algorithmID, 4), get(algorithmTile, 4), get(algorithmStages, 4), int32(get(algorithmSplit, 4)),
		get(algorithmSwizzle, 4), get(algorithmOption, 4), get(algorithmCluster, 2))
	return name, err
}

// description is a product in cuBLASLt's descriptors.
type description struct {
	desc             matmulDesc
	left, right, out layout
}

func describe(p product) (*description, error) {
	d := new(description)
	if err := matmulDescCreate(&d.desc, p.compute, p.scale); err != nil {
		return nil, err
	}
	err := cmp.Or(
		set(matmulDescSet, d.desc, matmulTransposeA, p.left.op),
		set(matmulDescSet, d.desc, matmulTransposeB, p.right.op),
		d.left.create(p, p.left), d.right.create(p, p.right), d.out.create(p, p.out))
	if p.epilogue != 0 {
		err = cmp.Or(err, set(matmulDescSet, d.desc, matmulEpilogue, p.epilogue))
	}
	if p.epilogue&epilogueBias != 0 {
		// The heuristic takes the alignment of the bias from its address.
		err = cmp.Or(err, set(matmulDescSet, d.desc, matmulBias, driver.Ptr(alignment)))
	}
	if err != nil {
		return nil, errors.Join(err, d.close())
	}
	return d, nil
}

func (l *layout) create(p product, m matrix) error {
	if err := layoutCreate(l, p.data, uint64(m.rows), uint64(m.columns), int64(m.leading)); err != nil || p.batch == 1 {
		return err
	}
	return cmp.Or(set(layoutSet, *l, layoutBatch, int32(p.batch)), set(layoutSet, *l, layoutStride, int64(m.stride)))
}

func (d *description) close() error {
	err := matmulDescDestroy(d.desc)
	for _, l := range []layout{d.left, d.right, d.out} {
		if l != 0 {
			err = errors.Join(err, layoutDestroy(l))
		}
	}
	return err
}

func (l *Library) buildLight(p product, s suggestion, bind func(*driver.Call) operands) (driver.Operation, error) {
	d, err := describe(p)
	if err != nil {
		return driver.Operation{}, err
	}
	var (
		mu          sync.Mutex // for these, and for d, which holds the address of the bias
		alpha, beta scalar
		bias        driver.Ptr
	)
	run := func(call *driver.Call) error {
		mu.Lock()
		defer mu.Unlock()
		o, stream := bind(call), call.Stream.Handle()
		if bias = o.bias; bias != 0 {
			if err := matmulDescSet(d.desc, matmulBias, unsafe.Pointer(&bias), uint64(unsafe.Sizeof(bias))); err != nil {
				return err
			}
		}
		return use(l.ctx, &l.LtHandles, stream, func(h ltHandle) error {
			return matmul(h, d.desc, alpha.set(p.scale, o.alpha), o.left, d.left, o.right, d.right,
				beta.set(p.scale, o.beta), o.addend, d.out, o.out, d.out, &s.Algorithm, call.Workspace, s.Workspace, cu.Stream(stream))
		})
	}
	return driver.Operation{Workspace: int(s.Workspace), Run: run, Close: d.close}, nil
}
