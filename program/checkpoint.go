package program

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"math"
	"slices"
	"strconv"
	"strings"

	"github.com/streamexec/streamexec/executor"
	"github.com/streamexec/streamexec/internal/base/errs"
	"github.com/streamexec/streamexec/internal/compiler/ir"
	"github.com/streamexec/streamexec/internal/format/pieces"
	"github.com/streamexec/streamexec/internal/format/safetensors"
)

// Each file that Save writes states its format in its metadata. A release reads its own and all earlier ones.
const (
	checkpointKey    = "streamexec.format"
	checkpointFormat = 1
)

// SaveOptions shapes a saved set of variables.
type SaveOptions struct {
	// ShardSize is the most bytes of tensors in one shard, unless a single tensor is larger. It is 4 GiB if it is 0.
	// It applies only to a path that ends in .json.
	ShardSize int64
}

// Save waits for the stream, and writes the variables to a safetensors file, a piece at a time. A path that ends
// in .json, such as "model.safetensors.index.json", becomes the index of shards that lie beside it.
//
// What was at the path stays whole until all is written, and is replaced only if it is of the same kind.
// It is an error to save no variables, as there are after [Variables.Free].
func (v Variables) Save(ctx context.Context, s *executor.Stream, path string, opts SaveOptions) error {
	const name = "program: save variables"
	if err := v.checkForCopy(ctx); err != nil {
		return errs.In(name, err)
	}
	if len(v) == 0 {
		return errs.Invalid("%s: there are none to write to %s: save them before they are freed", name, path)
	}
	if path == "" {
		return errs.Invalid("%s: the path is empty", name)
	}
	if opts.ShardSize < 0 || opts.ShardSize > 0 && !safetensors.IsIndex(path) {
		return errs.Invalid("%s: a ShardSize must be above 0 and needs a path that ends in .json, but is %d for %s", name, opts.ShardSize, path)
	}
	contents := safetensors.Contents{
		Shapes:   map[string]executor.Shape{},
		Metadata: map[string]string{checkpointKey: strconv.Itoa(checkpointFormat)},
		Elements: func(w io.Writer, name string) error { return pieces.Download(ctx, s, w, v[name].Buffer()) },
	}
	for name, t := range v {
		contents.Shapes[name] = t.Shape()
	}
	return errs.In(name, safetensors.Save(path, contents, int(min(cmp.Or(opts.ShardSize, 4<<30), math.MaxInt))))
}

// Restore fills each of the variables, in stream order, from the tensor of its name in a safetensors file or in the
// shards of a .json index. Programs that were compiled with them see the new values.
//
// If the file lacks one, or has another shape for it, none is changed. The file may hold more tensors than these.
func (v Variables) Restore(ctx context.Context, s *executor.Stream, path string) error {
	err := withCheckpoint(path, func(file *safetensors.File) error {
		if err := v.checkForCopy(ctx); err != nil {
			return err
		}
		if len(v) == 0 {
			return errs.Invalid("there are no variables to fill: allocate them first, or use LoadVariables")
		}
		if err := v.findCounts(file); err != nil {
			return err
		}
		for _, name := range slices.Sorted(maps.Keys(v)) {
			switch stored, ok := file.Tensors[name]; {
			case !ok:
				return errs.Invalid("there is no tensor %q among its %d", name, len(file.Tensors))
			case !stored.Shape.Equal(v[name].Shape()):
				return errs.Invalid("tensor %q is %v, but the variable is %v", name, stored.Shape, v[name].Shape())
			}
		}
		return v.fill(ctx, s, file)
	})
	return errs.In("program: restore variables", err)
}

// findCounts gives the file each of AdamW's counts of steps that it has under another parameter's name, because the
// parameters had another order when it was saved.
func (v Variables) findCounts(file *safetensors.File) error {
	isCount := func(name string) bool {
		parameter, ok := strings.CutSuffix(name, ir.StepsSuffix)
		return ok && v[parameter+ir.SecondMomentSuffix] != nil
	}
	var spare []string
	values := map[string]bool{}
	for _, name := range slices.Sorted(maps.Keys(file.Tensors)) {
		if stored := file.Tensors[name]; v[name] == nil && isCount(name) && stored.Shape.Equal(executor.I64.Shape()) {
			data, err := io.ReadAll(stored.Reader())
			if err != nil {
				return fmt.Errorf("tensor %q: %w", name, err)
			}
			spare, values[string(data)] = append(spare, name), true
		}
	}
	for _, name := range slices.Sorted(maps.Keys(v)) {
		if _, stored := file.Tensors[name]; stored || !isCount(name) || len(spare) == 0 {
			continue
		}
		if len(values) > 1 {
			return errs.Invalid("there is no tensor %q, and the counts %q differ: use LoadVariables, which leaves the choice to the graph", name, spare)
		}
		file.Tensors[name] = file.Tensors[spare[0]]
	}
	return nil
}

// LoadVariables uploads every tensor of a safetensors file, or of the shards of a .json index, a piece at a time and
// in stream order. The file may come from [Variables.Save] or from any other program.
func LoadVariables(ctx context.Context, s *executor.Stream, path string) (Variables, error) {
	v := Variables{}
	err := withCheckpoint(path, func(file *safetensors.File) error {
		if err := v.checkForCopy(ctx); err != nil {
			return err
		}
		for name, stored := range file.Tensors {
			t, err := executor.NewTensor(s, stored.Shape)
			if err != nil {
				return fmt.Errorf("tensor %q: %w", name, err)
			}
			v[name] = t
		}
		return v.fill(ctx, s, file)
	})
	if err != nil {
		return nil, errs.In("program: load variables", errors.Join(err, v.Free()))
	}
	return v, nil
}

func (v Variables) checkForCopy(ctx context.Context) error {
	if ctx == nil {
		return errs.Invalid("the context is nil")
	}
	for _, name := range slices.Sorted(maps.Keys(v)) {
		if t := v[name]; t == nil || !t.Contiguous() {
			return errs.Invalid("variable %q must be a contiguous tensor", name)
		}
	}
	return nil
}

func (v Variables) fill(ctx context.Context, s *executor.Stream, file *safetensors.File) error {
	for _, name := range slices.Sorted(maps.Keys(v)) {
		if err := pieces.Upload(ctx, s, v[name].Buffer(), file.Tensors[name].Reader()); err != nil {
			return fmt.Errorf("tensor %q: %w", name, err)
		}
	}
	return nil
}

func withCheckpoint(path string, use func(*safetensors.File) error) error {
	file, err := safetensors.Open(path)
	if err != nil {
		return err
	}
	defer func() { _ = file.Close() }()
	if stated, ours := file.Metadata[checkpointKey]; ours {
		if format, err := strconv.Atoi(stated); err != nil || format > checkpointFormat {
			return errs.Unsupported("%s: it has format %q, but this release reads up to %d: use a newer one", path, stated, checkpointFormat)
		}
	}
	return errs.In(path, use(file))
}
