package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"

	"github.com/spf13/cobra"
	"golang.org/x/sync/errgroup"

	"github.com/streamexec/streamexec/executor"
	"github.com/streamexec/streamexec/fusion"
	"github.com/streamexec/streamexec/internal/compiler"
	"github.com/streamexec/streamexec/onnx"
	"github.com/streamexec/streamexec/program"
	"github.com/streamexec/streamexec/tuning"
)

// mostShapes bounds those that ranges may hold, since each is planned.
const mostShapes = 1 << 17

// dimFlag holds the lowest and the highest size of each dimension that was given to --dim.
type dimFlag map[string][2]int

func addDimFlag(cmd *cobra.Command, f *dimFlag) {
	*f = dimFlag{}
	cmd.Flags().Var(f, "dim", "a model's symbolic dimension as `NAME=SIZE` or NAME=LOW..HIGH; any other has size 1")
}

// Type is that of the flag as it was released, whose arguments it still takes.
func (f *dimFlag) Type() string   { return "stringToInt" }
func (f *dimFlag) String() string { return "" }

func (f *dimFlag) Set(arg string) error {
	for item := range strings.SplitSeq(arg, ",") {
		name, sizes, _ := strings.Cut(item, "=")
		first, last, ranged := strings.Cut(sizes, "..")
		if !ranged {
			last = first
		}
		low, errLow := strconv.Atoi(first)
		high, errHigh := strconv.Atoi(last)
		if name == "" || cmp.Or(errLow, errHigh) != nil || low < 0 || high < low {
			return errors.New("want NAME=SIZE, or NAME=LOW..HIGH with 0 <= LOW <= HIGH")
		}
		(*f)[name] = [2]int{low, high}
	}
	return nil
}

// ends returns the lowest sizes and then the highest, or only those if there is no range.
func (f *dimFlag) ends() []map[string]int {
	low, high := map[string]int{}, map[string]int{}
	for name, r := range *f {
		low[name], high[name] = r[0], r[1]
	}
	return slices.CompactFunc([]map[string]int{low, high}, maps.Equal)
}

// count returns how many shapes the ranges hold, or some number past mostShapes.
func (f *dimFlag) count() int {
	count := 1
	for _, r := range *f {
		count = min(count*(min(r[1]-r[0], mostShapes)+1), mostShapes+1)
	}
	return count
}

// shape returns the i'th of them.
func (f *dimFlag) shape(i int) map[string]int {
	sizes := map[string]int{}
	for _, name := range slices.Sorted(maps.Keys(*f)) {
		low, span := (*f)[name][0], (*f)[name][1]-(*f)[name][0]+1
		sizes[name], i = low+i%span, i/span
	}
	return sizes
}

// withSizes returns bindings in which some dimensions have other sizes.
func withSizes(b onnx.Bindings, inputs []onnx.Port, sizes map[string]int) onnx.Bindings {
	maps.Copy(b.Dims, sizes)
	for _, in := range inputs {
		for axis := range b.Shapes[in.Name].Dims {
			if size, ok := sizes[in.Dims[axis].Name]; ok {
				b.Shapes[in.Name].Dims[axis] = size
			}
		}
	}
	return b
}

// compileRanges gives the cache every kernel that a session needs at any size in the ranges.
func (f *workloadFlags) compileRanges(ctx context.Context, dev *executor.Device, opts tuning.Options, fuse fusion.Options, stderr io.Writer) error {
	if f.dims.count() == 1 || !compiler.Compiles(dev) {
		return nil
	}
	if f.dims.count() > mostShapes {
		return usageError("the ranges of --dim hold more than %d shapes: narrow them", mostShapes)
	}
	bar := newProgress(stderr, len(f.models)*len(fusionSettings(fuse))*f.dims.count())
	defer func() { _ = bar.Finish() }()
	for _, path := range f.models {
		model, err := onnx.Load(path)
		if err != nil {
			return err
		}
		for _, enable := range fusionSettings(fuse) {
			options := program.Options{Tuning: opts, Fusion: fusion.Options{Enable: enable}, Precision: f.size.DType, KeepFloat32: f.keep, Weights: f.weights, Products: f.products}
			if err := f.prepareAll(ctx, dev, model, options, func() { _ = bar.Add(1) }); err != nil {
				return err
			}
		}
	}
	return nil
}

// prepareAll passes over sizes that the model refuses, as it does a mask that is not as long as its tokens.
func (f *workloadFlags) prepareAll(ctx context.Context, dev *executor.Device, model *onnx.Model, opts program.Options, done func()) error {
	session, err := model.NewSession(ctx, dev, opts)
	if err != nil {
		return err
	}
	others := map[string]int{}
	for _, in := range model.Inputs() {
		for _, d := range in.Dims {
			if d.Size < 0 && d.Name != "" {
				others[d.Name] = 1
			}
		}
	}
	if symbol := batchSymbol(model.Inputs()); symbol != "" {
		others[symbol] = max(f.size.Batch, 1)
	}
	var refused atomic.Int64
	workers, ctx := errgroup.WithContext(ctx)
	workers.SetLimit(runtime.GOMAXPROCS(0))
	for i := 0; i < f.dims.count() && ctx.Err() == nil; i++ {
		workers.Go(func() error {
			defer done()
			sizes := maps.Clone(others)
			maps.Copy(sizes, f.dims.shape(i))
			err := session.Prepare(ctx, sizes)
			if err == nil || errors.Is(err, executor.ErrInvalid) && refused.Add(1) < int64(f.dims.count()) {
				return nil
			}
			return fmt.Errorf("at the sizes %v: %w", sizes, err)
		})
	}
	return errors.Join(workers.Wait(), session.Close())
}
