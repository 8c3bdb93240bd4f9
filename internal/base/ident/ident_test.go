package ident_test

import (
	"math"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/streamexec/streamexec/internal/base/ident"
)

func TestKeysDifferWhereValuesDo(t *testing.T) {
	type pair struct{ a, b []int }
	type holder struct{ any }
	one, another := new(1), new(1)
	values := func() []any {
		return []any{
			nil, 0, uint(0), 0.0, math.Copysign(0, -1), math.NaN(), 1i, "", "0", true, false, []byte(nil), []byte{}, []byte{0}, [1]int{},
			pair{}, pair{a: []int{}}, pair{a: []int{1}}, pair{b: []int{1}}, &pair{}, &pair{a: []int{1}}, (*pair)(nil),
			holder{}, holder{1}, holder{int64(1)}, holder{one}, holder{another}, []string{"a", "b"}, []string{"ab", ""},
		}
	}
	for i, a := range values() {
		for j, b := range values() {
			assert.Equal(t, i == j, string(ident.Append(nil, a)) == string(ident.Append(nil, b)), "%#v and %#v", a, b)
		}
	}
}
