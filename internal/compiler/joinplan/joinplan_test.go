package joinplan

import (
	"errors"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/streamexec/streamexec/executor"
	"github.com/streamexec/streamexec/internal/testing/devicetest"
)

func TestOnlyAProviderPlans(t *testing.T) {
	host, _ := devicetest.Open(t, "host")
	for dev, want := range map[*executor.Device]error{nil: executor.ErrInvalid, host: errors.ErrUnsupported} {
		_, err := New(t.Context(), dev, Config{})
		assert.ErrorIs(t, err, want)
		assert.False(t, Offered(dev, Config{}))
	}
}
