package hopper

import (
	"cmp"
	"context"
	_ "embed"
	"fmt"
	"math"
	"math/bits"
	"unsafe"

	"github.com/streamexec/streamexec/blas/blasdriver"
	"github.com/streamexec/streamexec/executor"
	"github.com/streamexec/streamexec/executor/driver"
	"github.com/streamexec/streamexec/internal/kernel/csource"
	"github.com/streamexec/streamexec/internal/kernel/joined"
	"github.com/streamexec/streamexec/internal/kernel/launcher"
	"github.com/streamexec/streamexec/platform/cuda/internal/cu"
)

var (
	//go:embed streamed_codes.h
	streamedCodes string
	//go:embed streamed_rows.h
	streamedRows string
	//go:embed streamed.cu
	streamedBody string
)

// share is what a block of streamed.cu may have of a multiprocessor, and whether it takes that without need.
type share struct {
	shared, registers             int
	hoardsShared, hoardsRegisters bool
}

// A block waits beside one of the kernel before, and fetches its weights meanwhile. The GPU puts a waiting block wherever
// there is first room, so two of one kernel would often share a multiprocessor and leave another idle. So a product that
// widens its rows takes over half of the shared memory, and any other over half of the registers. Those kinds take turns
// in most networks. Where there are blocks enough for several waves, they may pair up.
var (
	widening  = share{shared: 117<<10 + 128, registers: 96, hoardsShared: true}
	narrowing = share{shared: 108 << 10, registers: 104, hoardsRegisters: true}
	inWaves   = share{shared: 112 << 10, registers: 96}
)

const streamedWarps = 8

// streamed is a configuration of streamed.cu.
type streamed struct {
	// Weights of a half type are codes of 16 bits, with no scale.
	blasdriver.QuantizedGEMM
	layer    joined.Layer
	residual bool
	units    int

	resident            bool
	blocks, passes, box int
	panels, stages      int
	rowWarps, tiles     int
}

// withStreamed adds streamed.cu to a layer's other candidates, if it suits. A trial repeats one kernel on weights that stay
// in the cache, and cannot see what this one gains in a network.
func withStreamed(desc driver.Description, l joined.Layer, others []driver.Candidate) []driver.Candidate {
	const manyBytes = 1 << 20
	s, ok := newStreamed(desc, l)
	if !ok {
		return others
	}
	sure := l.Constant && s.N*s.RowBytes() >= manyBytes && s.N >= 4*desc.ComputeUnits
	return append(others, driver.Candidate{Name: "hopper/streamed", Sure: sure, Build: s.build})
}

func newStreamed(desc driver.Description, l joined.Layer) (s streamed, ok bool) {
	s.layer, s.units = l, desc.ComputeUnits
	switch g := l.GEMM; {
	case g != nil:
		dense := len(g.Batch) == 0 && g.LeadingA == g.K && g.LeadingB == g.K && g.LeadingC == g.N
		if !dense || !g.Unscaled || g.TransposeA || !g.TransposeB {
			return s, false
		}
		s.QuantizedGEMM = blasdriver.QuantizedGEMM{DType: g.DType, Batch: 1, M: g.M, N: g.N, K: g.K, Codes: g.DType, Bits: 16, Group: g.K}
		if s.residual = g.Residual; g.Bias {
			s.Bias = g.DType
		}
	case l.Quantized != nil:
		s.QuantizedGEMM = *l.Quantized
	}
	if desc.Architecture != "sm_90" || !s.suits() {
		return s, false
	}
	if s.resident = s.keepsA(); s.resident {
		s.divideInPasses()
	} else {
		s.divideOnce()
	}
	ok = s.fill()
	return s, ok
}

func (s streamed) suits() bool {
	const mostRows, longestNorm = 32, 16 << 10
	halves := s.DType == executor.F16 || s.DType == executor.BF16
	if !halves || s.Batch != 1 || s.M > mostRows || min(s.M, s.N, s.K) < 1 || max(s.N, s.K) > math.MaxInt32/(2*mostRows) {
		return false
	}
	if s.K%8 != 0 || s.RowBytes()%16 != 0 || s.layer.Norm != nil && s.K > longestNorm {
		return false
	}
	if s.Levels || s.Bits < 4 || s.Codes.IsFloat8() && (s.Zero != 0 || s.Codes != executor.F8E4M3 && s.Codes != executor.F8E5M2) {
		return false
	}
	wholeWords := func(t executor.DType) bool { return t == 0 || s.Groups()*t.Size()%4 == 0 }
	return s.Groups() == 1 || s.Group >= 32 && s.Group == ceilPow2(s.Group) && wholeWords(s.Scale) && wholeWords(s.Zero)
}

// keepsA reports whether A is small enough to pass through registers, with the norm's vectors, and stay in shared memory.
func (s streamed) keepsA() bool {
	const mostRows, mostBytes, mostHeld = 4, 32 << 10, 48 << 10
	held := s.DType.Size()
	if n := s.layer.Norm; n != nil {
		held += n.Scale.Size() + n.Offset.Size()
	}
	return s.M <= mostRows && s.M*s.K*s.DType.Size() <= mostBytes && ceilPow2(s.M)*s.K*held <= mostHeld
}

