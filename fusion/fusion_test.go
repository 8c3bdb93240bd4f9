package fusion

import (
	"cmp"
	"encoding/json"
	"log"
	"maps"
	"os"
	"reflect"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/streamexec/streamexec/graph"
	"github.com/streamexec/streamexec/internal/compiler/fuse"
	"github.com/streamexec/streamexec/internal/compiler/ir"
	"github.com/streamexec/streamexec/internal/testing/testenv"
)

func TestMain(m *testing.M) {
	for _, entry := range os.Environ() {
		if name, _, _ := strings.Cut(entry, "="); strings.HasPrefix(name, "TF_") {
			_ = os.Unsetenv(name)
		}
	}
	m.Run()
}

// everyPattern adds a group of each pattern to v, with a node that nothing fuses after each.
func everyPattern(g builder, v value) value {
	vector, filter, side := g.of(3), g.of(3, 1, 1, 3), g.image()
	conv := func(v value) value { return g.Conv(v, filter, graph.ConvOptions{}) }
	norm := func(v value) value { return g.BatchNorm(v, vector, vector, vector, vector, graph.BatchNormOptions{}) }
	for _, group := range []func(v value) value{
		func(v value) value { return g.Relu(norm(conv(v))) },
		func(v value) value { return g.Relu(g.Add(g.Add(conv(v), vector), side)) },
		func(v value) value { return g.Relu(g.Add(conv(v), vector)) },
		func(v value) value { return g.Add(conv(v), vector) },
		func(v value) value { return g.Relu(conv(v)) },
		func(v value) value { return g.Relu(g.Add(norm(v), side)) },
		func(v value) value { return g.Relu(norm(v)) },
		func(v value) value { return g.product(g.Softmax(g.product(v, side), -1), side) },
		func(v value) value { return g.LayerNorm(g.Add(v, side), graph.LayerNormOptions{}) },
		g.spelledRMSNorm, g.spelledSoftmax, g.spelledGELU,
		func(v value) value { return g.Gelu(g.Add(g.product(v, side), vector)) },
		func(v value) value { return g.Relu(g.Add(v, side)) },
		func(v value) value { return g.ReluGrad(g.AddN(v, side), side) },
		func(v value) value { return g.Add(g.Mul(v, side), side) },
		func(v value) value { return g.Div(v, g.ReduceSum(g.Abs(v), lastAxis)) },
		func(v value) value { return g.Sin(g.Cos(v)) },
	} {
		v = g.CumSum(group(v), 0, graph.ScanOptions{})
	}
	return v
}

func once(g builder) value { return everyPattern(g, g.image()) }

var all = counts{
	"cbna": 1, "convadd": 1, "cba": 1, "convbias": 1, "convact": 1,
	"bnadd": 1, "bna": 1, "attention": 1, "addnorm": 1, "layernorm": 1,
	"softmax": 1, "matmul": 1, "gelu": 1, "addrelu": 1, "addnrelugrad": 1, "fma": 1, "reduction": 1, "chain": 1,
}

func fusions(t *testing.T, opts Options) counts {
	_, report := apply(t, opts, once)
	return report.Fusions
}

func TestOffByDefault(t *testing.T) {
	_, report := apply(t, Options{}, once)
	text, err := json.Marshal(report)
	require.NoError(t, err)
	assert.JSONEq(t, `{"enabled": false, "fusions": {}, "groups": [], "skipped": []}`, string(text))
}

func TestEachVariableStopsItsOwnPattern(t *testing.T) {
	t.Setenv("TF_ROCM_FUSION_ENABLE", " True ")
	assert.Equal(t, all, fusions(t, Options{}))
	assert.Empty(t, fusions(t, Options{Enable: Off}))
	for name := range all {
		var forced Options
		reflect.ValueOf(&forced).Elem().FieldByNameFunc(func(field string) bool { return strings.EqualFold(field, name) }).Set(reflect.ValueOf(On))
		t.Run(name, func(t *testing.T) {
			variable, want := "TF_ROCM_FUSION_DISABLE_"+strings.ToUpper(name), maps.Clone(all)
			if name == "fma" {
				variable = "TF_ROCM_FMA_DISABLE"
			}
			t.Setenv(variable, "1")
			delete(want, name)
			_, report := apply(t, Options{}, once)
			assert.Equal(t, want, report.Fusions)
			require.Len(t, report.Skipped, 1)
			assert.Equal(t, "disabled by "+variable, report.Skipped[0].Reason)
			assert.Equal(t, all, fusions(t, forced))
		})
	}
}

func TestMalformedVariables(t *testing.T) {
	for _, variable := range []string{"TF_ROCM_FUSION_ENABLE", "TF_ROCM_FUSION_DISABLE_BNA", "TF_ROCM_FUSION_DUMP_GRAPH_AFTER", "TF_CPP_MIN_VLOG_LEVEL"} {
		t.Run(variable, func(t *testing.T) {
			t.Setenv(variable, "yes")
			_, _, err := Apply(graph.New(), Options{})
			assert.ErrorContains(t, err, variable)
		})
	}
}

func TestLogs(t *testing.T) {
	logged := func(opts Options) string {
		var text strings.Builder
		defer log.SetOutput(log.Writer())
		log.SetOutput(&text) // where slog's default logger writes
		fusions(t, opts)
		return text.String()
	}
	fuse.Announced = sync.Once{}
	assert.Empty(t, logged(Options{}))
	assert.Contains(t, logged(Options{Enable: On}), "INFO ROCm Fusion is enabled.\n")
	assert.Empty(t, logged(Options{Enable: On}))

	t.Setenv("TF_CPP_MIN_VLOG_LEVEL", "2")
	t.Setenv("TF_ROCM_FUSION_DUMP_GRAPH_BEFORE", "1")
	t.Setenv("TF_ROCM_FUSION_DUMP_GRAPH_AFTER", "1")
	assert.Regexp(t, `(?s)before fusion:.*= Conv\(.*INFO fused pattern=cba.*not fused pattern=bna.*disabled in the options.*after fusion:.*cba\{Conv Add Relu\}`,
		logged(Options{Enable: On, BNA: Off}))
	assert.Empty(t, logged(Options{Enable: On, Verbose: Off, DumpBefore: Off, DumpAfter: Off}))
}

func TestAHundredThousandNodes(t *testing.T) {
	g, repeats := builder{graph.New()}, 0
	v := g.image()
	for ; len((*ir.Graph)(g.Graph).Nodes()) < 100_000; repeats++ {
		v = everyPattern(g, v)
	}
	g.Output("y", v)
	// The best of a few tries, since other tests share the machine.
	best := time.Hour
	for try := 0; try < 3 && best > budget; try++ {
		start, used := time.Now(), testenv.ProcessorTime()
		_, report, err := Apply(g.Graph, Options{Enable: On})
		// The clock counts their turns too, and processor time counts the collector's on other cores.
		best = min(best, time.Since(start), cmp.Or(testenv.ProcessorTime()-used, best))
		require.NoError(t, err)
		require.Equal(t, len(all)*repeats, len(report.Groups))
	}
	t.Log(best)
	assert.Less(t, best, budget)
}
