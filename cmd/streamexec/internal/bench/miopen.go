package bench

import (
	"cmp"
	"slices"
	"strconv"
	"strings"

	"github.com/streamexec/streamexec/dnn"
	"github.com/streamexec/streamexec/executor"
	"github.com/streamexec/streamexec/internal/base/errs"
)

var driverTypes = map[string]executor.DType{"conv": executor.F32, "convfp16": executor.F16, "convbfp16": executor.BF16}

// driverFlag is an option of MIOpenDriver's conv.
type driverFlag struct{ short, long, unset string }

var driverFlags = []driverFlag{
	{"n", "batchsize", "100"}, {"c", "in_channels", "3"}, {"k", "out_channels", "32"}, {"g", "group_count", "1"},
	{"!", "in_d", "32"}, {"H", "in_h", "32"}, {"W", "in_w", "32"},
	{"@", "fil_d", "3"}, {"y", "fil_h", "3"}, {"x", "fil_w", "3"},
	{"$", "pad_d", "0"}, {"p", "pad_h", "0"}, {"q", "pad_w", "0"},
	{"#", "conv_stride_d", "1"}, {"u", "conv_stride_h", "1"}, {"v", "conv_stride_w", "1"},
	{"^", "dilation_d", "1"}, {"l", "dilation_h", "1"}, {"j", "dilation_w", "1"},
	{"%", "trans_output_pad_d", "0"}, {"Y", "trans_output_pad_h", "0"}, {"X", "trans_output_pad_w", "0"},
	{"_", "spatial_dim", "2"}, {"b", "bias", "0"}, {"m", "mode", "conv"}, {"F", "forw", "0"}, {"z", "pad_mode", "default"},
	{"I", "in_layout", ""}, {"f", "fil_layout", ""}, {"O", "out_layout", ""},
	// These do not change the problem.
	{"t", "time", ""}, {"V", "verify", ""}, {"i", "iter", ""}, {"w", "wall", ""}, {"s", "search", ""}, {"S", "solution", ""},
}

// driverLine holds the value of each flag by its long name, and the first error in reading them.
type driverLine struct {
	values map[string]string
	err    error
}

// MIOpenDriver returns a workload for each pass that a command line of MIOpenDriver asks for.
// Whatever comes before the word conv, convfp16 or convbfp16 is ignored.
func MIOpenDriver(text string) ([]Workload, error) {
	words := slices.DeleteFunc(strings.Fields(text), func(word string) bool { return word == `\` })
	start := slices.IndexFunc(words, func(word string) bool { return driverTypes[word] != 0 })
	// In a line for another type, the first match is the value of -m.
	if start < 0 || (start > 0 && slices.Contains([]string{"-m", "--mode"}, words[start-1])) {
		return nil, errs.Invalid("want a MIOpenDriver line for conv, convfp16 or convbfp16")
	}
	line := readDriverLine(words[start+1:])
	c, passes := line.config(driverTypes[words[start]]), line.number("forw", 0)
	if passes > 7 {
		line.fail("-F is %d: want 0 for all passes, or a sum of 1, 2 and 4", passes)
	}
	if line.err != nil {
		return nil, line.err
	}
	var workloads []Workload
	for bit, pass := range []string{forward, dataGrad, filterGrad} {
		if passes == 0 || passes>>bit&1 != 0 {
			workloads = append(workloads, convolution(c, pass))
		}
	}
	return workloads, workloads[0].err
}

func readDriverLine(words []string) *driverLine {
	line := &driverLine{values: map[string]string{}}
	for _, f := range driverFlags {
		line.values[f.long] = f.unset
	}
	for pair := range slices.Chunk(words, 2) {
		switch i := slices.IndexFunc(driverFlags, func(f driverFlag) bool { return pair[0] == "-"+f.short || pair[0] == "--"+f.long }); {
		case i < 0:
			line.fail("%.40q is not a flag of MIOpenDriver's conv that is known here", pair[0])
		case len(pair) < 2:
			line.fail("%s has no value", pair[0])
		default:
			line.values[driverFlags[i].long] = pair[1]
		}
	}
	return line
}

func (l *driverLine) fail(format string, args ...any) {
	l.err = cmp.Or(l.err, errs.Invalid(format, args...))
}

func (l *driverLine) number(name string, least int) int {
	n, err := strconv.Atoi(l.values[name])
	if err != nil || n < least {
		l.fail("--%s is %.40q: want a whole number from %d up", name, l.values[name], least)
		return least
	}
	return n
}

func (l *driverLine) choice(name string, allowed ...string) string {
	if !slices.Contains(allowed, l.values[name]) {
		l.fail("--%s is %.40q: want one of %s", name, l.values[name], strings.Join(allowed, ", "))
	}
	return l.values[name]
}

func (l *driverLine) spatial(prefix string, least int) (values []int) {
	axes := []string{"d", "h", "w"}
	if l.choice("spatial_dim", "2", "3") != "3" {
		axes = axes[1:]
	}
	for _, axis := range axes {
		values = append(values, l.number(prefix+axis, least))
	}
	return values
}

func (l *driverLine) layout() dnn.Layout {
	l.values["in_layout"] = cmp.Or(l.values["in_layout"], "NCHW")
	last := strings.HasSuffix(l.choice("in_layout", "NCHW", "NHWC", "NCDHW", "NDHWC"), "C")
	for _, name := range []string{"fil_layout", "out_layout"} {
		if value := l.values[name]; value != "" && strings.HasSuffix(value, "C") != last {
			l.fail("--%s is %.40q, but all layouts must be that of the input, %s", name, value, l.values["in_layout"])
		}
	}
	if last {
		return dnn.NHWC
	}
	return dnn.NCHW
}

func (l *driverLine) config(t executor.DType) dnn.ConvConfig {
	l.choice("pad_mode", "default")
	c := dnn.ConvConfig{
		Layout: l.layout(), Stride: l.spatial("conv_stride_", 1), Padding: l.spatial("pad_", 0), Dilation: l.spatial("dilation_", 1),
		Groups: l.number("group_count", 1), Bias: l.number("bias", 0) != 0, Transposed: l.choice("mode", "conv", "trans") == "trans",
	}
	shape := func(count, channels int, spatial []int) executor.Shape {
		if c.Layout == dnn.NCHW {
			return t.Shape(slices.Concat([]int{count, channels}, spatial)...)
		}
		return t.Shape(slices.Concat([]int{count}, spatial, []int{channels})...)
	}
	in, out := l.number("in_channels", 1), l.number("out_channels", 1)
	if in%c.Groups != 0 || out%c.Groups != 0 {
		l.fail("%d groups do not divide %d input and %d output channels", c.Groups, in, out)
	}
	c.X, c.W = shape(l.number("batchsize", 1), in, l.spatial("in_", 1)), shape(out, in/c.Groups, l.spatial("fil_", 1))
	if c.Transposed {
		c.W, c.OutputPadding = shape(in, out/c.Groups, l.spatial("fil_", 1)), l.spatial("trans_output_pad_", 0)
	}
	return c
}