// spreads reports whether a lane takes a run of 32 codes. Four-bit codes are slower to decode than to read, and that saves
// a quarter of the instructions.
func (s streamed) spreads() bool { return s.resident && s.M <= 2 && s.Bits == 4 && s.Groups() > 1 }

func (s streamed) sides() int {
	if s.layer.Epilogue.Gated {
		return 2
	}
	return 1
}

func (s streamed) columns() int    { return s.N / s.sides() }
func (s streamed) lines() int      { return s.sides() * roundUp(s.box, 8) }
func (s streamed) parts() int      { return streamedWarps / s.rowWarps }
func (s streamed) stageTerms() int { return s.panels * rowBytes * 8 / s.Bits }
func (s streamed) steps() int      { return ceilDiv(s.K, s.stageTerms()) }

// divideInPasses gives each block a few rows of weights at a time, so that it reads long runs of each.
func (s *streamed) divideInPasses() {
	const mostSums, usualLines = 512, 32
	s.blocks, s.rowWarps = s.units*ceilDiv(s.M*s.N, s.units*mostSums), 1
	each := ceilDiv(s.columns(), s.blocks)
	if s.passes = ceilDiv(each*s.sides(), usualLines); each*s.sides() <= usualLines*3/2 {
		s.passes = 1
	}
	s.box = ceilDiv(each, s.passes)
	s.tiles = ceilDiv(s.lines(), 16)
}

// divideOnce gives each block all its rows of weights together, so that it reads A once.
func (s *streamed) divideOnce() {
	const mostLines, mostTiles = 256, 3
	if s.blocks, s.passes = s.units, 1; s.N > s.units*mostLines {
		s.blocks *= ceilDiv(s.N, s.units*mostLines/2)
	}
	s.box = ceilDiv(s.columns(), s.blocks)
	tiles := ceilDiv(s.lines(), 16)
	s.rowWarps = ceilPow2(ceilDiv(tiles, mostTiles))
	s.tiles = ceilDiv(tiles, s.rowWarps)
}

// fill chooses the stages, and reports whether enough of them fit.
func (s *streamed) fill() bool {
	const mostStages = 32
	room, warpTerms := s.room(), 32
	if s.spreads() {
		warpTerms = 128
	}
	s.panels = max(s.parts()*warpTerms*s.Bits/8/rowBytes, 1)
	stage := 16 << 10
	if room == inWaves && !s.resident {
		stage = 40 << 10 // Its many rows would otherwise each be read in short runs.
	}
	for 2*s.stageBytes() <= stage && s.K%(2*s.stageTerms()) == 0 {
		s.panels *= 2
	}
	for s.stages = min(s.passes*s.steps(), mostStages); s.sharedBytes() > room.shared && s.stages > 2; {
		s.stages--
	}
	return s.sharedBytes() <= room.shared
}

func (s streamed) room() share {
	switch {
	case s.blocks > s.units:
		return inWaves
	case s.N > s.K:
		return widening
	}
	return narrowing
}

// ahead counts the stages beyond the ring that a waiting block brings into the cache. A gate waits while attention leaves
// the memory idle. Any other product would take the time from the one that is running.
func (s streamed) ahead() int {
	if s.layer.Epilogue.Gated && s.layer.Constant && s.resident && s.blocks <= s.units {
		return 2
	}
	return 0
}

// termBytes is the size of A's part of a step.
func (s streamed) termBytes() int {
	if s.resident {
		return s.M * s.stageTerms() * 2
	}
	return roundUp(s.M, 8) * s.stageTerms() * 2
}

func (s streamed) stageBytes() int {
	if s.resident {
		return s.panels * s.lines() * rowBytes
	}
	return s.panels*s.lines()*rowBytes + s.termBytes()
}

// windowBytes is the size of a stage's scales or zero points.
func (s streamed) windowBytes(t executor.DType) int {
	if t == 0 || s.Groups() == 1 {
		return 0
	}
	pitch := max(s.stageTerms()/s.Group, 4) * t.Size()
	if pitch > 16 {
		pitch += 16
	}
	return s.lines() * pitch
}

func (s streamed) sharedBytes() int {
	ring, sums := s.stages*s.stageBytes(), roundUp(s.parts()*s.M*(s.passes*s.lines()|8)*4, rowBytes)
	overhang := 16*s.tiles*s.rowWarps - s.lines()
	reach := ring + overhang*rowBytes
	total := ring + sums
	if s.passes == 1 {
		total = max(ring, sums)
	}
	if s.resident {
		total += s.steps() * s.termBytes()
	}
	total += s.stages * (s.windowBytes(s.Scale) + s.windowBytes(s.Zero) + 2*barrierBytes)
	total += overhang * max(s.windowBytes(s.Scale), s.windowBytes(s.Zero)) / s.lines()
	return alignment + max(total, reach)
}

