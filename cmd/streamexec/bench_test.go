package main

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

type benchJSON struct {
	Device  map[string]any
	Results []map[string]any
}

func benchOnHost(t *testing.T, args ...string) outcome {
	return invoke(t, append([]string{"bench", "--platform", "host"}, args...)...)
}

func TestBenchReportsBothSides(t *testing.T) {
	clearSettings(t)
	t.Setenv("TF_ROCM_FUSION_DISABLE_ADDNRELUGRAD", "1")
	report := decode[benchJSON](t, benchOnHost(t, "--workload", "addrelu", "--workload", "addnrelugrad", "--batch", "1", "--dtype", "bf16", "--json").succeeded(t))
	assert.Equal(t, "host", report.Device["platform"])
	require.Len(t, report.Results, 2)
	for _, r := range report.Results {
		assert.Equal(t, "1x56x56x256", r["shape"])
		assert.Equal(t, "bf16", r["dtype"])
		assert.EqualValues(t, 2, r["unfused_launches"])
		assert.Contains(t, r, "max_error")
		for _, key := range []string{"unfused_us", "fused_us", "floor_us"} {
			assert.Positive(t, r[key], key)
		}
	}
	assert.EqualValues(t, 1, report.Results[0]["fused_launches"])
	assert.EqualValues(t, 2, report.Results[1]["fused_launches"], "its pattern is disabled")
}

func TestBenchModel(t *testing.T) {
	clearSettings(t)
	table := benchOnHost(t, "--model", blockModel, "--batch", "3").succeeded(t)
	assert.Regexp(t, `\nblock.onnx +3x1x2x2 +f32 .* 3 -> 2 `, table)
	assert.NotContains(t, table, "addrelu")
	assert.Regexp(t, `\nblock.onnx +1x1x2x2 +bf16 .* 5 -> 3 `, benchOnHost(t, "--model", blockModel, "--dtype", "bf16").succeeded(t), "a cast at each end, of which the last joins its neighbour")
}

func TestBenchRefuses(t *testing.T) {
	for message, c := range map[string]struct {
		status int
		args   []string
	}{
		`unknown workload "relu"`: {exitUsage, []string{"--workload", "relu"}},
		`--dtype is "i8"`:         {exitUsage, []string{"--dtype", "i8"}},
		"--batch is 0":            {exitUsage, []string{"--batch", "0"}},
		"too large":               {exitFailure, []string{"--batch", "1000000000000000"}},
		"absent.onnx":             {exitFailure, []string{"--model", "absent.onnx"}},
	} {
		got := benchOnHost(t, c.args...)
		assert.Equal(t, c.status, got.status, message)
		assert.Contains(t, got.stderr, message)
		assert.Empty(t, got.stdout)
	}
}
