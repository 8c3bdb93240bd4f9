package amdtest

import (
	"testing"
	"testing/fstest"

	"github.com/stretchr/testify/assert"

	"github.com/streamexec/streamexec/executor/driver"
)

func TestEachNameAndEachFileMeetsEveryArchitecture(t *testing.T) {
	t.Setenv("STREAMEXEC_TEST_EXHAUSTIVE", "")
	v := NewVariants(t, fstest.MapFS{"src/a.h": {Data: []byte("<a>")}, "src/b.h": {Data: []byte("<b>")}}, "src")
	count := func(name, code string) int { return len(v.choose(t.Name(), driver.Source{Name: name, Code: code})) }
	assert.Equal(t, 4, count("x", "1<a>"))
	assert.Equal(t, 1, count("x", "2<a>"))
	assert.Equal(t, 4, count("x", "2<a><b>"))
	assert.Equal(t, 4, count("y", "2<b>"))
	assert.Equal(t, 1, count("y", "3<a><b>"))
	t.Setenv("STREAMEXEC_TEST_EXHAUSTIVE", "1")
	assert.Equal(t, 4, count("y", "4<a><b>"))
}
