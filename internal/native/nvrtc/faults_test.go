package nvrtc

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/streamexec/streamexec/executor/driver"
	"github.com/streamexec/streamexec/internal/testing/cabitest"
	"github.com/streamexec/streamexec/internal/testing/testenv"
)

func TestEachCallOfACompilationFails(t *testing.T) {
	if _, err := Version(); err != nil {
		testenv.Missing(t, "%v", err)
	}
	live, uncounted := 0, compiler
	defer func() { compiler = uncounted }()
	count := func(change int, err error) error {
		if err == nil {
			live += change
		}
		return err
	}
	compiler.Create = func(p *program, code, name string, headers int32, contents, names **byte) error {
		return count(1, uncounted.Create(p, code, name, headers, contents, names))
	}
	compiler.Destroy = func(p *program) error { return count(-1, uncounted.Destroy(p)) }

	const outOfMemory = 1
	sweep := cabitest.Sweep{Status: func(string) int { return outOfMemory }, Live: func() int { return live }}
	absorbed := sweep.Run(t, func() error {
		_, err := Compile("sm_90", driver.Source{Code: `extern "C" __global__ void nothing() {}`})
		return err
	})
	assert.Equal(t, []string{"nvrtcGetProgramLog", "nvrtcGetProgramLogSize"}, absorbed, "only warnings may be lost")
}
