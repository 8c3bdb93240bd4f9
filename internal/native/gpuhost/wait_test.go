package gpuhost

import (
	"context"
	"errors"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
)

func TestWait(t *testing.T) {
	errBlocked, errFault := errors.New("blocked"), errors.New("fault")
	block := func() error { return errBlocked }
	polls := 0
	third := func() (bool, error) { polls++; return polls == 3, nil }

	assert.Same(t, errBlocked, Wait(context.Background(), block, third))
	assert.NoError(t, Wait(t.Context(), block, third))
	assert.Equal(t, 3, polls)
	assert.Same(t, errFault, Wait(t.Context(), block, func() (bool, error) { return false, errFault }))

	ctx, cancel := context.WithTimeout(t.Context(), 10*time.Millisecond)
	defer cancel()
	assert.ErrorIs(t, Wait(ctx, block, third), context.DeadlineExceeded)
}
