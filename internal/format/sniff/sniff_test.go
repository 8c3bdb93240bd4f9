package sniff

import (
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestUTF8(t *testing.T) {
	for _, saved := range []string{"mµ", "\ufeffmµ", "\xff\xfem\x00\xb5\x00", "\xfe\xff\x00m\x00\xb5", "m\x00\xb5\x00", "\x00m\x00\xb5"} {
		assert.Equal(t, "mµ", string(UTF8([]byte(saved))), "%q", saved)
	}
	for _, kept := range []string{"", "m", "m\xb5"} {
		assert.Equal(t, kept, string(UTF8([]byte(kept))))
	}
}
