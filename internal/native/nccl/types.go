package nccl

import (
	"math"
	"unsafe"
)

// result is ncclResult_t.
type result int32

const (
	success    result = 0 // ncclSuccess
	inProgress result = 7 // ncclInProgress
)

// comm is ncclComm_t.
type comm uintptr

// uniqueID is ncclUniqueId.
type uniqueID struct {
	Bytes [128]byte `c:"internal"`
}

// dataType is ncclDataType_t.
type dataType int32

const (
	typeInt8     dataType = 0 // ncclInt8
	typeUint8    dataType = 1 // ncclUint8
	typeInt32    dataType = 2 // ncclInt32
	typeUint32   dataType = 3 // ncclUint32
	typeInt64    dataType = 4 // ncclInt64
	typeUint64   dataType = 5 // ncclUint64
	typeFloat16  dataType = 6 // ncclFloat16
	typeFloat32  dataType = 7 // ncclFloat32
	typeFloat64  dataType = 8 // ncclFloat64
	typeBfloat16 dataType = 9 // ncclBfloat16
)

// redOp is ncclRedOp_t.
type redOp int32

const (
	opSum  redOp = 0 // ncclSum
	opProd redOp = 1 // ncclProd
	opMax  redOp = 2 // ncclMax
	opMin  redOp = 3 // ncclMin
	opAvg  redOp = 4 // ncclAvg
)

// A config carries its size and version, so a library of any other version takes the fields that both know.
const (
	configMagic = 0xcafebeef
	unset       = math.MinInt32
)

// config217 is ncclConfig_t.
type config217 struct {
	size        uint64 `c:"size"`
	magic       uint32 `c:"magic"`
	version     uint32 `c:"version"`
	blocking    int32  `c:"blocking"`
	clusterSize int32  `c:"cgaClusterSize"`
	minCTAs     int32  `c:"minCTAs"`
	maxCTAs     int32  `c:"maxCTAs"`
	netName     *byte  `c:"netName"`
	splitShare  int32  `c:"splitShare"`
}

func newConfig217(netName *byte) *config217 {
	return &config217{
		size: uint64(unsafe.Sizeof(config217{})), magic: configMagic, version: 21700, blocking: 0, netName: netName,
		clusterSize: unset, minCTAs: unset, maxCTAs: unset, splitShare: unset,
	}
}

// config227 is ncclConfig_t.
type config227 struct {
	size         uint64 `c:"size"`
	magic        uint32 `c:"magic"`
	version      uint32 `c:"version"`
	blocking     int32  `c:"blocking"`
	clusterSize  int32  `c:"cgaClusterSize"`
	minCTAs      int32  `c:"minCTAs"`
	maxCTAs      int32  `c:"maxCTAs"`
	netName      *byte  `c:"netName"`
	splitShare   int32  `c:"splitShare"`
	trafficClass int32  `c:"trafficClass"`
	commName     *byte  `c:"commName"`
	collnet      int32  `c:"collnetEnable"`
	policy       int32  `c:"CTAPolicy"`
	shrinkShare  int32  `c:"shrinkShare"`
	nvlsCTAs     int32  `c:"nvlsCTAs"`
}

func newConfig227(netName *byte) *config227 {
	return &config227{
		size: uint64(unsafe.Sizeof(config227{})), magic: configMagic, version: 22700, blocking: 0, netName: netName, commName: nil,
		clusterSize: unset, minCTAs: unset, maxCTAs: unset, splitShare: unset, trafficClass: unset,
		collnet: unset, policy: unset, shrinkShare: unset, nvlsCTAs: unset,
	}
}
