package main

import (
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestPrintable(t *testing.T) {
	assert.Equal(t, `größe \x1b[2J\n\u202e'`, printable("größe \x1b[2J\n\u202e'"))
	assert.Equal(t, "a\n    b\\r", printableLines("a\n\tb\r\n"))
}
