package jit

import (
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestOnlyRecentImagesAreKept(t *testing.T) {
	m, third := newImages(), make([]byte, recentBytes/3)
	for _, key := range []string{"a", "b", "c"} {
		m.add(key, third)
	}
	m.get("a")
	m.add("d", third)
	assert.Equal(t, []string{"c", "a", "d"}, m.kept.Keys())
	assert.Equal(t, 3*len(third), m.bytes)
}
