package rdma

import (
	"errors"
	"os"
	"testing"
	"testing/fstest"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/streamexec/streamexec/executor/driver"
)

func TestAdapters(t *testing.T) {
	defer func(root string) { Sysfs = root }(Sysfs)
	Sysfs = t.TempDir()
	assert.ErrorIs(t, Require(), errors.ErrUnsupported)
	assert.Equal(t, []driver.Finding{{Name: "RDMA", Detail: Require().Error()}}, Findings())

	require.NoError(t, os.CopyFS(folder(), fstest.MapFS{"mlx5_0/ports/1/state": {Data: []byte("1: DOWN\n")}}))
	assert.ErrorContains(t, Require(), "mlx5_0 port 1 is DOWN")

	require.NoError(t, os.CopyFS(folder(), fstest.MapFS{
		"mlx5_1/ports/2/state":      {Data: []byte("4: ACTIVE\n")},
		"mlx5_1/ports/2/link_layer": {Data: []byte("InfiniBand\n")},
		"mlx5_1/ports/2/rate":       {Data: []byte("200 Gb/sec (4X HDR)\n")},
	}))
	assert.NoError(t, Require())
	assert.Equal(t, []driver.Finding{
		{Name: "RDMA", Detail: "mlx5_0 port 1 is DOWN (unknown, unknown)"},
		{Name: "RDMA", OK: true, Detail: "mlx5_1 port 2 is ACTIVE (InfiniBand, 200 Gb/sec (4X HDR))"},
	}, Findings())
}
