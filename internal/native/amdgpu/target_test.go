package amdgpu

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/streamexec/streamexec/internal/base/errs"
)

func parse(t *testing.T, id string) Target {
	t.Helper()
	target, err := ParseTarget(id)
	require.NoError(t, err)
	return target
}

func TestParseTarget(t *testing.T) {
	for id, want := range map[string]string{
		"gfx1100": "gfx1100", "gfx90a:xnack-:sramecc+": "gfx90a:sramecc+:xnack-",
		Triple + "gfx942:xnack+": "gfx942:xnack+", "gfx10-3-generic": "gfx10-3-generic",
	} {
		assert.Equal(t, want, parse(t, id).String())
	}
	for _, id := range []string{
		"", "gfx", "sm_90", "GFX90A", "gfx90a:", "gfx90a:xnack", "gfx90a:wide+", "gfx90a:xnack+:xnack-", "gfx90a -O0", "gfx90a\n",
	} {
		_, err := ParseTarget(id)
		assert.ErrorIs(t, err, errs.ErrInvalid, id)
	}
}

// An id that parses has one spelling, which is safe among a compiler's options.
func FuzzTarget(f *testing.F) {
	for _, id := range []string{"gfx1100", "gfx90a:xnack-:sramecc+", Triple + "gfx942:xnack+", "gfx10-3-generic", "gfx90a:xnack+:xnack-", "gfx9 -O0"} {
		f.Add(id)
	}
	f.Fuzz(func(t *testing.T, id string) {
		target, err := ParseTarget(id)
		if err != nil {
			require.ErrorIs(t, err, errs.ErrInvalid)
			return
		}
		require.Equal(t, target, parse(t, target.String()))
		require.Regexp(t, `^gfx[0-9a-z:+-]+$`, target.String())
		require.True(t, target.RunsOn(target))
	})
}

func TestRunsOn(t *testing.T) {
	for _, c := range []struct {
		code, device string
		want         bool
	}{
		{"gfx90a", "gfx90a:sramecc+:xnack-", true},
		{"gfx90a:xnack-", "gfx90a:sramecc+:xnack-", true},
		{"gfx90a:xnack+", "gfx90a:sramecc+:xnack-", false},
		{"gfx90a:sramecc-:xnack-", "gfx90a:sramecc+:xnack-", false},
		{"gfx90a:xnack-", "gfx90a", false},
		{"gfx1100", "gfx1101", false},
		{"gfx11-generic", "gfx1101", true},
		{"gfx9-generic", "gfx90a", false},
	} {
		assert.Equal(t, c.want, parse(t, c.code).RunsOn(parse(t, c.device)), "%s on %s", c.code, c.device)
	}
}
