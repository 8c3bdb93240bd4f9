package onnxpb

import (
	"fmt"

	"github.com/streamexec/streamexec/executor"
	"github.com/streamexec/streamexec/internal/base/errs"
)

// DataType is a TensorProto.DataType.
type DataType int64

var dtypes = map[DataType]executor.DType{
	1: executor.F32, 2: executor.U8, 3: executor.I8, 4: executor.U16, 5: executor.I16, 6: executor.I32,
	7: executor.I64, 9: executor.Bool, 10: executor.F16, 11: executor.F64, 12: executor.U32, 13: executor.U64,
	14: executor.C64, 15: executor.C128, 16: executor.BF16,
	17: executor.F8E4M3, 18: executor.F8E4M3FNUZ, 19: executor.F8E5M2, 20: executor.F8E5M2FNUZ,
}

var otherTypes = map[DataType]string{
	8: "string", 21: "uint4", 22: "int4", 23: "float4e2m1", 24: "float8e8m0", 25: "uint2", 26: "int2",
}

// DType returns executor's equivalent.
func (t DataType) DType() (executor.DType, error) {
	if dtype, ok := dtypes[t]; ok {
		return dtype, nil
	}
	if t == 0 {
		return 0, errs.Unsupported("only tensors with an element type are supported")
	}
	name, ok := otherTypes[t]
	if !ok {
		name = fmt.Sprint("number ", int64(t))
	}
	return 0, errs.Unsupported("element type %s is not supported", name)
}