func (s streamed) source() driver.Source {
	norm := cmp.Or(s.layer.Norm, &joined.Norm{})
	room := s.room()
	constants := csource.Constants{
		"T": s.DType, "M": s.M, "K": s.K, "COLUMNS": s.columns(), "Code": s.Codes, "BITS": s.Bits, "GROUP": s.Group,
		"RESIDUAL": s.residual, "CONSTANT": s.layer.Constant,
		"NORM": s.layer.Norm != nil, "CENTRED": norm.Centred, "EPSILON": float32(norm.Epsilon),
		"BOX": s.box, "PASSES": s.passes, "BLOCKS": s.blocks, "PANELS": s.panels, "STAGES": s.stages,
		"WARPS": streamedWarps, "ROW_WARPS": s.rowWarps, "TILES": s.tiles, "RESIDENT": s.resident, "SHARED_BYTES": s.sharedBytes(),
		"SPREAD": s.spreads(), "AHEAD": s.ahead(), "REGISTERS": room.registers, "HOARD": room.hoardsRegisters,
	}
	for _, o := range []struct {
		name, present string
		dtype         executor.DType
	}{
		{"Scale", "SCALE", s.Scale}, {"Zero", "ZERO", s.Zero}, {"Bias", "BIAS", s.Bias},
		{"NormScale", "NORM_SCALE", norm.Scale}, {"NormOffset", "NORM_OFFSET", norm.Offset},
	} {
		constants[o.name], constants[o.present] = cmp.Or(o.dtype, executor.U8), o.dtype != 0
	}
	names := fmt.Sprintf("#define PTX_TYPE \"%v\"\n#define PTX_PAIR \"%[1]vx2\"\n#define PTX_CODE %q\n", s.DType, ptxTypes[s.Codes])
	src := csource.New("streamed", constants, names, instructions, s.layer.Epilogue.Source(), streamedCodes, streamedRows, streamedBody)
	src.Architecture = "sm_90a"
	return src
}

func (s streamed) build(ctx context.Context, load driver.Loader) (driver.Operation, error) {
	const a, b, c, bias, residual, scale, zero = 0, 1, 2, 3, 4, 4, 5 // No product has both a residual and a scale.
	normScale := s.layer.NormScale()
	operands := func(places ...int) (params []launcher.Param) {
		for _, place := range places {
			params = append(params, launcher.Param{At: place})
		}
		return params
	}
	k := launcher.Kernel{Source: s.source()}
	product := launcher.Launch{
		Function: "streamed", Patch: s.patcher(), Options: launcher.Options{Programmatic: true, Hospitable: true},
		Dims:   driver.LaunchDims{Grid: driver.Dim3{X: s.blocks}, Block: driver.Dim3{X: 32 * (streamedWarps + 1)}, SharedMemory: s.sharedBytes()},
		Params: operands(b, a, a, c, bias, residual, scale, zero, normScale, normScale+1),
	}
	for i := range s.layer.Epilogue.Operands {
		product.Params = append(product.Params, launcher.Param{At: s.layer.FirstOfEpilogue() + i})
	}
	if room := s.room(); room.hoardsShared {
		product.Dims.SharedMemory = room.shared
	}
	if s.layer.Norm != nil && !s.resident {
		normalised := launcher.Param{Kind: launcher.Workspace}
		k.Workspace, product.Params[1] = s.M*s.K*2, normalised
		k.Launches = []launcher.Launch{{
			Function: "streamed_norm", Options: launcher.Options{Programmatic: true, Hospitable: true},
			Dims:   driver.LaunchDims{Grid: driver.Dim3{X: s.M}, Block: driver.Dim3{X: 32 * streamedWarps}},
			Params: []launcher.Param{{At: a}, normalised, {At: normScale}, {At: normScale + 1}},
		}}
	}
	k.Launches = append(k.Launches, product)
	return k.Build(ctx, load)
}

// patcher replaces the first two parameters, which are addresses, with their tensor maps.
func (s streamed) patcher() func(*driver.Call, []unsafe.Pointer) error {
	encoders := []encoder{boxes(s.DType, []int{s.RowBytes() / 2, s.N}, []int{rowElements, s.box}), boxes(s.DType, []int{s.K, s.M}, []int{rowElements, s.M})}
	return func(call *driver.Call, params []unsafe.Pointer) error {
		maps := make([]cu.TensorMap, len(encoders))
		return call.Stream.(cu.Current).Do(func() error {
			for i, encode := range encoders {
				if err := encode(&maps[i], *(*driver.Ptr)(params[i])); err != nil {
					return err
				}
				params[i] = unsafe.Pointer(&maps[i])
			}
			return nil
		})
	}
}

// ceilPow2 rounds a positive number up to a power of two.
func ceilPow2(n int) int { return 1 << bits.Len(uint(n-1)) }
