package gpu

import (
	"fmt"
	"math"
	"slices"

	"github.com/streamexec/streamexec/executor/driver"
	"github.com/streamexec/streamexec/fft/fftdriver"
	"github.com/streamexec/streamexec/internal/kernel/csource"
	"github.com/streamexec/streamexec/internal/kernel/launcher"
)

// FFT offers Fourier transforms: Stockham's algorithm, and Bluestein's for a length with a prime factor over 7.
// Its steps pass through a workspace, unless one is enough.
func FFT(_ driver.Description, p fftdriver.Transform) []driver.Candidate {
	return []driver.Candidate{newFourier(p).candidate()}
}

// region is where a step of a transform reads or writes.
type region int

const (
	regionX region = iota
	regionY
	regionPing // This and the next two are in the workspace.
	regionPong
	regionFilter
	regions
)

// fourierStep is one launch of a kernel in src/fft.cu.
type fourierStep struct {
	kernel             string
	source, target     region
	count, n, m, inner int
	sign, scale        float64
}

// lines are the values along the middle axis of [outer, n, inner].
type lines struct{ outer, n, inner int }

// fourier is the steps of a transform.
type fourier struct {
	fftdriver.Transform
	steps []fourierStep
	// latest is where the last step left its values.
	latest region
	// room is how many values each region of the workspace holds.
	room [regions]int
}

func newFourier(p fftdriver.Transform) *fourier {
	f, sign := &fourier{Transform: p}, 1.0
	if p.Inverse {
		sign = -1
	}
	rows, halves := lines{p.Rows(), p.Length(), 1}, lines{p.Rows(), p.Width(), 1}
	otherAxes := func() {
		l := halves
		for _, n := range slices.Backward(p.Lengths[:len(p.Lengths)-1]) {
			l = lines{l.outer / n, n, l.inner * l.n}
			f.transform(l, sign)
		}
	}
	switch {
	case !p.Real:
		f.transform(rows, sign)
		otherAxes()
	case p.Inverse:
		otherAxes()
		f.each("fft_resize", halves, rows.n, sign)
		f.transform(rows, sign)
		f.each("fft_to_real", rows, rows.n, sign)
	default:
		f.each("fft_from_real", rows, rows.n, sign)
		f.transform(rows, sign)
		f.each("fft_resize", rows, halves.n, sign)
		otherAxes()
	}
	if len(f.steps) == 0 {
		f.each("fft_resize", rows, rows.n, sign)
	}
	f.last().target, f.last().scale = regionY, p.Scale
	return f
}

func (f *fourier) last() *fourierStep { return &f.steps[len(f.steps)-1] }

// add appends a step that reads what the last one wrote, which is size values.
func (f *fourier) add(s fourierStep, size int) {
	s.source, s.target, s.scale = f.latest, regionPing, 1
	if f.latest == regionPing {
		s.target = regionPong
	}
	f.room[f.latest] = max(f.room[f.latest], size)
	f.steps, f.latest = append(f.steps, s), s.target
}

// each appends a step that makes m values from each line.
func (f *fourier) each(kernel string, l lines, m int, sign float64) {
	f.add(fourierStep{kernel: kernel, count: l.outer * m * l.inner, n: l.n, m: m, inner: l.inner, sign: sign}, l.outer*l.n*l.inner)
}

// radices returns the factors of n that there are kernels for, and whether those are all.
func radices(n int) (factors []int, all bool) {
	for _, radix := range []int{8, 7, 5, 4, 3, 2} {
		for ; n%radix == 0; n /= radix {
			factors = append(factors, radix)
		}
	}
	return factors, n == 1
}

func (f *fourier) transform(l lines, sign float64) {
	factors, all := radices(l.n)
	if !all {
		f.bluestein(l, sign)
		return
	}
	size, done := l.outer*l.n*l.inner, 1
	for _, radix := range factors {
		f.add(fourierStep{kernel: fmt.Sprint("fft_radix", radix), count: size / radix, n: l.n, m: done, inner: l.inner, sign: sign}, size)
		done *= radix
	}
}

