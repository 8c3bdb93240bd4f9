package cu

import "github.com/streamexec/streamexec/internal/native/cabi"

// TensorMap is CUtensorMap. The driver wants it aligned to 64 bytes, which new(TensorMap) and make([]TensorMap, n) are,
// but a field of a larger struct may not be.
type TensorMap struct {
	Opaque [16]uint64 `c:"opaque"`
}

type (
	// TensorMapDataType is CUtensorMapDataType.
	TensorMapDataType int32
	// TensorMapInterleave is CUtensorMapInterleave.
	TensorMapInterleave int32
	// TensorMapSwizzle is CUtensorMapSwizzle.
	TensorMapSwizzle int32
	// TensorMapL2Promotion is CUtensorMapL2promotion.
	TensorMapL2Promotion int32
	// TensorMapFill is CUtensorMapFloatOOBfill.
	TensorMapFill int32
)

// The settings of a TensorMap.
const (
	TensorMapUint8    TensorMapDataType = 0  // CU_TENSOR_MAP_DATA_TYPE_UINT8
	TensorMapUint16   TensorMapDataType = 1  // CU_TENSOR_MAP_DATA_TYPE_UINT16
	TensorMapUint32   TensorMapDataType = 2  // CU_TENSOR_MAP_DATA_TYPE_UINT32
	TensorMapUint64   TensorMapDataType = 4  // CU_TENSOR_MAP_DATA_TYPE_UINT64
	TensorMapFloat16  TensorMapDataType = 6  // CU_TENSOR_MAP_DATA_TYPE_FLOAT16
	TensorMapFloat32  TensorMapDataType = 7  // CU_TENSOR_MAP_DATA_TYPE_FLOAT32
	TensorMapBFloat16 TensorMapDataType = 9  // CU_TENSOR_MAP_DATA_TYPE_BFLOAT16
	TensorMapTFloat32 TensorMapDataType = 11 // CU_TENSOR_MAP_DATA_TYPE_TFLOAT32

	InterleaveNone TensorMapInterleave = 0 // CU_TENSOR_MAP_INTERLEAVE_NONE

	SwizzleNone TensorMapSwizzle = 0 // CU_TENSOR_MAP_SWIZZLE_NONE
	Swizzle32B  TensorMapSwizzle = 1 // CU_TENSOR_MAP_SWIZZLE_32B
	Swizzle64B  TensorMapSwizzle = 2 // CU_TENSOR_MAP_SWIZZLE_64B
	Swizzle128B TensorMapSwizzle = 3 // CU_TENSOR_MAP_SWIZZLE_128B

	L2PromotionNone TensorMapL2Promotion = 0 // CU_TENSOR_MAP_L2_PROMOTION_NONE
	L2Promotion64B  TensorMapL2Promotion = 1 // CU_TENSOR_MAP_L2_PROMOTION_L2_64B
	L2Promotion128B TensorMapL2Promotion = 2 // CU_TENSOR_MAP_L2_PROMOTION_L2_128B
	L2Promotion256B TensorMapL2Promotion = 3 // CU_TENSOR_MAP_L2_PROMOTION_L2_256B

	FillZero TensorMapFill = 0 // CU_TENSOR_MAP_FLOAT_OOB_FILL_NONE
)

// TensorMapEncodeTiled describes a tensor that is copied in boxes. Axes are listed innermost first.
var TensorMapEncodeTiled = cabi.Func12[
	*TensorMap, TensorMapDataType,
	uint32,           // rank
	uintptr,          // device address
	*uint64, *uint64, // sizes; strides in bytes, without the innermost
	*uint32, *uint32, // box sizes, element strides
	TensorMapInterleave, TensorMapSwizzle, TensorMapL2Promotion, TensorMapFill,
](API, "cuTensorMapEncodeTiled")

// TensorMapEncodeIm2col describes an image that is copied as columns of pixels. Axes are listed innermost first.
var TensorMapEncodeIm2col = cabi.Func15[
	*TensorMap, TensorMapDataType,
	uint32,           // rank
	uintptr,          // device address
	*uint64, *uint64, // sizes; strides in bytes, without the innermost
	*int32, *int32, // lower and upper corners of the pixel box
	uint32, uint32, // channels in a pixel, pixels in a column
	*uint32, // element strides
	TensorMapInterleave, TensorMapSwizzle, TensorMapL2Promotion, TensorMapFill,
](API, "cuTensorMapEncodeIm2col")
