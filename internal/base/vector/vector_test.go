//go:build unix

package vector

import (
	"math"
	"math/rand/v2"
	"os"
	"slices"
	"testing"
	"unsafe"

	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	"github.com/streamexec/streamexec/internal/base/hostmem"
)

var (
	nan, inf = float32(math.NaN()), float32(math.Inf(1))
	specials = []float32{0, float32(math.Copysign(0, -1)), 1, -1, nan, inf, -inf, 1e-40, -math.MaxFloat32, math.MaxFloat32}
	lengths  = []int{1, 3, 4, 8, 15, 16, 33, 64, 87}
)

// guarded returns n small integers, on which arithmetic is exact. Touching the memory after them is a fault.
func guarded[T Float | uint16 | int32](t *testing.T, n int) []T {
	page, size := os.Getpagesize(), n*int(unsafe.Sizeof(T(0)))
	end := (size/page + 1) * page
	memory, err := unix.Mmap(-1, 0, end+page, unix.PROT_READ|unix.PROT_WRITE, unix.MAP_PRIVATE|unix.MAP_ANON)
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, unix.Munmap(memory)) })
	require.NoError(t, unix.Mprotect(memory[end:], unix.PROT_NONE))
	values, random := unsafe.Slice((*T)(unsafe.Pointer(&memory[end-size])), n), rand.New(rand.NewPCG(uint64(n), 1))
	for i := range values {
		values[i] = T(random.IntN(17)) - 8
	}
	return values
}

// requireSetsAgree compares the bits that each instruction set gives with those of plain Go. All NaNs are alike.
func requireSetsAgree[T Float](t *testing.T, compute func() []T) {
	t.Helper()
	var want []T
	for name := range EachSet {
		got := compute()
		if want == nil {
			want = got
		}
		for i, v := range want {
			x, y := float64(v), float64(got[i])
			if math.Float64bits(x) != math.Float64bits(y) && (!math.IsNaN(x) || !math.IsNaN(y)) {
				require.Failf(t, "wrong value", "%s: element %d of %d is %v, want %v", name, i, len(want), y, x)
			}
		}
	}
}

func TestEachSetForcesAndRestores(t *testing.T) {
	best := Set()
	var seen []string
	for name := range EachSet {
		require.Equal(t, name, Set())
		seen = append(seen, name)
	}
	t.Log("instruction sets:", seen)
	require.Equal(t, []string{"go", best, best}, []string{seen[0], seen[len(seen)-1], Set()})
}

func TestOperators(t *testing.T) {
	for o := range operators {
		for _, n := range append(lengths, len(specials)*len(specials)) {
			requireSetsAgree(t, func() []float32 {
				x, y := guarded[float32](t, n), guarded[float32](t, n)
				for i := range n {
					x[i], y[i] = specials[i%len(specials)], specials[i/len(specials)]
				}
				o.Apply(x, x, y)
				return x
			})
		}
	}
}

func TestFunctionsAreAccurate(t *testing.T) {
	x := guarded[float32](t, 20003)
	for i := copy(x, specials); i < len(x); i++ {
		x[i] = float32(i-len(x)/2) / 90
		if i%2 == 0 {
			x[i] = float32(math.Copysign(math.Exp(float64(i)/800-22), float64(i%4-1)))
		}
	}
	got := guarded[float32](t, len(x))
	for name := range EachSet {
		for f := range functions {
			f.Apply(got, x)
			for i, v := range x {
				want := f.Of(float64(v))
				tolerance := 6e-7*math.Abs(want) + 1e-36
				if (f == Gelu || f == GeluTanh) && v < 0 {
					tolerance *= 1 + min(float64(v*v), 200) // The tail magnifies the rounding of its exponent.
				}
				same := got[i] == float32(want) || math.IsNaN(want) && math.IsNaN(float64(got[i]))
				if !same && (math.IsInf(want, 0) || !(math.Abs(float64(got[i])-want) <= tolerance)) {
					require.Failf(t, "wrong value", "%s: function %d of %v is %v, want %v", name, f, v, got[i], want)
				}
			}
		}
	}
}

func TestSinesAreAccurateAtAnyAngle(t *testing.T) {
	x, got := guarded[float32](t, 1001), guarded[float32](t, 1001)
	for _, step := range []float64{1e-9, 0.01, math.Pi / 2, 63 * math.Pi, 1e4} {
		set(x, func(i int) float32 { return float32(float64(500-i) * -step) })
		for name := range EachSet {
			for _, f := range []Function{Sin, Cos} {
				f.Apply(got, x)
				for i, v := range x {
					want := f.Of(float64(v))
					if math.Abs(float64(got[i])-want) > 3e-7*math.Abs(want) || math.Signbit(float64(got[i])) != math.Signbit(want) {
						require.Failf(t, "wrong value", "%s: function %d of %v is %v, want %v", name, f, v, got[i], want)
					}
				}
			}
		}
	}
}

