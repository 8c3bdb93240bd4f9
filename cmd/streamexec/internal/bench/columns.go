package bench

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/streamexec/streamexec/dnn"
	"github.com/streamexec/streamexec/executor"
)

// column is one number of a shape.
type column struct {
	// headings are its name and then its other spellings, in order of preference.
	headings []string
	// least is its smallest value, which an optional column has when it is absent or empty.
	least    int
	optional bool
}

func required(headings string) column { return column{headings: strings.Fields(headings), least: 1} }

func optional(least int, headings string) column {
	return column{headings: strings.Fields(headings), least: least, optional: true}
}

// along spells stems for one axis of a window, and last with no axis, since that heading serves both.
func along(axis, stems string) string {
	words := map[string][3]string{"h": {"height", "y", "vertical"}, "w": {"width", "x", "horizontal"}}[axis]
	var headings string
	for stem := range strings.FieldsSeq(stems) {
		headings += fmt.Sprintf("%[1]s_%[2]s %[1]s_%[3]s %[1]s_%[4]s %[5]s_%[1]s ", stem, axis, words[0], words[1], words[2])
	}
	return headings + stems
}

// shapeList is a kind of CSV file, known by its columns.
type shapeList struct {
	columns  []column
	workload func(t executor.DType, v []int) Workload
}

const (
	filterStems   = "filter kernel filter_size kernel_size"
	strideStems   = "stride strides"
	padStems      = "pad padding"
	dilationStems = "dilation dilations"
)

var shapeLists = []shapeList{
	{
		[]column{
			required("m"), required("n"), required("k"),
			optional(0, "transpose_a a_transpose a_transposed trans_a a_trans a_t"),
			optional(0, "transpose_b b_transpose b_transposed trans_b b_trans b_t"),
		},
		func(t executor.DType, v []int) Workload {
			// The sizes are column-major, which in the same memory is the row-major product with its operands swapped.
			return product(t, v[1], v[0], v[2], v[4] != 0, v[3] != 0)
		},
	},
	{
		[]column{
			required("batch batch_size n"), required("height in_h input_h input_height h"), required("width in_w input_w input_width w"),
			required("channels in_channels input_channels c"), required("filters out_channels output_channels k"),
			required(along("h", filterStems) + " r"), required(along("w", filterStems) + " s"),
			required(along("h", strideStems)), required(along("w", strideStems)),
			optional(0, along("h", padStems)), optional(0, along("w", padStems)),
			optional(1, along("h", dilationStems)), optional(1, along("w", dilationStems)),
			optional(1, "groups group_count num_groups group g"), optional(0, "bias"),
		},
		func(t executor.DType, v []int) Workload {
			channels, groups := v[3], v[13]
			c := dnn.ConvConfig{
				X: t.Shape(v[:4]...), W: t.Shape(v[4], v[5], v[6], max(channels/groups, 1)), Stride: v[7:9], Padding: v[9:11], Bias: v[14] != 0,
			}
			// Defaults stay unset, as in the problems that caches already hold.
			if dilation := v[11:13]; slices.Max(dilation) > 1 {
				c.Dilation = dilation
			}
			if groups > 1 {
				c.Groups = groups
			}
			return convolution(c, forward)
		},
	},
}

var joinWords = strings.NewReplacer(" ", "", "_", "", "-", "").Replace

// place returns where the column is in a row of headings, or -1.
func (c column) place(row []string) int {
	for _, heading := range c.headings {
		names := func(cell string) bool {
			return strings.EqualFold(joinWords(strings.TrimSpace(cell)), joinWords(heading))
		}
		if i := slices.IndexFunc(row, names); i >= 0 {
			return i
		}
	}
	return -1
}

// find returns the place of each column in a row of headings, or nil if it is not one.
func (l shapeList) find(row []string) (places []int) {
	for _, c := range l.columns {
		place := c.place(row)
		if place < 0 && !c.optional {
			return nil
		}
		places = append(places, place)
	}
	return places
}

// needs lists the columns that must be there.
func (l shapeList) needs() string {
	var names []string
	for _, c := range l.columns {
		if !c.optional {
			names = append(names, c.headings[0])
		}
	}
	return strings.Join(names, ", ")
}

// unread names the columns that hold something and are at none of the places.
func unread(headings []string, rows [][]string, places []int) (names []string) {
	filled := map[int]bool{}
	for _, row := range rows {
		for i, cell := range row {
			if strings.TrimSpace(cell) != "" && !slices.Contains(places, i) {
				filled[i] = true
			}
		}
	}
	for _, i := range slices.Sorted(maps.Keys(filled)) {
		name := fmt.Sprint("column ", i+1)
		if i < len(headings) {
			name = cmp.Or(strings.TrimSpace(headings[i]), name)
		}
		names = append(names, name)
	}
	return names
}