func (f *fourier) bluestein(l lines, sign float64) {
	long := lines{l.outer, ceilPow2(2*l.n - 1), l.inner}
	f.each("fft_chirp", l, long.n, sign)
	f.transform(long, 1)

	// A plan owns no memory, so each run transforms the filter again, between its own region and the one that is free.
	filter, spare := new(fourier), regionPing+regionPong-f.latest
	filter.each("fft_filter", lines{1, l.n, 1}, long.n, sign)
	filter.last().scale = 1 / float64(long.n)
	filter.transform(lines{1, long.n, 1}, 1)
	for i, s := range filter.steps {
		s.source, s.target = spare, regionFilter
		if (len(filter.steps)-i)%2 == 0 {
			s.source, s.target = s.target, s.source
		}
		f.steps = append(f.steps, s)
	}
	f.room[regionFilter] = max(f.room[regionFilter], long.n)

	f.each("fft_multiply", long, long.n, sign)
	f.transform(long, -1)
	f.each("fft_chirp", long, l.n, sign)
}

func (f *fourier) bits(x float64) uint64 {
	if doublePrecision(f.DType) {
		return math.Float64bits(x)
	}
	return uint64(math.Float32bits(float32(x)))
}

func (f *fourier) candidate() driver.Candidate {
	at, workspace := [regions]launcher.Param{regionX: {At: 0}, regionY: {At: 1}}, 0
	for r := regionPing; r < regions; r++ {
		at[r] = launcher.Param{Kind: launcher.Workspace, At: workspace}
		workspace += f.room[r] * f.DType.Size()
	}
	launches := make([]launcher.Launch, len(f.steps))
	for i, s := range f.steps {
		launches[i] = launcher.Launch{
			Function: s.kernel, Dims: launch{blocks: ceilDiv(s.count, blockSize), threads: blockSize}.dims(),
			Params: []launcher.Param{at[s.source], at[s.target], at[regionFilter]},
			Args:   []uint64{uint64(s.count), uint64(s.n), uint64(s.m), uint64(s.inner), f.bits(s.sign), f.bits(s.scale)},
		}
	}
	return program{
		name: "stockham", files: []string{"numbers.h", "fft.cu"}, fallback: true, workspace: workspace,
		constants: csource.Constants{"T": f.DType, "Index": csource.Index(f.room[:]...), "THREADS": blockSize},
	}.candidateOf(launches)
}

// FFTScale returns a pass that multiplies a transform's Y by its Scale, for a vendor's library that does not.
func FFTScale(p fftdriver.Transform) driver.Candidate {
	count := 2 * p.Rows() * p.Width()
	if p.Real && p.Inverse {
		count = p.Rows() * p.Length()
	}
	vec := packLength(p.Part(), count)
	return program{
		name: "scale", files: []string{"fft_scale.cu"}, signature: signature{operands: 2},
		constants: csource.Constants{
			"T": p.Part(), "Index": csource.Index(count), "THREADS": blockSize, "COUNT": count, "VEC": vec, "SCALE": p.Scale,
		},
		launches: []launch{{"fft_scale", ceilDiv(count/vec, blockSize), blockSize}},
	}.candidate()
}

// FFTSpectrum returns a pass that copies the X of an inverse real transform to the start of the workspace, for a
// vendor's library to overwrite. The copy is scaled, and is exactly the spectrum of a real signal.
func FFTSpectrum(p fftdriver.Transform) driver.Candidate {
	count, lengths := p.Rows()*p.Width(), append([]int{1, 1}, p.Lengths...)
	vec := packLength(p.DType, count)
	return program{
		name: "spectrum", files: []string{"numbers.h", "fft_spectrum.cu"}, signature: signature{operands: 2, workspace: true},
		constants: csource.Constants{
			"T": p.DType, "Index": csource.Index(count), "THREADS": blockSize, "COUNT": count, "VEC": vec, "SCALE": p.Scale,
			"DEPTH": lengths[len(lengths)-3], "HEIGHT": lengths[len(lengths)-2], "LENGTH": p.Length(),
		},
		launches:  []launch{{"fft_spectrum", ceilDiv(count/vec, blockSize), blockSize}},
		workspace: count * p.DType.Size(),
	}.candidate()
}
