package env

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/streamexec/streamexec/internal/base/errs"
)

const variable = "STREAMEXEC_TEST_VARIABLE"

func TestBool(t *testing.T) {
	for text, want := range map[string]bool{"1": true, " TRUE\n": true, "0": false, "False": false} {
		t.Setenv(variable, text)
		got, err := Bool(variable, !want)
		require.NoError(t, err)
		assert.Equal(t, want, got, text)
	}
	t.Setenv(variable, " ")
	got, err := Bool(variable, true)
	require.NoError(t, err)
	assert.True(t, got)

	t.Setenv(variable, "yes")
	_, err = Bool(variable, true)
	require.ErrorIs(t, err, errs.ErrInvalid)
	assert.ErrorContains(t, err, variable+` is "yes"`)
}

func TestInt(t *testing.T) {
	for text, want := range map[string]int{"": 2, " 0 ": 0, "4": 4} {
		t.Setenv(variable, text)
		got, err := Int(variable, 2, 0, 4)
		require.NoError(t, err)
		assert.Equal(t, want, got, text)
	}
	for _, text := range []string{"-1", "5", "1.0", "99999999999999999999"} {
		t.Setenv(variable, text)
		_, err := Int(variable, 2, 0, 4)
		require.ErrorIs(t, err, errs.ErrInvalid)
		assert.ErrorContains(t, err, variable)
	}
}

func TestSettingWinsOverVariable(t *testing.T) {
	t.Setenv(variable, "malformed")
	for setting, want := range map[int8]bool{1: true, -1: false} {
		got, err := Switch(setting, variable, !want)
		require.NoError(t, err)
		assert.Equal(t, want, got)
	}
	_, err := Switch(int8(0), variable, false)
	assert.Error(t, err)
}
