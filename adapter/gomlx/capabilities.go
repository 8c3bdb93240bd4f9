package gomlx

import (
	"github.com/gomlx/compute"
	"github.com/gomlx/compute/dtypes"
)

var operations = []compute.OpType{
	compute.OpTypeAbs, compute.OpTypeCeil, compute.OpTypeCos, compute.OpTypeErf, compute.OpTypeExp, compute.OpTypeExpm1,
	compute.OpTypeFloor, compute.OpTypeLog, compute.OpTypeLog1p, compute.OpTypeNeg, compute.OpTypeRound,
	compute.OpTypeRsqrt, compute.OpTypeSign, compute.OpTypeSin, compute.OpTypeSqrt, compute.OpTypeTanh,
	compute.OpTypeLogistic, compute.OpTypeLogicalNot, compute.OpTypeBitwiseNot, compute.OpTypeBitCount,
	compute.OpTypeClz, compute.OpTypeAdd, compute.OpTypeSub, compute.OpTypeMul, compute.OpTypeDiv, compute.OpTypeRem,
	compute.OpTypePow, compute.OpTypeMax, compute.OpTypeMin, compute.OpTypeLogicalAnd, compute.OpTypeLogicalOr,
	compute.OpTypeLogicalXor, compute.OpTypeBitwiseAnd, compute.OpTypeBitwiseOr, compute.OpTypeBitwiseXor,
	compute.OpTypeShiftLeft, compute.OpTypeShiftRightLogical, compute.OpTypeShiftRightArithmetic, compute.OpTypeEqual,
	compute.OpTypeNotEqual, compute.OpTypeLessThan, compute.OpTypeLessOrEqual, compute.OpTypeGreaterThan,
	compute.OpTypeGreaterOrEqual, compute.OpTypeEqualTotalOrder, compute.OpTypeNotEqualTotalOrder,
	compute.OpTypeLessThanTotalOrder, compute.OpTypeLessOrEqualTotalOrder, compute.OpTypeGreaterThanTotalOrder,
	compute.OpTypeGreaterOrEqualTotalOrder, compute.OpTypeIsNaN, compute.OpTypeIsFinite, compute.OpTypeConvertDType,
	compute.OpTypeWhere, compute.OpTypeClamp, compute.OpTypeBitcast, compute.OpTypeParameter, compute.OpTypeConstant,
	compute.OpTypeIdentity, compute.OpTypeIota, compute.OpTypeReshape, compute.OpTypeTranspose,
	compute.OpTypeBroadcastInDim, compute.OpTypeConcatenate, compute.OpTypeSlice, compute.OpTypeReverse,
	compute.OpTypePad, compute.OpTypeOptimizationBarrier, compute.OpTypeSchedulingBarrier, compute.OpTypeGather,
	compute.OpTypeScatterSum, compute.OpTypeScatterMax, compute.OpTypeScatterMin, compute.OpTypeDynamicSlice,
	compute.OpTypeDynamicUpdateSlice, compute.OpTypeReduceSum, compute.OpTypeReduceProduct, compute.OpTypeReduceMax,
	compute.OpTypeReduceMin, compute.OpTypeReduceLogicalAnd, compute.OpTypeReduceLogicalOr,
	compute.OpTypeReduceLogicalXor, compute.OpTypeReduceBitwiseAnd, compute.OpTypeReduceBitwiseOr,
	compute.OpTypeReduceBitwiseXor, compute.OpTypeArgMinMax, compute.OpTypeCumSum, compute.OpTypeCumMax,
	compute.OpTypeReduceWindow, compute.OpTypeSelectAndScatterMax, compute.OpTypeSelectAndScatterMin,
	compute.OpTypeDotGeneral, compute.OpTypeConvGeneral, compute.OpTypeRNGBitGenerator,
	compute.OpTypeBatchNormForInference, compute.OpTypeBatchNormForTraining, compute.OpTypeBatchNormGradient,
	compute.OpTypeFusedActivation, compute.OpTypeFusedActivationVJP, compute.OpTypeFusedSoftmax,
	compute.OpTypeFusedLayerNorm, compute.OpTypeFusedLayerNormVJP, compute.OpTypeFusedDense,
	compute.OpTypeFusedDenseVJP, compute.OpTypeFusedScaledDotProductAttention,
	compute.OpTypeFusedAttentionQKVProjection, compute.OpTypeFusedRoPE, compute.OpTypeFusedTopK,
	compute.OpTypeFusedQuantizedDense, compute.OpTypeFusedQuantizedDenseVJP, compute.OpTypeQuantizedGather,
	compute.OpTypeFusedScaledDotProductAttentionVJP, compute.OpTypeFusedLinearAttention, compute.OpTypeAtan2,
	compute.OpTypeComplex, compute.OpTypeReal, compute.OpTypeImag, compute.OpTypeConj, compute.OpTypeFFT,
	compute.OpTypeCall, compute.OpTypeIf, compute.OpTypeWhile, compute.OpTypeSort, compute.OpTypeCapturedValue,
	compute.OpTypeDynamicShape, compute.OpTypeDynamicDimensionSize, compute.OpTypeDynamicReshape, compute.OpTypeDynamicIota,
	compute.OpTypeDynamicBroadcastInDim, compute.OpTypeDynamicPad, compute.OpTypeNonZero, compute.OpTypeAllReduce,
}

func (b *backend) Capabilities() compute.Capabilities {
	c := compute.Capabilities{
		Operations:          map[compute.OpType]bool{},
		DTypes:              map[dtypes.DType]bool{},
		RNGAlgorithms:       map[compute.RNGAlgorithm]bool{},
		DefaultRNGAlgorithm: compute.RNGPhilox,
		Functions:           true,
		DynamicAxes:         true, //nolint:staticcheck // It must agree with its successor.
		DynamicShapes:       compute.DynamicShapesRecompiling,
		DynamicDimDType:     dtypes.Int64,
	}
	for algorithm := range generators {
		c.RNGAlgorithms[algorithm] = true
	}
	for t := range packedTypes {
		c.DTypes[t] = true
	}
	for _, op := range operations {
		c.Operations[op] = true
	}
	for _, t := range theirTypes {
		c.DTypes[t] = true
	}
	return c
}
