package aggregate

import (
	"cmp"
	"context"
	"errors"
	"slices"

	"github.com/streamexec/streamexec/internal/base/errs"
	"github.com/streamexec/streamexec/internal/base/staging"
	"github.com/streamexec/streamexec/internal/format/sniff"
	"github.com/streamexec/streamexec/internal/tune/storekind"
	"github.com/streamexec/streamexec/tuning/store"
)

func prepare(output store.File) (*staging.Output, error) {
	if !output.OnDisk() {
		return nil, errs.Invalid("%s: an embedded or compressed cache can only be read", output.Path)
	}
	if sniff.HasKernelSuffix(output.Path) {
		return nil, errs.Invalid("%s: that suffix is a kernel database's, which this would replace: use .json or .db", output.Path)
	}
	return staging.Prepare(output.Path, storekind.Problems(output.Backend, storekind.Replacing))
}

// write sorts the entries, so that the same ones always make the same file, and a B-tree fills in order.
func write(ctx context.Context, output *staging.Output, backend string, entries []store.Entry) error {
	slices.SortFunc(entries, func(a, b store.Entry) int { return cmp.Or(cmp.Compare(a.Device, b.Device), cmp.Compare(a.Key, b.Key)) })
	return output.Replace(func(temp string) error {
		problems, err := store.OpenProblems(store.File{Path: temp, Backend: backend}, true)
		if err != nil {
			return err
		}
		return errors.Join(problems.Put(entries...), problems.Close(), ctx.Err())
	})
}
