package expr

import (
	"fmt"
	"slices"
	"strings"

	"github.com/streamexec/streamexec/internal/kernel/csource"
)

// These types fill bundle.tmpl.
type (
	bundleText struct {
		Operands []csource.Type
		Parts    []string
		Launches []*launchText
	}
	launchText struct {
		Threads, Blocks int
		Reduces         bool
		Start           start
		Calls           []callText
	}
	callText struct {
		Function string
		Operands []int
		// End is the first block of the next part.
		End int
	}
)

// render gives each part a range of the blocks of one launch. A tiled part has a launch to itself, since it chooses the
// size of its blocks and fills their shared memory.
func (b Bundle) render() ([]Kernel, error) {
	var text bundleText
	for _, shape := range slices.Concat(b.Shapes()) {
		text.Operands = append(text.Operands, storedType(shape.DType))
	}
	common, constants := &launchText{Threads: teamThreads}, csource.Constants{"THREADS": teamThreads, "RESIDENT": 2}
	for i, part := range b.busyParts() {
		own, entry, l, err := part.Program.Simplify().renderPart(common.Blocks)
		if err != nil {
			return nil, err
		}
		if float8, ok := l.constants["AnyFloat8"]; ok {
			constants["AnyFloat8"] = float8
		}
		in := common
		if l.staged != nil {
			in = &launchText{Threads: l.threads}
		}
		if in.Blocks == 0 {
			text.Launches = append(text.Launches, in)
		}
		in.Blocks, in.Reduces = in.Blocks+l.blocks, in.Reduces || l.walk == "reduction.h"
		in.Calls, text.Parts = append(in.Calls, callText{fmt.Sprintf("part%d::%s", i, entry), part.Operands, in.Blocks}), append(text.Parts, own)
	}
	k := Kernel{Name: "bundle"}
	for i, l := range text.Launches {
		l.Start = startOf(l.Blocks, l.Threads)
		k.Launches = append(k.Launches, l.Start.launch(fmt.Sprint("bundle", i), l.Blocks, l.Threads))
	}
	var body strings.Builder
	err := templates().ExecuteTemplate(&body, "bundle.tmpl", text)
	k.Source = csource.New("bundle", constants, append(sourcesOf("totals.h"), body.String())...)
	return []Kernel{k}, err
}

// renderPart returns the source of a simplified program's likeliest layout, for a namespace of its own, and the function
// to call in it. Unless the layout is tiled, its blocks begin at firstBlock.
func (p *Program) renderPart(firstBlock int) (source, entry string, l layout, err error) {
	var bodies []string
	if p.Reduced == nil {
		l = p.layouts()[0]
		text := p.describe(l, pass{outputs: count(len(p.Outputs))})
		text.Part, entry = true, Entry
		bodies, err = p.bodies("program.tmpl", l, text, "access.h")
	} else {
		var t teams
		p, l, t = p.reductionLayout(unsliced)
		text, k := p.describeReduction(l, t)
		text.Part, entry = true, k.Launches[0].Function
		bodies, err = p.bodies("reduction.tmpl", l, text, "access.h", "team.h")
	}
	if err != nil {
		return "", "", l, err
	}
	l.constants["FIRST_BLOCK"] = firstBlock
	// The first body is functions.h, which the parts share.
	return l.constants.Declare() + strings.Join(bodies[1:], "\n"), entry, l, nil
}
