// Package rtc drives a run-time compiler through the functions that NVRTC and hipRTC have in common.
package rtc

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"strings"

	"github.com/streamexec/streamexec/executor/driver"
	"github.com/streamexec/streamexec/internal/base/errs"
	"github.com/streamexec/streamexec/internal/base/logs"
	"github.com/streamexec/streamexec/internal/native/cabi"
	"github.com/streamexec/streamexec/internal/native/gpuhost"
)

// Compiler is a library's functions for programs, whose handles are P.
type Compiler[P any] struct {
	Create  func(program *P, code, name string, headers int32, contents, names **byte) error
	Build   func(program P, count int32, options **byte) error
	Destroy func(*P) error
	Log     Output[P]
	// BadSource is the status with which Build blames the source.
	BadSource int
}

// Output is the two functions that read one product of a compilation.
type Output[P any] struct {
	size func(P, *uint64) error
	get  func(P, *byte) error
}

// NewOutput declares a function, and the one of the same name and "Size".
func NewOutput[P any](api *cabi.API, function string) Output[P] {
	return Output[P]{cabi.Func2[P, *uint64](api, function+"Size"), cabi.Func2[P, *byte](api, function)}
}

// Name returns what messages call a source, or an error if C cannot be given the source.
func Name(src driver.Source) (string, error) {
	name := cmp.Or(src.Name, "kernel")
	if strings.ContainsRune(name+src.Code, 0) {
		return "", errs.Invalid("compile %q: the source or its name holds a NUL byte", name)
	}
	return name, nil
}

// Compile returns an output of code. A failure's message holds the compiler's log.
func (c *Compiler[P]) Compile(name, code string, options []string, output Output[P]) (image []byte, err error) {
	err = gpuhost.KeepSignals(func() (err error) {
		var p P
		if err := c.Create(&p, code, name, 0, nil, nil); err != nil {
			return err
		}
		if err = c.build(p, name, options); err == nil {
			image, err = output.read(p)
		}
		return errors.Join(err, c.Destroy(&p))
	})
	return image, err
}

func (c *Compiler[P]) build(p P, name string, options []string) error {
	texts := make([]*byte, len(options))
	for i, option := range options {
		texts[i] = cabi.CString(option)
	}
	err := c.Build(p, int32(len(texts)), gpuhost.First(texts))
	log, logErr := c.Log.read(p)
	log = bytes.Trim(log, "\x00\n ")
	switch {
	case cabi.Code(err) == c.BadSource:
		return errs.Invalid("%w\n%s", errors.Join(err, logErr), log)
	case err != nil:
		return fmt.Errorf("%w\n%s", errors.Join(err, logErr), log)
	case len(log) > 0:
		logs.Log(logs.Debug, "the compiler warned", "source", name, "log", string(log))
	}
	return nil
}

func (o Output[P]) read(p P) ([]byte, error) {
	var size uint64
	if err := o.size(p, &size); err != nil || size == 0 {
		return nil, err
	}
	data := make([]byte, size)
	return data, o.get(p, &data[0])
}
