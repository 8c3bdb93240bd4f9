package cublas

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/streamexec/streamexec/internal/base/haste"
)

func TestANewShapeBorrowsKernels(t *testing.T) {
	var l loaded
	rows := func(n int) product { return product{m: 768, n: n, k: 768, batch: 1, weights: true} }
	hasty := haste.With(t.Context(), true)
	assert.False(t, l.loanFor(rows(100)).spares(haste.Borrowing(hasty), "a"), "there is nothing to borrow")
	l.note(rows(1000), usage{name: "large", rows: 1000})

	near, far, ctx := l.loanFor(rows(600)), l.loanFor(rows(40)), haste.Borrowing(hasty)
	assert.True(t, near.spares(ctx, "a"))
	assert.False(t, near.spares(ctx, "large"), "it is loaded")
	assert.False(t, near.spares(hasty, "a"), "results must repeat")
	assert.False(t, far.spares(ctx, "a"), "one kernel may be loaded")
	assert.True(t, far.spares(ctx, "b"))
	assert.False(t, l.loanFor(rows(5000)).spares(ctx, "a"), "a small tile is slow on many rows")
	assert.Empty(t, l.loanFor(product{m: 64, n: 1000, k: 768, batch: 1, weights: true}).known)

	l.note(rows(64), usage{name: "small", rows: 64})
	assert.Equal(t, "small", l.loanFor(rows(200)).nearest.name)
	assert.Equal(t, "large", l.loanFor(rows(300)).nearest.name)
}
