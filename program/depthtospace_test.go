package program_test

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/streamexec/streamexec/executor"
	"github.com/streamexec/streamexec/graph"
	"github.com/streamexec/streamexec/program"
	"github.com/streamexec/streamexec/tuning"
)

func TestDepthToSpace(t *testing.T) {
	all := functions{}
	for _, adjacent := range []bool{false, true} {
		for _, layout := range []graph.Layout{graph.NHWC, graph.NCHW} {
			all[fmt.Sprint(layout, adjacent)] = func(f *function) graph.Value {
				return f.DepthToSpace(f.x(1, 8, 1, 8), 2, graph.DepthToSpaceOptions{Layout: layout, Adjacent: adjacent})
			}
		}
		r, g, opts := newRig(t, "host"), graph.New(), graph.ConvOptions{Layout: graph.NCHW}
		x := g.Conv(g.Input("x", f32(2, 3, 2, 5)), g.Input("w", f32(12, 3, 1, 1)), opts)
		x = g.DepthToSpace(x, 2, graph.DepthToSpaceOptions{Layout: graph.NCHW, Adjacent: adjacent})
		outputAll(g, g.Conv(x, g.Input("v", f32(2, 3, 1, 1)), opts))
		last := r.compile(g, program.Options{ChannelsLast: tuning.On, Streams: 1})
		requireClose(t, r.run(r.compile(g, program.Options{ChannelsLast: tuning.Off})), r.run(last))
		var operations []string
		for _, step := range last.Report().Steps {
			operations = append(operations, step.Operation)
		}
		assert.Equal(t, []string{"Transpose", "Conv", "DepthToSpace", "Conv", "Transpose"}, operations)
	}
	checkDifferences(t, executor.F64, all)

	for want, c := range map[string]struct {
		dims  []int
		block int
	}{"takes 4 axes": {[]int{4, 4}, 2}, "a side of 0": {[]int{1, 1, 1, 4}, 0}, "does not divide": {[]int{1, 1, 1, 6}, 2}} {
		g := graph.New()
		g.DepthToSpace(g.Input("x", f32(c.dims...)), c.block, graph.DepthToSpaceOptions{})
		assert.ErrorContains(t, g.Err(), want)
	}
}
