// Package staging writes the files that a user names. Each appears whole or not at all, and takes the place only of
// an empty file or one of its own kind.
package staging

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"github.com/streamexec/streamexec/internal/base/errs"
)

// Output is a file that is going to be written.
type Output struct {
	path string
	kind Kind
	// checked is the file that was found fit to replace.
	checked fs.FileInfo
}

// Prepare finds, before any slow work, what would stop path from being written.
func Prepare(path string, kind Kind, inputs ...string) (*Output, error) {
	o := &Output{path: path, kind: kind}
	if err := Spare(path, inputs...); err != nil {
		return nil, err
	}
	if err := o.check(); err != nil {
		return nil, err
	}
	if o.special() {
		return o, nil
	}
	dir, err := o.newFolder()
	if err != nil {
		return nil, err
	}
	return o, os.Remove(dir)
}

// check reads the file only if it is not the one that it last read.
func (o *Output) check() error {
	now, _ := os.Stat(o.path)
	switch old := o.checked; {
	case now == nil:
		return nil
	case now.IsDir():
		return errs.Invalid("cannot write %s: it is a folder, not a regular file", o.path)
	case os.SameFile(old, now) && old.Size() == now.Size() && old.ModTime().Equal(now.ModTime()):
		return nil
	}
	if err := o.kind.Check(o.path); err != nil {
		return err
	}
	o.checked = now
	return nil
}

// special reports a pipe or a device such as /dev/null, which renaming would replace.
func (o *Output) special() bool {
	info, err := os.Stat(o.path)
	return err == nil && !info.Mode().IsRegular()
}

func (o *Output) target() string {
	if resolved, err := filepath.EvalSymlinks(o.path); err == nil {
		return resolved
	}
	return o.path
}

func (o *Output) newFolder() (string, error) {
	parent := filepath.Dir(o.target())
	dir, err := os.MkdirTemp(parent, ".streamexec-")
	if errors.Is(err, fs.ErrNotExist) {
		return "", errs.Of(err, "cannot write %s: there is no folder %s", o.path, parent)
	}
	if err != nil {
		return "", fmt.Errorf("cannot write %s: %w", o.path, errors.Unwrap(err))
	}
	return dir, nil
}

// Write makes the file hold all that write produces, or else leaves it as it was. It may be a pipe or a device.
func (o *Output) Write(write func(io.Writer) error) error {
	if !o.special() {
		return o.Replace(func(temp string) error { return Create(temp, write) })
	}
	file, err := os.OpenFile(o.path, os.O_WRONLY, 0)
	if err != nil {
		return err
	}
	return errors.Join(buffered(file, write), file.Close())
}

// Create writes a file that must not be there yet, such as the one that [Output.Replace] asks for.
func Create(path string, write func(io.Writer) error) error {
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o666)
	if err != nil {
		return err
	}
	return errors.Join(buffered(file, write), file.Sync(), file.Close())
}

func buffered(w io.Writer, write func(io.Writer) error) error {
	buffer := bufio.NewWriter(w)
	if err := write(buffer); err != nil {
		return err
	}
	return buffer.Flush()
}

// Replace has write make a file of the same name in a new folder beside the output, and then moves it into place.
func (o *Output) Replace(write func(temp string) error) (err error) {
	if o.special() {
		return errs.Invalid("cannot write %s: it is not a regular file", o.path)
	}
	dir, err := o.newFolder()
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, os.RemoveAll(dir)) }()
	temp := filepath.Join(dir, filepath.Base(o.path))
	if err := write(temp); err != nil {
		return errs.Of(err, "%s", strings.ReplaceAll(err.Error(), temp, o.path))
	}
	// Another output of the same command, or another program, may have taken the name meanwhile.
	if err := o.check(); err != nil {
		return err
	}
	if old, err := os.Stat(o.path); err == nil {
		if err := os.Chmod(temp, old.Mode().Perm()); err != nil {
			return err
		}
	}
	return install(temp, o.target())
}

// install takes away SQLite's files beside the target, which SQLite would apply to a new database and so ruin it.
// They go beside temp, and come back if the old database stays.
func install(temp, target string) (err error) {
	if BeginsWith("SQLite format 3\x00")(temp) != nil {
		return os.Rename(temp, target)
	}
	for _, suffix := range []string{"-journal", "-wal", "-shm"} {
		switch failure := os.Rename(target+suffix, temp+suffix); {
		case errors.Is(failure, fs.ErrNotExist):
			continue
		case failure != nil:
			return failure
		}
		defer func() {
			if err != nil {
				err = errors.Join(err, os.Rename(temp+suffix, target+suffix))
			}
		}()
	}
	return os.Rename(temp, target)
}
