package collective

import (
	"cmp"
	"net"
	"strconv"
	"strings"

	"github.com/streamexec/streamexec/collective/collectivedriver"
	"github.com/streamexec/streamexec/internal/base/env"
	"github.com/streamexec/streamexec/internal/base/errs"
	"github.com/streamexec/streamexec/internal/native/rdma"
)

const (
	maxSize = 1 << 20
	maxPort = 65535

	protocolVariable = "STREAMEXEC_COLLECTIVE_PROTOCOL"
	tokenVariable    = "STREAMEXEC_COLLECTIVE_TOKEN"
	addressVariable  = "STREAMEXEC_COLLECTIVE_ADDRESS"
)

// Config is one task's place among the others.
type Config struct {
	// Rank numbers this task, from 0 to Size-1.
	Rank, Size int
	// LocalRank numbers it among the tasks on its machine, for choosing a device. Join does not read it.
	LocalRank int
	// Address is the host:port where rank 0 listens, and nowhere else, until all have joined. One task needs none.
	Address string
	// Listener, if set, is what rank 0 uses instead of listening on Address. Join closes it.
	Listener net.Listener
	// Name keeps apart the runs that might meet at one address. All tasks give the same.
	Name string
	// Token is a secret that all tasks share. It guards only the rendezvous, and is never sent.
	// Empty follows STREAMEXEC_COLLECTIVE_TOKEN.
	Token string
	// Protocol follows STREAMEXEC_COLLECTIVE_PROTOCOL if it is empty, and is Auto if that is too.
	Protocol Protocol
}

// Protocol says what carries tensors between machines. Within one, the vendor's library uses the fastest link.
type Protocol string

// The protocols.
const (
	// Auto lets the vendor's library choose.
	Auto Protocol = "auto"
	TCP  Protocol = "tcp"
	// Verbs is RDMA, over InfiniBand or RoCE. Without an adapter, Join's error matches [errors.ErrUnsupported].
	Verbs Protocol = "verbs"
)

// resolve checks the config and fills in what follows a variable.
func (c Config) resolve() (Config, error) {
	c.Token = cmp.Or(c.Token, env.String(tokenVariable))
	if err := checkRank(c.Rank, c.Size); err != nil {
		return c, err
	}
	switch {
	case c.Listener != nil && c.Rank != 0:
		return c, errs.Invalid("rank %d has a Listener, but only rank 0 listens", c.Rank)
	case c.Listener != nil || c.Size == 1:
		return c, nil
	}
	_, err := hostOf(c.Address)
	return c, err
}

func checkRank(rank, size int) error {
	switch {
	case size < 1 || size > maxSize:
		return errs.Invalid("size %d is not from 1 to %d", size, maxSize)
	case rank < 0 || rank >= size:
		return errs.Invalid("there is no rank %d among %d tasks", rank, size)
	}
	return nil
}

// hostOf checks an address, which must be one that other tasks can dial.
func hostOf(address string) (string, error) {
	host, port, err := net.SplitHostPort(address)
	if err != nil {
		return "", errs.Invalid("address %q is not host:port", address)
	}
	if n, err := strconv.Atoi(port); err != nil || n < 1 || n > maxPort {
		return "", errs.Invalid("address %q needs a port from 1 to %d", address, maxPort)
	}
	if host == "" || net.ParseIP(host).IsUnspecified() {
		return "", errs.Invalid("address %q stands for every interface: name one", address)
	}
	return host, nil
}

func (p Protocol) network() (collectivedriver.Network, error) {
	source := "protocol"
	if p == "" {
		source, p = protocolVariable, cmp.Or(Protocol(strings.ToLower(env.String(protocolVariable))), Auto)
	}
	switch p {
	case Auto:
		return collectivedriver.AnyNetwork, nil
	case TCP:
		return collectivedriver.TCP, nil
	case Verbs:
		return collectivedriver.Verbs, errs.In("protocol verbs", rdma.Require())
	}
	return 0, errs.Invalid("%s is %q: use auto, tcp or verbs", source, p)
}
