package cabitest

import (
	"errors"
	"fmt"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/streamexec/streamexec/internal/base/errs"
	"github.com/streamexec/streamexec/internal/native/cabi"
	"github.com/streamexec/streamexec/internal/native/dl"
)

// complaints keeps what would have failed a test.
type complaints struct {
	testing.TB
	texts []string
}

func (c *complaints) Errorf(format string, args ...any) {
	c.texts = append(c.texts, fmt.Sprintf(format, args...))
}

func TestSweepFindsEachDefect(t *testing.T) {
	dir := t.TempDir()
	Build(t, filepath.Join(dir, "libhandles.so.1"), "testdata/handles.c")
	t.Setenv("STREAMEXEC_LIBRARY_PATH", dir)
	api := &cabi.API{
		Library: &dl.Library{Files: []dl.File{{Name: "libhandles.so.1"}}},
		Explain: func(int) (string, error) { return "failed", nil },
	}
	create, use, release := cabi.Func1[int32](api, "make"), cabi.Func1[int32](api, "use"), cabi.Func1[int32](api, "release")
	countLive := cabi.Value[func() (int32, error)](api, "countLive")
	sweep := Sweep{Status: func(string) int { return 1 }, Live: func() int {
		live, err := countLive()
		assert.NoError(t, err)
		return int(live)
	}}
	scenario := func(end func(error) error) func() error {
		return func() error {
			if err := create(1); err != nil {
				return errs.In("scenario", err)
			}
			return errs.In("scenario", end(use(1)))
		}
	}
	sound := scenario(func(err error) error { return errors.Join(err, release(1)) })
	assert.Empty(t, sweep.Run(t, sound))
	assert.Equal(t, []string{"use"}, sweep.Run(t, scenario(func(error) error { return release(1) })))

	for want, mishandle := range map[string]func(error) error{
		"1 handles leaked": func(err error) error { return err },
		"does not wrap":    func(err error) error { return errors.Join(errors.New(err.Error()), release(1)) },
	} {
		c := &complaints{TB: t}
		sweep.Run(c, scenario(func(err error) error {
			if err != nil {
				return mishandle(err)
			}
			return release(1)
		}))
		if assert.Len(t, c.texts, 1) {
			assert.Contains(t, c.texts[0], want)
		}
	}

	c := &complaints{TB: t}
	sweep.RunLost(c, sound)
	assert.Len(t, c.texts, 3, "no status of this library means a lost device")
}