func TestGradientsAreAccurate(t *testing.T) {
	x, dy, got := guarded[float32](t, 2003), guarded[float32](t, 2003), guarded[float32](t, 2003)
	set(x, func(i int) float32 { return float32(i-1000) / 50 })
	copy(x, specials)
	for name := range EachSet {
		for g := range gradients {
			g.Apply(got, dy, x)
			for i, v := range x {
				if (g == SigmoidGrad || g == TanhGrad) && math.Abs(float64(v)) > 1 {
					continue // No such output exists.
				}
				want := g.Of(float64(dy[i]), float64(v))
				if math.IsNaN(want) != math.IsNaN(float64(got[i])) || math.Abs(float64(got[i])-want) > 4e-6*math.Abs(float64(dy[i])) {
					require.Failf(t, "wrong value", "%s: gradient %d at %v is %v, want %v", name, g, v, got[i], want)
				}
			}
		}
	}
}

func TestReductions(t *testing.T) {
	for _, n := range append(lengths, 2100) {
		for _, odd := range []float32{20, nan, inf} {
			for _, at := range []int{0, n / 2, n - 1} {
				requireSetsAgree(t, func() []float64 {
					x, y := guarded[float32](t, n), guarded[float32](t, n)
					x[at] = odd
					Rescale(y, y, 9, 2)
					return []float64{float64(Largest(x)), float64(Largest(y)), float64(Least(x)), Sum(x, 3), Squares(x, 3), Dot(x, y)}
				})
			}
		}
	}
}

func TestExponentiate(t *testing.T) {
	for name := range EachSet {
		for _, n := range lengths {
			x, dst, tops, sums := guarded[float32](t, 4*n+3), guarded[float32](t, 4*n+3), guarded[float32](t, 4), guarded[float32](t, 4)
			x[n/2] = nan
			Fill(x[n+1:][:n], -inf)
			Exponentiate(dst, x, n+1, n, tops, sums)
			require.True(t, math.IsNaN(float64(sums[0])), name)
			require.Equal(t, []float32{-math.MaxFloat32, 0}, []float32{tops[1], sums[1]}, name)
			for i := 2; i < 4; i++ {
				row, sum := x[i*(n+1):][:n], 0.0
				require.Equal(t, slices.Max(row), tops[i], name)
				for j, v := range row {
					power := math.Exp(float64(v - tops[i]))
					require.InEpsilon(t, power, dst[i*(n+1)+j], 1e-6, name)
					sum += power
				}
				require.InEpsilon(t, sum, sums[i], 1e-6, name)
			}
		}
	}
}

func TestMultiply(t *testing.T) {
	t.Run("float32", testMultiply[float32])
	t.Run("float64", testMultiply[float64])
}

func testMultiply[T Float](t *testing.T) {
	inner := []int{2, 3, 4, 5, 0, 1, 2, 3, 11}
	for name := range EachSet {
		lanes, width := Lanes[T](), PanelWidth[T]()
		for m := 1; m <= 14; m++ {
			for n := lanes; n <= max(3, 6/m)*width; n += lanes {
				panels := (n + width - 1) / width
				p := Product[T]{
					A: guarded[T](t, 3*m+9), Inner: inner, InFours: true, Columns: n - 1,
					B: Panels[T]{guarded[T](t, panels*width*len(inner)-(panels*width-n)), width, width * len(inner)},
					C: Matrix[T]{guarded[T](t, 2*(m-1)*n+n), n}, Ahead: [2][]T{guarded[T](t, 1), guarded[T](t, 99)},
				}
				for i := range m {
					p.Rows = append(p.Rows, Row{3 * i, 2 * i})
				}
				switch (m + n/lanes) % 3 {
				case 1:
					p.B, p.Addends = Panels[T]{guarded[T](t, len(inner)*n), n, width}, []Matrix[T]{p.C}
				case 2:
					p.Addends, p.Bounds = []Matrix[T]{{guarded[T](t, n), 0}, p.C}, []T{-20, 30}
				}
				want := definition(p, n, width)
				p.Run()
				require.Equal(t, want, p.C.Data, "%s: %d×%d", name, m, n)
			}
		}
	}
}

func definition[T Float](p Product[T], columns, width int) []T {
	want := slices.Clone(p.C.Data)
	for _, row := range p.Rows {
		for j := range columns {
			var sum T
			for l, offset := range p.Inner {
				sum += p.A[row.From+offset] * p.B.Data[j/width*p.B.Step+l*p.B.Stride+j%width]
			}
			for _, m := range p.Addends {
				sum += m.Data[row.To*m.Stride+j]
			}
			if p.Bounds != nil {
				sum = min(max(sum, p.Bounds[0]), p.Bounds[1])
			}
			want[row.To*p.C.Stride+j] = sum
		}
	}
	return want
}

