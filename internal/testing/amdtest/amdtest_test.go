package amdtest

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestAChildKeepsTheFilterOfItsSubtests(t *testing.T) {
	for pattern, want := range map[string]string{
		"":                     "",
		"HIPRTC":               "",
		"HIPRTC/gemm/complex":  "gemm/complex",
		"(A|B)/(gemm|conv)//x": "(gemm|conv)//x",
		"A/gemm|B/conv":        "",
		"(A/gemm)":             "",
	} {
		assert.Equal(t, want, strings.Join(levelsBelow(pattern, 1), "/"), pattern)
	}
}
