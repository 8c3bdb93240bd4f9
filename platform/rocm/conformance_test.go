package rocm

import (
	"context"
	"maps"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/streamexec/streamexec/conformance"
	"github.com/streamexec/streamexec/executor"
	"github.com/streamexec/streamexec/executor/driver"
	"github.com/streamexec/streamexec/internal/testing/amdtest"
	"github.com/streamexec/streamexec/internal/testing/devicetest"
)

func TestConformanceWithPortableKernels(t *testing.T) {
	simulate(t, func(t *testing.T) {
		dev, _ := devicetest.Open(t, "rocm:1")
		cases := smallCases()
		offered := portableCandidates(t, dev, cases)
		ran := conform(t, dev, cover(cases, func(c conformance.Case) []string { return append(traits(c), offered[c.Name]...) }))
		all := slices.Concat(slices.Collect(maps.Values(offered))...)
		require.NotEmpty(t, all)
		assert.Subset(t, ran, all)
	})
}

// The two kinds of candidate each have a run of their own, so this one is about mixing them: in tuning and in fusion.
func TestConformanceWithStandInLibraries(t *testing.T) {
	t.Parallel()
	amdtest.Run(t, amdtest.StandIns, func(t *testing.T) {
		dev, _ := devicetest.Open(t, "rocm:0")
		cases := slices.DeleteFunc(smallCases(), func(c conformance.Case) bool {
			mixes := strings.HasPrefix(c.Name, "fusion/") || strings.HasSuffix(c.Name, "/tuned") || c.Operation == "blas/gemm"
			return !mixes && !strings.HasPrefix(c.Name, "executor/") && !amdtest.Exhaustive()
		})
		ran := strings.Join(conform(t, dev, cover(cases, traits)), "\n")
		assert.Contains(t, ran, " miopen/")
		assert.Contains(t, ran, " rocblas/")
	})
}

// smallCases leaves out those that only RCCL or rocRAND can run, since each of these has a test of its own.
func smallCases() []conformance.Case {
	return slices.DeleteFunc(conformance.Cases(), func(c conformance.Case) bool {
		return c.Size != conformance.Small || strings.HasPrefix(c.Name, "collective/") || strings.HasSuffix(c.Name, "/vendor-statistics")
	})
}

// traits lists what a case covers: its operation with its type, and with its layout. The runtime's cases compile
// little, so each is a trait of its own, as every case is in an exhaustive run.
func traits(c conformance.Case) []string {
	parts := strings.Split(c.Name, "/")
	if parts[0] == "executor" || parts[0] == "kernels" || amdtest.Exhaustive() {
		return []string{c.Name}
	}
	all := []string{c.Operation + " " + c.DType.String()}
	for _, part := range parts {
		switch part {
		case "nhwc", "nchw", "residual-mask", "both-passes":
			all = append(all, c.Operation+" "+part)
		case "captured", "misaligned", "no-workspace", "tuned", "in-place":
			all = append(all, parts[0]+" "+part)
		}
	}
	return all
}

// cover returns few cases that together have every trait, since each costs the rig several compilations.
func cover(cases []conformance.Case, traitsOf func(conformance.Case) []string) (chosen []conformance.Case) {
	covered := map[string]bool{}
	gain := func(c conformance.Case) int {
		return len(slices.DeleteFunc(traitsOf(c), func(trait string) bool { return covered[trait] }))
	}
	for {
		best := slices.MaxFunc(cases, func(a, b conformance.Case) int { return gain(a) - gain(b) })
		if gain(best) == 0 {
			return chosen
		}
		chosen = append(chosen, best)
		for _, trait := range traitsOf(best) {
			covered[trait] = true
		}
	}
}

func candidatesOf(c conformance.Case, result conformance.Result) (names []string) {
	for _, name := range result.Candidates {
		names = append(names, c.Operation+" "+name)
	}
	return names
}

// conform runs cases, and returns the candidates that ran.
func conform(t *testing.T, dev *executor.Device, cases []conformance.Case) (ran []string) {
	for i, result := range conformance.Run(t.Context(), dev, cases, conformance.Options{}) {
		assert.Equal(t, conformance.Passed, result.Status, result.String())
		ran = append(ran, candidatesOf(cases[i], result)...)
	}
	require.NoError(t, dev.Synchronize(t.Context()))
	assert.Zero(t, dev.MemoryStats().InUse, "bytes that the cases did not free")
	slices.Sort(ran)
	ran = slices.Compact(ran)
	t.Logf("%d cases ran %q", len(cases), ran)
	return ran
}

// portableCandidates learns what each library's case would run on a device, from a double of it that compiles nothing.
func portableCandidates(t *testing.T, dev *executor.Device, cases []conformance.Case) map[string][]string {
	require.NoError(t, executor.Register("double", double{devicetest.NewFake(t), dev.Description()}))
	dry, _ := devicetest.Open(t, "double")
	offered := map[string][]string{}
	for _, c := range cases {
		// A loop would never end on a device that computes nothing.
		if !strings.HasPrefix(c.Name, "executor/") && !strings.HasPrefix(c.Name, "kernels/") && !strings.HasSuffix(c.Operation, "/while") {
			offered[c.Name] = candidatesOf(c, c.Run(t.Context(), dry))
		}
	}
	return offered
}

type double struct {
	*devicetest.Fake
	desc driver.Description
}

func (d double) Open(int) (driver.Device, error) { return d, nil }
func (d double) Description() driver.Description { return d.desc }

// productKernels matches the macro that pastes together the names of a product's kernels.
var productKernels = regexp.MustCompile(`PRODUCT_KERNELS\((\w+)\)`)

// Compile splits the source into words, among which the fake looks for kernels.
func (double) Compile(_ context.Context, src driver.Source) ([]byte, error) {
	return []byte(strings.ReplaceAll(productKernels.ReplaceAllString(src.Code, "mma_$1 mma_${1}_merge"), "(", " ")), nil
}