func TestFillMulAddAndDots(t *testing.T) {
	for _, n := range lengths {
		requireSetsAgree(t, func() []float32 {
			x, y, z, dots := guarded[float32](t, n), guarded[float32](t, n+9), guarded[float32](t, n), guarded[float32](t, 9)
			Fill(z, 3)
			MulAdd(z, x, y[9:], z)
			AddDots(dots, z, y, []int{0, 5, 2, 9, 1, 3, 4, 9, 9})
			halves := guarded[uint16](t, n+9)
			ToF16s(halves, y)
			AddDotsF16(dots, z, halves, []int{0, 5, 2, 9, 1, 3, 9})
			ToBF16s(halves, y)
			AddDotsBF16(dots[4:], z, halves, []int{0, 5, 2, 9, 9})
			return slices.Concat(z, dots)
		})
		requireSetsAgree(t, func() []float64 {
			totals := guarded[float64](t, n)
			Accumulate(totals, guarded[float32](t, n+1)[1:])
			return totals
		})
	}
}

func TestGather(t *testing.T) {
	for _, n := range lengths {
		requireSetsAgree(t, func() []float32 {
			dst := guarded[float32](t, 3*n+2)
			Gather(dst, n+1, guarded[float32](t, n+5), []int{2, 0, 5}, n)
			return dst
		})
	}
	for _, gather := range []func([]float32, int, []uint16, []int, int){GatherF16, GatherBF16} {
		requireSetsAgree(t, func() []float32 {
			const n = 1<<16 - 1
			dst, src := guarded[float32](t, 2*n), guarded[uint16](t, n+1)
			for i := range src {
				src[i] = uint16(i * 31)
			}
			gather(dst, n, src, []int{0, 1}, n)
			return dst
		})
	}
}

func TestTranspose(t *testing.T) {
	for _, n := range lengths {
		requireSetsAgree(t, func() []float32 {
			dst := guarded[float32](t, 5*n-1)
			Transpose(dst, 5, guarded[float32](t, n+9), []int{2, 0, 5, 9}, n)
			return dst
		})
	}
}

func TestNarrowing(t *testing.T) {
	// Each top half is followed by bits at and beside a tie of either format.
	ends := []uint32{0, 0x0fff, 0x1000, 0x1001, 0x3000, 0x7fff, 0x8000, 0x8001, 0xffff}
	x := guarded[float32](t, len(ends)<<16-1)
	for i := range x {
		x[i] = math.Float32frombits(uint32(i/len(ends))<<16 | ends[i%len(ends)])
	}
	check := func(narrow func([]uint16, []float32), widen func([]float32, []uint16)) {
		requireSetsAgree(t, func() []float32 {
			halves, back := guarded[uint16](t, len(x)), guarded[float32](t, len(x))
			narrow(halves, x)
			widen(back, halves)
			return back
		})
	}
	check(ToF16s, FromF16s)
	check(ToBF16s, FromBF16s)
}

func TestEnding(t *testing.T) {
	for _, n := range lengths {
		for present := range 8 {
			requireSetsAgree(t, func() []float32 {
				dst, sums := guarded[float32](t, 3*n+2), guarded[float32](t, 3*n)
				sums[0], sums[n] = nan, inf
				Ending[float32]{
					RowBias: guarded[float32](t, 3)[:present&1*3], ColumnBias: guarded[float32](t, n)[:present>>1&1*n],
					Residual: guarded[float32](t, len(dst))[:present>>2*len(dst)], Scale: 2, Low: -5, High: 9,
				}.Apply(dst, n+1, sums, n, 3, n)
				return dst
			})
		}
	}
}

func TestSlide(t *testing.T) {
	for f := range folds {
		for _, n := range lengths {
			for _, taps := range [][]Tap{nil, {{0, n}, {n / 2, 1}, {n, 0}}} {
				requireSetsAgree(t, func() []float32 {
					dst := guarded[float32](t, 5*n)
					s := Slide{Fold: f, X: guarded[float32](t, 10*n), W: guarded[float32](t, 2*n), Taps: taps, Channels: n, Step: 2 * n}
					if s.X[0] = nan; n%2 == 1 {
						s.Bias, s.Bounds = guarded[float32](t, n), []float32{-5, 9}
					}
					s.Into(dst)
					return dst
				})
			}
		}
	}
}

func TestStream(t *testing.T) {
	for _, n := range append(lengths, 256) {
		for start := range 3 {
			requireSetsAgree(t, func() []float32 {
				dst := guarded[float32](t, n+start)
				Stream(hostmem.Bytes(dst)[start:], hostmem.Bytes(guarded[float32](t, n)))
				return dst
			})
		}
	}
}

