package collective_test

import (
	"errors"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/streamexec/streamexec/collective"
	"github.com/streamexec/streamexec/executor"
	"github.com/streamexec/streamexec/internal/native/rdma"
	"github.com/streamexec/streamexec/internal/testing/devicetest"
)

func TestBadConfigs(t *testing.T) {
	dev, _ := devicetest.Open(t, "host")
	// Were a check to fail, an ended context would still keep Join off the network.
	ended := within(t, 0)
	for text, config := range map[string]collective.Config{
		"size 0":              {},
		"no rank 2 among 2":   {Rank: 2, Size: 2},
		"not host:port":       {Size: 2},
		"needs a port":        {Size: 2, Address: "127.0.0.1:0"},
		`":1" stands for`:     {Size: 2, Address: ":1"},
		`0.0:1" stands for`:   {Size: 2, Address: "0.0.0.0:1"},
		`]:1" stands for`:     {Size: 2, Address: "[::]:1"},
		"only rank 0 listens": {Rank: 1, Size: 2, Listener: listen(t)},
		`protocol is "udp"`:   {Size: 1, Protocol: "udp"},
	} {
		_, err := collective.Join(ended, dev, config)
		assert.ErrorIs(t, err, executor.ErrInvalid, text)
		assert.ErrorContains(t, err, text)
	}
}

func useSysfs(t *testing.T, root string) {
	before := rdma.Sysfs
	rdma.Sysfs = root
	t.Cleanup(func() { rdma.Sysfs = before })
}

func TestProtocolFollowsItsVariable(t *testing.T) {
	useSysfs(t, t.TempDir())
	dev, _ := devicetest.Open(t, "host")
	join := func(p collective.Protocol) error {
		_, err := collective.Join(t.Context(), dev, collective.Config{Size: 1, Protocol: p})
		return err
	}
	t.Setenv("STREAMEXEC_COLLECTIVE_PROTOCOL", " Verbs")
	assert.ErrorIs(t, join(""), errors.ErrUnsupported)
	assert.ErrorContains(t, join(""), "protocol verbs: no InfiniBand or RoCE adapter")
	assert.NoError(t, join(collective.TCP))
	t.Setenv("STREAMEXEC_COLLECTIVE_PROTOCOL", "grpc")
	assert.ErrorContains(t, join(""), `STREAMEXEC_COLLECTIVE_PROTOCOL is "grpc"`)
}

func TestTokenFollowsItsVariable(t *testing.T) {
	t.Setenv("STREAMEXEC_COLLECTIVE_TOKEN", "secret")
	dev, _ := devicetest.Open(t, "host")
	listener := listen(t)
	together(t, make([]task, 2), func(rank int, _ task) error {
		config := collective.Config{Size: 2, Listener: listener}
		if rank == 1 {
			config = collective.Config{Rank: 1, Size: 2, Address: listener.Addr().String(), Token: "guess"}
			_, err := collective.Join(t.Context(), dev, config)
			assert.ErrorContains(t, err, "the token differs")
			config.Token = "secret"
		}
		_, err := collective.Join(within(t, 100*brief), dev, config)
		return err
	})
}
