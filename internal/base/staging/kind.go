package staging

import (
	"errors"
	"fmt"
	"io"
	"os"
	"strings"

	"github.com/streamexec/streamexec/internal/base/errs"
)

// Kind is a format that is written.
type Kind struct {
	// Name has its article, as in "a problem cache".
	Name string
	// Recognise says why a file that is not empty is of another kind.
	Recognise func(path string) error
}

// Check fails if path is a file that holds something of another kind.
func (k Kind) Check(path string) error {
	if info, _ := os.Stat(path); info == nil || !info.Mode().IsRegular() || info.Size() == 0 {
		return nil
	}
	if err := k.Recognise(path); err != nil {
		reason := strings.TrimPrefix(err.Error(), path+": ")
		return errs.Of(err, "will not write over %s, which is not %s (%s): remove it, or name another file", path, k.Name, reason)
	}
	return nil
}

// Spare fails if path is one of the inputs, under any name.
func Spare(path string, inputs ...string) error {
	output, _ := os.Stat(path)
	if output == nil || !output.Mode().IsRegular() {
		return nil
	}
	for _, input := range inputs {
		if info, err := os.Stat(input); err == nil && os.SameFile(output, info) {
			return errs.Invalid("will not write over %s, which is the input %s: name another file", path, input)
		}
	}
	return nil
}

// BeginsWith recognises the files that have a prefix.
func BeginsWith(prefix string) func(path string) error {
	return func(path string) error {
		file, err := os.Open(path)
		if err != nil {
			return err
		}
		start, err := io.ReadAll(io.LimitReader(file, int64(len(prefix))))
		if err == nil && string(start) != prefix {
			err = fmt.Errorf("it begins with %.16q", start)
		}
		return errors.Join(err, file.Close())
	}
}
