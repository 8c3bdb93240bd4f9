package nccl

import (
	"strings"

	"github.com/streamexec/streamexec/collective/collectivedriver"
	"github.com/streamexec/streamexec/internal/base/env"
	"github.com/streamexec/streamexec/internal/base/errs"
	"github.com/streamexec/streamexec/internal/native/cabi"
)

type backend struct {
	*Library
	do func(func() error) error
}

// On returns the library's backend for one device. do calls a function on a locked thread where that device is current.
func (l *Library) On(do func(func() error) error) (collectivedriver.Backend, error) {
	if _, err := l.Version(); err != nil {
		return nil, err
	}
	return backend{l, do}, nil
}

func (b backend) NewID() (collectivedriver.ID, error) {
	var id uniqueID
	err := b.do(func() error { return b.getUniqueID(&id) })
	return id.Bytes, err
}

// The library's names for its transports.
var netNames = map[collectivedriver.Network]*byte{
	collectivedriver.TCP:   cabi.CString("Socket"),
	collectivedriver.Verbs: cabi.CString("IB"),
}

// checkOverrides rejects the variables that the library would silently put before our config.
func checkOverrides(network collectivedriver.Network) error {
	asked, forced := cabi.GoString(netNames[network]), env.String("NCCL_NET")
	switch {
	case env.String("NCCL_COMM_BLOCKING") == "1":
		return errs.Invalid("NCCL_COMM_BLOCKING is 1, under which no deadline can be kept: unset it")
	case asked != "" && forced != "" && !strings.EqualFold(asked, forced):
		return errs.Invalid("the protocol needs the network %s, but NCCL_NET is %q: unset it, or use auto", asked, forced)
	case network == collectivedriver.Verbs && env.String("NCCL_IB_DISABLE") == "1":
		return errs.Invalid("the protocol is verbs, but NCCL_IB_DISABLE is 1")
	}
	return nil
}

func (b backend) Join(m collectivedriver.Member) (collectivedriver.Communicator, error) {
	if err := checkOverrides(m.Network); err != nil {
		return nil, err
	}
	c := &communicator{backend: b, member: m, closing: make(chan struct{}), released: make(chan struct{})}
	err := c.complete(func() error {
		defer func() { go c.watch() }()
		return b.do(func() error {
			return b.initRank(&c.handle, int32(m.Size), uniqueID{m.ID}, int32(m.Rank), netNames[m.Network])
		})
	})
	if err != nil {
		return nil, err
	}
	return c, nil
}
