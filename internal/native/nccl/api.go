// Package nccl implements collective operations on NCCL and on RCCL, which share one API.
package nccl

import (
	"errors"
	"fmt"

	"github.com/streamexec/streamexec/executor/driver"
	"github.com/streamexec/streamexec/internal/base/errs"
	"github.com/streamexec/streamexec/internal/native/cabi"
	"github.com/streamexec/streamexec/internal/native/dl"
)

// The two libraries.
var (
	NCCL = declare(newConfig227, &dl.Library{
		Name: "NCCL", Remedy: "install libnccl2, or add its folder to STREAMEXEC_LIBRARY_PATH", Files: []dl.File{{Name: "libnccl.so.2"}},
	})
	RCCL = declare(newConfig217, &dl.Library{
		Name: "RCCL", Remedy: "install rccl or amdrocm-rccl, or set ROCM_PATH", Files: []dl.File{{Name: "librccl.so.1"}},
	})
)

var errInProgress = errors.New("in progress")

// Library is one vendor's build of the API.
type Library struct {
	API *cabi.API

	getVersion     func(*int32) error
	getErrorString func(result) (string, error)
	getLastError   func(comm) (string, error)
	getUniqueID    func(*uniqueID) error
	// initRank makes a communicator whose calls do not block.
	initRank             func(c *comm, size int32, id uniqueID, rank int32, netName *byte) error
	getAsyncError        func(comm, *result) error
	destroy, abort       func(comm) error
	groupStart, groupEnd func() error

	send, recv               func(data driver.Ptr, count uint64, t dataType, peer int32, c comm, stream uintptr) error
	broadcast                func(src, dst driver.Ptr, count uint64, t dataType, root int32, c comm, stream uintptr) error
	allGather                func(src, dst driver.Ptr, count uint64, t dataType, c comm, stream uintptr) error
	allReduce, reduceScatter func(src, dst driver.Ptr, count uint64, t dataType, op redOp, c comm, stream uintptr) error
}

func declare[Config any](newConfig func(netName *byte) *Config, file *dl.Library) *Library {
	type ptr = driver.Ptr
	api := &cabi.API{Library: file, Status: "ncclResult_t", Answers: map[int]error{int(inProgress): errInProgress}}
	initRank := cabi.Func5[*comm, int32, uniqueID, int32, *Config](api, "ncclCommInitRankConfig")
	l := &Library{
		API:            api,
		getVersion:     cabi.Func1[*int32](api, "ncclGetVersion"),
		getErrorString: cabi.Value[func(result) (string, error)](api, "ncclGetErrorString"),
		getLastError:   cabi.Value[func(comm) (string, error)](api, "ncclGetLastError"),
		getUniqueID:    cabi.Func1[*uniqueID](api, "ncclGetUniqueId"),
		initRank: func(c *comm, size int32, id uniqueID, rank int32, netName *byte) error {
			return initRank(c, size, id, rank, newConfig(netName))
		},
		getAsyncError: cabi.Func2[comm, *result](api, "ncclCommGetAsyncError"),
		destroy:       cabi.Func1[comm](api, "ncclCommDestroy"),
		abort:         cabi.Func1[comm](api, "ncclCommAbort"),
		groupStart:    cabi.Func0(api, "ncclGroupStart"),
		groupEnd:      cabi.Func0(api, "ncclGroupEnd"),
		send:          cabi.Func6[ptr, uint64, dataType, int32, comm, uintptr](api, "ncclSend"),
		recv:          cabi.Func6[ptr, uint64, dataType, int32, comm, uintptr](api, "ncclRecv"),
		broadcast:     cabi.Func7[ptr, ptr, uint64, dataType, int32, comm, uintptr](api, "ncclBroadcast"),
		allGather:     cabi.Func6[ptr, ptr, uint64, dataType, comm, uintptr](api, "ncclAllGather"),
		allReduce:     cabi.Func7[ptr, ptr, uint64, dataType, redOp, comm, uintptr](api, "ncclAllReduce"),
		reduceScatter: cabi.Func7[ptr, ptr, uint64, dataType, redOp, comm, uintptr](api, "ncclReduceScatter"),
	}
	api.Explain = func(status int) (string, error) { return l.explain(result(status)), nil }
	return l
}

func (l *Library) explain(status result) string {
	// Without these two functions, the number alone has to do.
	message, _ := l.getErrorString(status)
	if detail, _ := l.getLastError(0); detail != "" {
		message += "; last warning: " + detail
	}
	return message
}

// Version loads the library, and fails if it is too old.
func (l *Library) Version() (string, error) {
	const oldest = 21700 // the first whose config names a network
	var code int32
	if err := l.getVersion(&code); err != nil {
		return "", err
	}
	if code < oldest {
		return "", errs.Unsupported("%s has version code %d: install 2.17 or later", l.API.Library.Name, code)
	}
	return fmt.Sprintf("%d.%d.%d", code/10000, code/100%100, code%100), nil
}