func TestNorm(t *testing.T) {
	for _, n := range append(lengths, 208) {
		for form, gate := range []float32{0, nan, 0, nan} {
			requireSetsAgree(t, func() []float32 {
				uniform, channels := form < 2, n
				if uniform {
					channels = Spread
				}
				of := func(skipped int) []float32 { return guarded[float32](t, channels+skipped)[skipped:] }
				m := Norm{Centre: of(1), Factor: of(2), Offset: of(3), Uniform: uniform, Streams: form%3 == 0, Gate: gate}
				x, dy, y, dx := guarded[float32](t, n), guarded[float32](t, n+4)[4:], guarded[float32](t, n), guarded[float32](t, n)
				sums := [][]float32{of(5), of(6), of(7), of(8)}
				x[n/2] = nan
				m.Apply(y, x, []float32{-5, 9}[:form%2*2])
				m.AddMoments(sums[0], sums[1], x)
				m.AddGradientMoments(sums[2], sums[3], x, dy)
				m.InputGradient(dx, x, dy, of(9), of(10))
				return slices.Concat(y, dx, slices.Concat(sums...))
			})
		}
	}
}

func guardedBytes(t *testing.T, n int) []byte {
	bytes := hostmem.Bytes(guarded[uint16](t, (n+1)/2))[n%2:]
	_, _ = rand.NewChaCha8([32]byte{byte(n)}).Read(bytes)
	return bytes
}

func TestCodes(t *testing.T) {
	require.Equal(t, []int32{9, -7, -2}, []int32{Codes{4, false}.At([]byte{0x92}, 1), Codes{4, true}.At([]byte{0x92}, 1), Codes{2, true}.At([]byte{0x92}, 0)})
	for _, c := range []Codes{{2, false}, {2, true}, {4, false}, {4, true}, {8, false}, {8, true}} {
		requireSetsAgree(t, func() (all []float32) {
			for _, n := range lengths {
				for _, first := range []int{0, 1, 4} {
					dst := guarded[float32](t, n)
					c.Decode(dst, guardedBytes(t, ((first+n)*c.Bits+7)/8), first, 3, -0.5)
					all = append(all, dst...)
				}
			}
			for _, group := range []int{32, 64} {
				dots, zeros := guarded[float32](t, 3), guarded[float32](t, 3*128/group)
				c.Dots(dots, guarded[float32](t, 128), guardedBytes(t, 3*128*c.Bits/8), zeros, guarded[float32](t, len(zeros)+1)[1:], group)
				all = append(all, dots...)
			}
			return all
		})
	}
}

func TestRescalingIntegers(t *testing.T) {
	for _, n := range lengths {
		requireSetsAgree(t, func() []float32 {
			sums, x, values, bytes := guarded[int32](t, n), guarded[int32](t, n+1)[1:], guarded[float32](t, n), guardedBytes(t, n)
			AddMultiple(sums, x, -7)
			Fill(values, 0.25)
			ScaleSums(values, sums, values, guarded[float32](t, n), -12, 15)
			ToBytes(bytes, values, 250)
			for _, b := range bytes {
				values = append(values, float32(b))
			}
			return values
		})
	}
}

func TestMultiplyBytes(t *testing.T) {
	inner := []int{0, 1, 2, 3, 4}
	for name := range EachSet {
		lanes, width := Lanes[float32](), PanelWidth[float32]()
		for m := 1; m <= 9 && MultipliesBytes(); m++ {
			n := lanes * (m%7 + 1)
			p := Product[float32]{
				A: guarded[float32](t, 5*m), Inner: inner, InFours: true, Bytes: true, Columns: n,
				B: Panels[float32]{guarded[float32](t, 5*((n+width-1)&-width)), width, 5 * width}, C: Matrix[float32]{guarded[float32](t, m*n), n},
			}
			a, b := hostmem.Bytes(p.A), hostmem.Bytes(p.B.Data)
			copy(a, guardedBytes(t, len(a)))
			copy(b, guardedBytes(t, len(b)))
			var want, got []int32
			for i := range m {
				p.Rows, p.Addends = append(p.Rows, Row{5 * i, i}), []Matrix[float32]{p.C}
				for j := range n {
					sum := int32(math.Float32bits(p.C.Data[i*n+j]))
					for l := range 20 {
						sum += Codes{8, SignedBytes()}.At(a, 20*i+l) * int32(int8(b[4*(j/width*5*width+l/4*width+j%width)+l%4]))
					}
					want = append(want, sum)
				}
			}
			p.Run()
			for _, v := range p.C.Data {
				got = append(got, int32(math.Float32bits(v)))
			}
			require.Equal(t, want, got, "%s: %d×%d", name, m, n)
		}
	}
}
