package bench

import (
	"errors"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/streamexec/streamexec/executor"
	"github.com/streamexec/streamexec/internal/testing/testenv"
	"github.com/streamexec/streamexec/tuning"
)

func labels(workloads []Workload, err error) []string {
	if err != nil {
		return []string{err.Error()}
	}
	var list []string
	for _, w := range workloads {
		list = append(list, w.String()+" "+w.DType.String())
	}
	return list
}

const columnMajor = "gemm 16x1760x64 NT f16"

var shapeCases = map[string]string{
	"m,n,k,transpose_a,transpose_b\n1760,16,64,true,false":                                                           columnMajor,
	"\ufeffMy shapes;;\r\n\r\nK;Transpose A;M;N\r\n;;;\r\n64;TRUE; 1760;16\r\n":                                      columnMajor,
	"width\theight\tchannels\tbatch\tfilters\tfilter_w\tfilter_h\tstride_w\tstride_h\n70\t16\t1\t4\t32\t20\t5\t2\t1": "conv 4x16x70x1->32 5x20/1x2 forward f16",
	"m,n,k,transpose_a\r1.760e+03,16.0,64.00,1.0\r":                                                                  columnMajor,
	"\xff\xfe" + strings.Join(strings.Split("m\tn\tk\r\n1\t2\t3", ""), "\x00") + "\x00":                              "gemm 2x1x3",
	"m;n;k\n1.000;1;1":                 `m is "1.000"`,
	"m,n,k\n1.05E+06,1,1":              `m is "1.05e+06"`,
	"m,n,k\n1.5,1,1":                   `m is "1.5"`,
	"PK\x03\x04":                       "save the sheet as CSV",
	"m,n,k\n1,2,3\n\n1,x,3":            `line 4: n is "x"`,
	"m,n,k\n4000000000,1,4000000000\n": "too large",
	"m,n,k\n":                          "no shape after the headings",
	"1,2,3":                            "no row names the columns",
}

func TestShapes(t *testing.T) {
	for text, want := range shapeCases {
		got := labels(Shapes(strings.NewReader(text), executor.F16))
		require.Len(t, got, 1, text)
		assert.Contains(t, got[0], want)
	}
}

func TestDeepBench(t *testing.T) {
	for name, count := range map[string]int{"deepbench/conv.csv": 94, "deepbench/gemm.csv": 160} {
		data, err := os.ReadFile(testenv.Data(t, name))
		require.NoError(t, err)
		workloads, err := Shapes(strings.NewReader(string(data)), executor.F16)
		require.NoError(t, err)
		assert.Len(t, workloads, count)
	}
}

var driverCases = map[string]string{
	"conv -F 1": "conv 100x3x32x32->32 3x3/1 forward f32",
	"MIOpen(HIP): Command [LogCmdConvolution] ./bin/MIOpenDriver convfp16 -n 32 -c 64 -H 56 -W 28 -k 128 -y 1 -x 3 -p 0 -q 1 \\\n" +
		"-u 2 -v 2 -l 1 -j 1 --in_layout NHWC --fil_layout NHWC --out_layout NHWC -m conv -g 2 -F 4 -t 1": "conv 32x56x28x64->128 1x3/2 filter f16",
	"convbfp16 --spatial_dim 3 --in_d 8 -n 1 -F 2": "conv 1x3x8x32x32->32 3x3x3/1 data bf16",
	"convint8 -m conv":    "want a MIOpenDriver line",
	"conv -n":             "-n has no value",
	"conv -n 0":           "--batchsize",
	"conv --frobnicate 1": "not a flag",
	"conv -g 2":           "do not divide",
	"conv -y 40":          "window spans 40",
	"conv --in_layout NHWC --fil_layout NCHW": "all layouts",
}

func TestMIOpenDriver(t *testing.T) {
	for line, want := range driverCases {
		got := labels(MIOpenDriver(line))
		require.Len(t, got, 1, line)
		assert.Contains(t, got[0], want)
	}
}

func TestLibraryWorkloadsRun(t *testing.T) {
	dev, err := executor.Open("host")
	require.NoError(t, err)
	runner, err := NewRunner(dev, tuning.Options{})
	require.NoError(t, err)
	workloads, err := MIOpenDriver("conv -n 2 -c 4 -k 6 -g 2 -H 9 -W 9 -u 2 -Y 1 -b 1 -m trans")
	require.NoError(t, err)
	require.Len(t, workloads, 3)
	for _, name := range Names()[len(patterns):slices.Index(Names(), "resnet50")] {
		named, err := Named(name, dev.Description(), Size{Batch: 1})
		require.NoError(t, err)
		workloads = append(workloads, named[len(named)-1])
	}
	for _, w := range workloads {
		var held closers
		call, err := w.compile(t.Context(), &held, runner.stream, tuning.Options{}, 0)
		require.NoError(t, err, w)
		o, err := runner.newOperands(t.Context(), &held, w, call)
		require.NoError(t, err, w)
		require.NoError(t, call.Run(t.Context(), runner.stream, o.inputs, o.outputs), w)
		require.NoError(t, runner.stream.Synchronize(t.Context()), w)
		held.close(&err)
		require.NoError(t, err)
	}
	require.NoError(t, dev.Close())
}

// checkList holds a parser to giving either work that can be named, or a refusal of the input.
func checkList(t *testing.T, workloads []Workload, err error) {
	if err != nil {
		require.True(t, errors.Is(err, executor.ErrInvalid) || errors.Is(err, errors.ErrUnsupported), err)
		return
	}
	require.NotEmpty(t, labels(workloads, nil))
	for _, w := range workloads {
		require.NoError(t, w.err)
	}
}

func FuzzShapes(f *testing.F) {
	for text := range shapeCases {
		f.Add(text)
	}
	f.Add("width,height,channels,batch,filters,filter_w,filter_h,stride_w,stride_h,pad_w\n9,9,1,1,1,3,3,1,1,99999999999")
	f.Fuzz(func(t *testing.T, text string) {
		workloads, err := Shapes(strings.NewReader(text), executor.F32)
		checkList(t, workloads, err)
	})
}

func FuzzMIOpenDriver(f *testing.F) {
	for line := range driverCases {
		f.Add(line)
	}
	f.Add("conv -n 9223372036854775807 -m trans -g 3 -k 3 -X 5")
	f.Add("conv -_ 3 -! 4 -@ 2 -$ 1 -# 2 -^ 1 -% 1 -m trans -b 1 -I NDHWC -l 2 -j 4611686018427387904")
	f.Fuzz(func(t *testing.T, line string) {
		workloads, err := MIOpenDriver(line)
		checkList(t, workloads, err)
	})
}
