package cabitest

import (
	"testing"
	"unsafe"

	"github.com/stretchr/testify/assert"

	"github.com/streamexec/streamexec/internal/native/cabi"
	"github.com/streamexec/streamexec/internal/testing/cabitest/testdata/right"
	"github.com/streamexec/streamexec/internal/testing/cabitest/testdata/wrong"
)

func verifyShapes(t *testing.T, dir string, declare func(*cabi.API)) error {
	t.Helper()
	t.Setenv("SHAPES_INCLUDE", "testdata")
	api := &cabi.API{Status: "ShapeStatus"}
	declare(api)
	return verify(t, Headers{Variable: "SHAPES_INCLUDE", Files: []string{"shapes.h"}}, dir, []*cabi.API{api})
}

func TestRightDeclarationsPass(t *testing.T) {
	assert.NoError(t, verifyShapes(t, "testdata/right", func(api *cabi.API) {
		cabi.Func1[unsafe.Pointer](api, "shapeFree_v2|shapeFree")
		cabi.Func3[right.Kind, *right.Box, *uint64](api, "shapeMake")
		cabi.Value[func(float32) (string, error)](api, "shapeName")
	}))
}

func TestWrongDeclarationsAreCaught(t *testing.T) {
	err := verifyShapes(t, "testdata/wrong", func(api *cabi.API) {
		cabi.Func1[unsafe.Pointer](api, "shapeFree")
		cabi.Func2[unsafe.Pointer, int32](api, "shapeFree_v2")
		cabi.Func3[int32, *wrong.Box, *uint32](api, "shapeMake")
		cabi.Func1[float64](api, "shapeName")
	})
	for _, want := range []string{
		"failed: shapeFree is a macro for another symbol",
		"no matching function",
		"failed: parameter 0 of shapeMake is not int32",
		"failed: parameter 2 of shapeMake is not *uint32",
		"failed: shapeName does not return a status",
		"failed: parameter 0 of shapeName is not float64",
		"failed: wrong.Box is not the size of ShapeBox",
		"failed: wrong.Box.Area is misplaced",
		"failed: wrong.Box.Area has the wrong type",
		"failed: Square is not SHAPE_SQUARE",
		"failed: SHAPE_OK is not a ShapeKind",
	} {
		assert.ErrorContains(t, err, want)
	}
}

func TestTypeWithNoCNameIsCaught(t *testing.T) {
	err := verifyShapes(t, "testdata/right", func(api *cabi.API) { cabi.Func1[wrong.Unnamed](api, "shapeFree_v2") })
	assert.ErrorContains(t, err, "wrong.Unnamed does not name its C type")
}
