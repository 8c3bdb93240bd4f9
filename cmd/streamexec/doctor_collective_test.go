package main

import (
	"os"
	"testing"
	"testing/fstest"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/streamexec/streamexec/internal/native/rdma"
)

func TestDoctorListsAdaptersAndHidesTheToken(t *testing.T) {
	defer func(root string) { rdma.Sysfs = root }(rdma.Sysfs)
	rdma.Sysfs = t.TempDir()
	require.NoError(t, os.CopyFS(rdma.Sysfs, fstest.MapFS{"class/infiniband/mlx5_0/ports/1/state": {Data: []byte("4: ACTIVE\n")}}))
	t.Setenv("STREAMEXEC_COLLECTIVE_TOKEN", "sesame")
	report := diagnose(t.Context(), "host").text()
	assert.Contains(t, report, "RDMA: mlx5_0 port 1 is ACTIVE")
	assert.Contains(t, report, "STREAMEXEC_COLLECTIVE_TOKEN=(hidden)")
	assert.NotContains(t, report, "sesame")
}
