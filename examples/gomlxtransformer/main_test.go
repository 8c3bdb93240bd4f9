package main

import (
	"testing"

	"github.com/stretchr/testify/require"
)

func TestItRecitesTheRhyme(t *testing.T) {
	text, err := recite()
	require.NoError(t, err)
	require.Equal(t, rhyme, text)
}
