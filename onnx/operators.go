package onnx

import (
	"math"
	"slices"

	"github.com/streamexec/streamexec/dnn"
	"github.com/streamexec/streamexec/internal/base/errs"
	"github.com/streamexec/streamexec/internal/compiler/ir"
	"github.com/streamexec/streamexec/internal/kernel/expr"
)

// operator says how a node becomes part of a graph.
type operator struct {
	// build returns the first output, and leaves any others in call.more.
	build func(*call) *value
	// The first inputs are required. Up to optional more may follow, and those may be absent.
	inputs, optional int
	// outputs is the most that a node may have, where build yields some only if they are read.
	outputs int
	// harmless lists the attributes that build may leave unread. Any other that it does not read is an error.
	harmless []string
	// static lists the inputs whose elements build needs.
	static []int
	// unread lists those of which it takes only the shape or the type.
	unread []int
	// omissible counts the first inputs that may be absent all the same.
	omissible int
	// containers lists those that need not be tensors. If the operator is variadic, so it is with all that follow.
	containers []int
	// opaque marks an operator whose outputs are not static, whatever reads them: where they must be known and do not fold,
	// the model runs in stages.
	opaque bool
	// timeless marks an operator that meant the same before the oldest opset that is supported.
	timeless bool
}

// variadic, as an operator's optional, allows any number of inputs, of which none may be absent.
const variadic = math.MaxInt

// These attributes cannot change a result where they go unread.
var (
	// They apply only to 8-bit floats.
	float8Options = []string{"saturate", "round_mode"}
	// Half types are always widened to float32 for the steps that this governs.
	stashType = []string{"stash_type"}
	// They apply to the activations that take parameters.
	activationOptions = []string{"activation_alpha", "activation_beta"}
	// It applies to cropping.
	resizeOptions = []string{"extrapolation_value"}
	// The heads are counted only for operands with no axis for them, and the mode matters only if the scores are read.
	// The softmax is always in float32 or better.
	attentionOptions = []string{"q_num_heads", "kv_num_heads", "qk_matmul_output_mode", "softmax_precision"}
)

var operators = map[string]operator{
	"Abs":                       {build: elementwise(expr.Abs), inputs: 1},
	"Acos":                      {build: spelledOut(acos), inputs: 1},
	"Acosh":                     {build: spelledOut(acosh), inputs: 1},
	"Add":                       {build: elementwise(expr.Add), inputs: 2},
	"AffineGrid":                {build: affineGrid, inputs: 2, static: []int{1}},
	"And":                       {build: elementwise(expr.And), inputs: 2},
	"ArgMax":                    {build: argReduce(expr.ArgMax), inputs: 1},
	"ArgMin":                    {build: argReduce(expr.ArgMin), inputs: 1},
	"Asin":                      {build: spelledOut(asin), inputs: 1},
	"Asinh":                     {build: spelledOut(asinh), inputs: 1},
	"Atan":                      {build: spelledOut(atan), inputs: 1},
	"Atanh":                     {build: spelledOut(atanh), inputs: 1},
	"Attention":                 {build: attention, inputs: 3, optional: 4, harmless: attentionOptions},
	"AveragePool":               {build: averagePool, inputs: 1},
	"BatchNormalization":        {build: batchNorm, inputs: 5, outputs: 5, harmless: []string{"momentum"}},
	"Bernoulli":                 {build: bernoulli, inputs: 1},
	"BitCast":                   {build: bitCast, inputs: 1},
	"BitShift":                  {build: bitShift, inputs: 2},
	"BitwiseAnd":                {build: elementwise(expr.And), inputs: 2},
	"BitwiseNot":                {build: bitwiseNot, inputs: 1},
	"BitwiseOr":                 {build: elementwise(expr.Or), inputs: 2},
	"BitwiseXor":                {build: elementwise(expr.Xor), inputs: 2},
	"BlackmanWindow":            {build: cosineWindow(0.42, -0.5, 0.08), inputs: 1, static: []int{0}},
	"Cast":                      {build: cast, inputs: 1, harmless: float8Options},
	"CastLike":                  {build: castLike, inputs: 2, unread: []int{1}, harmless: float8Options},
	"CausalConvWithState":       {build: causalConv, inputs: 2, optional: 2},
	"Ceil":                      {build: elementwise(expr.Ceil), inputs: 1},
	"Celu":                      {build: spelledOut(celu), inputs: 1},
	"CenterCropPad":             {build: centerCropPad, inputs: 2, static: []int{1}},
	"Clip":                      {build: clip, inputs: 1, optional: 2},
	"Col2Im":                    {build: col2Im, inputs: 3, static: []int{1, 2}},
	"Concat":                    {build: concat, inputs: 1, optional: variadic},
	"Constant":                  {build: constant},
	"ConstantOfShape":           {build: constantOfShape, inputs: 1, static: []int{0}},
	"Conv":                      {build: conv, inputs: 2, optional: 1},
	"ConvTranspose":             {build: convTranspose, inputs: 2, optional: 1},
	"Cos":                       {build: elementwise(expr.Cos), inputs: 1},
	"Cosh":                      {build: spelledOut(cosh), inputs: 1},
	"CumProd":                   {build: cumulative(expr.ReduceProd), inputs: 2, static: []int{1}},
	"CumSum":                    {build: cumulative(expr.ReduceSum), inputs: 2, static: []int{1}},
	"DFT":                       {build: dft, inputs: 1, optional: 2, static: []int{1, 2}},
	"DeformConv":                {build: deformConv, inputs: 3, optional: 2},
	"DepthToSpace":              {build: depthToSpace(false), inputs: 1},
	"Det":                       {build: spelledOut(determinant), inputs: 1},
	"Div":                       {build: elementwise(expr.Div), inputs: 2},
	"Dropout":                   {build: dropout, inputs: 1, optional: 2, static: []int{2}, outputs: 2, harmless: []string{"ratio", "seed"}},
	"Einsum":                    {build: einsum, inputs: 1, optional: variadic},
	"Elu":                       {build: elu, inputs: 1},
	"Equal":                     {build: elementwise(expr.Equal), inputs: 2},
	"Erf":                       {build: elementwise(expr.Erf), inputs: 1},
	"Exp":                       {build: elementwise(expr.Exp), inputs: 1},
	"Expand":                    {build: expand, inputs: 2, static: []int{1}},
	"Expm1":                     {build: elementwise(expr.Expm1), inputs: 1},
	"EyeLike":                   {build: eyeLike, inputs: 1, unread: []int{0}},
	"Flatten":                   {build: flatten, inputs: 1},
	"Floor":                     {build: elementwise(expr.Floor), inputs: 1},
	"GRU":                       {build: gru, inputs: 3, optional: 3, harmless: activationOptions},
	"Gather":                    {build: gather, inputs: 2},
	"GatherElements":            {build: gatherElements, inputs: 2},
	"GatherND":                  {build: gatherND, inputs: 2},
	"GeGLU":                     {build: gated(gelu), inputs: 2},
	"Gelu":                      {build: gelu, inputs: 1},
	"Gemm":                      {build: gemm, inputs: 2, optional: 1},
	"GlobalAveragePool":         {build: globalPool(dnn.AveragePool), inputs: 1, timeless: true},
	"GlobalLpPool":              {build: spelledOut(globalLpPool), inputs: 1},
	"GlobalMaxPool":             {build: globalPool(dnn.MaxPool), inputs: 1, timeless: true},
	"Greater":                   {build: elementwise(expr.Greater), inputs: 2},
	"GreaterOrEqual":            {build: elementwise(expr.GreaterEqual), inputs: 2},
	"GridSample":                {build: gridSample, inputs: 2},
	"GroupNormalization":        {build: groupNorm, inputs: 3, harmless: stashType},
	"GroupedMatMul":             {build: groupedMatMul, inputs: 3, optional: 1},
	"HammingWindow":             {build: cosineWindow(25.0/46, -21.0/46), inputs: 1, static: []int{0}},
	"HannWindow":                {build: cosineWindow(0.5, -0.5), inputs: 1, static: []int{0}},
	"HardSigmoid":               {build: hardSigmoid, inputs: 1},
	"HardSwish":                 {build: elementwise(expr.HardSwish), inputs: 1},
	"Hardmax":                   {build: hardmax, inputs: 1},
	"Identity":                  {build: identity, inputs: 1, containers: []int{0}, timeless: true},
	"InstanceNormalization":     {build: instanceNorm, inputs: 3},
	"IsInf":                     {build: isInf, inputs: 1},
	"IsNaN":                     {build: elementwise(expr.IsNaN), inputs: 1},
	"LRN":                       {build: lrn, inputs: 1},
	"LSTM":                      {build: lstm, inputs: 3, optional: 5, harmless: activationOptions},
	"LayerNormalization":        {build: layerNorm(false), inputs: 2, optional: 1, outputs: 3},
	"LeakyRelu":                 {build: leakyRelu, inputs: 1},
	"Less":                      {build: elementwise(expr.Less), inputs: 2},
	"LessOrEqual":               {build: elementwise(expr.LessEqual), inputs: 2},
	"LinearAttention":           {build: linearAttention, inputs: 3, optional: 3, harmless: []string{"chunk_size", "scale"}},
	"Log":                       {build: elementwise(expr.Log), inputs: 1},
	"Log1p":                     {build: elementwise(expr.Log1p), inputs: 1},
	"LogCumSumExp":              {build: spelledOut(logCumSumExp), inputs: 1},
	"LogSoftmax":                {build: softmax(true), inputs: 1},
	"LpNormalization":           {build: spelledOut(lpNormalization), inputs: 1},
	"LpPool":                    {build: spelledOut(lpPool), inputs: 1},
	"MatMul":                    {build: matMul, inputs: 2, timeless: true},
	"Max":                       {build: pairwise(expr.Max), inputs: 1, optional: variadic},
	"MaxPool":                   {build: maxPool, inputs: 1, outputs: 2, harmless: []string{"storage_order"}},
	"MaxRoiPool":                {build: maxRoiPool, inputs: 2},
	"MaxUnpool":                 {build: maxUnpool, inputs: 2, optional: 1, static: []int{2}},
	"Mean":                      {build: mean, inputs: 1, optional: variadic},
	"MeanVarianceNormalization": {build: spelledOut(meanVarianceNormalization), inputs: 1},
	"MelWeightMatrix":           {build: melWeights, inputs: 5, static: []int{0, 1, 2, 3, 4}},
	"Min":                       {build: pairwise(expr.Min), inputs: 1, optional: variadic},
	"Mish":                      {build: spelledOut(mish), inputs: 1},
	"Mod":                       {build: mod, inputs: 2},
	"Mul":                       {build: elementwise(expr.Mul), inputs: 2},
	"Multinomial":               {build: multinomial, inputs: 1},
	"Neg":                       {build: elementwise(expr.Neg), inputs: 1},
	"NegativeLogLikelihoodLoss": {build: negativeLogLikelihood, inputs: 2, optional: 1},
	"Not":                       {build: elementwise(expr.Not), inputs: 1, timeless: true},
	"OneHot":                    {build: oneHot, inputs: 3, static: []int{1}},
	"Or":                        {build: elementwise(expr.Or), inputs: 2},
	"PRelu":                     {build: elementwise(expr.LeakyRelu), inputs: 2},
	"Pad":                       {build: pad, inputs: 1, optional: 3, static: []int{1, 3}, harmless: []string{"value"}},
	"Pow":                       {build: pow, inputs: 2},
	"RMSNormalization":          {build: layerNorm(true), inputs: 2},
	"RNN":                       {build: rnn, inputs: 3, optional: 3, harmless: activationOptions},
	"RandomNormal":              {build: randomNormal},
	"RandomNormalLike":          {build: randomNormal, inputs: 1, unread: []int{0}},
	"RandomUniform":             {build: randomUniform},
	"RandomUniformLike":         {build: randomUniform, inputs: 1, unread: []int{0}},
	"Range":                     {build: rangeOf, inputs: 3, static: []int{0, 1, 2}, harmless: stashType},
	"Reciprocal":                {build: elementwise(expr.Reciprocal), inputs: 1},
	"ReduceL1":                  {build: spelledOut(reduceL1), inputs: 1, optional: 1, static: []int{1}},
	"ReduceL2":                  {build: reduceL2, inputs: 1, optional: 1, static: []int{1}},
	"ReduceLogSum":              {build: reduceLogSum, inputs: 1, optional: 1, static: []int{1}},
	"ReduceLogSumExp":           {build: reduceLogSumExp, inputs: 1, optional: 1, static: []int{1}},
	"ReduceMax":                 {build: reduction(ir.Reduce{Op: expr.ReduceMax}), inputs: 1, optional: 1, static: []int{1}},
	"ReduceMean":                {build: reduction(ir.Reduce{Op: expr.ReduceSum, Mean: true}), inputs: 1, optional: 1, static: []int{1}},
	"ReduceMin":                 {build: reduction(ir.Reduce{Op: expr.ReduceMin}), inputs: 1, optional: 1, static: []int{1}},
	"ReduceProd":                {build: reduction(ir.Reduce{Op: expr.ReduceProd}), inputs: 1, optional: 1, static: []int{1}},
	"ReduceSum":                 {build: reduction(ir.Reduce{Op: expr.ReduceSum}), inputs: 1, optional: 1, static: []int{1}},
	"ReduceSumSquare":           {build: spelledOut(reduceSumSquare), inputs: 1, optional: 1, static: []int{1}},
	"Relu":                      {build: elementwise(expr.Relu), inputs: 1},
	"Reshape":                   {build: reshape, inputs: 2, static: []int{1}},
	"Resize":                    {build: resize, inputs: 1, optional: 3, static: []int{1, 2, 3}, harmless: resizeOptions},
	"ReverseSequence":           {build: reverseSequence, inputs: 2},
	"RoiAlign":                  {build: roiAlign, inputs: 3},
	"RotaryEmbedding":           {build: rotaryEmbedding, inputs: 3, optional: 1, harmless: []string{"num_heads"}},
	"Round":                     {build: elementwise(expr.Round), inputs: 1},
	"STFT":                      {build: stft, inputs: 2, optional: 2, static: []int{1, 3}},
	"Scatter":                   {build: scatterElements, inputs: 3},
	"ScatterElements":           {build: scatterElements, inputs: 3},
	"ScatterND":                 {build: scatterND, inputs: 3},
	"Selu":                      {build: selu, inputs: 1},
	"Shape":                     {build: shapeOf, inputs: 1, unread: []int{0}, timeless: true},
	"Shrink":                    {build: shrink, inputs: 1},
	"Sigmoid":                   {build: elementwise(expr.Sigmoid), inputs: 1},
	"Sign":                      {build: elementwise(expr.Sign), inputs: 1},
	"Sin":                       {build: elementwise(expr.Sin), inputs: 1},
	"Sinh":                      {build: spelledOut(sinh), inputs: 1},
	"Size":                      {build: sizeOf, inputs: 1, unread: []int{0}, timeless: true},
	"Slice":                     {build: slice, inputs: 1, optional: 4, static: []int{1, 2, 3, 4}},
	"Softmax":                   {build: softmax(false), inputs: 1},
	"SoftmaxCrossEntropyLoss":   {build: crossEntropy, inputs: 2, optional: 1},
	"Softplus":                  {build: elementwise(expr.Softplus), inputs: 1, timeless: true},
	"Softsign":                  {build: spelledOut(softsign), inputs: 1},
	"SpaceToDepth":              {build: depthToSpace(true), inputs: 1},
	"Split":                     {build: split, inputs: 1, optional: 1, static: []int{1}},
	"Sqrt":                      {build: elementwise(expr.Sqrt), inputs: 1},
	"Squeeze":                   {build: squeeze, inputs: 1, optional: 1, static: []int{1}},
	"Sub":                       {build: elementwise(expr.Sub), inputs: 2},
	"Sum":                       {build: sum, inputs: 1, optional: variadic},
	"SwiGLU":                    {build: gated(swish), inputs: 2},
	"Swish":                     {build: swish, inputs: 1},
	"Tan":                       {build: spelledOut(tan), inputs: 1},
	"Tanh":                      {build: elementwise(expr.Tanh), inputs: 1},
	"TensorScatter":             {build: tensorScatter, inputs: 2, optional: 1},
	"TfIdfVectorizer":           {build: tfIdf, inputs: 1},
	"ThresholdedRelu":           {build: spelledOut(thresholdedRelu), inputs: 1},
	"Tile":                      {build: tile, inputs: 2, static: []int{1}},
	"TopK":                      {build: topK, inputs: 1, optional: 1, static: []int{1}, harmless: []string{"sorted"}},
	"Transpose":                 {build: transpose, inputs: 1, timeless: true},
	"Trilu":                     {build: trilu, inputs: 1, optional: 1},
	"Unsqueeze":                 {build: unsqueeze, inputs: 1, optional: 1, static: []int{1}},
	"Upsample":                  {build: upsample, inputs: 1, optional: 1, static: []int{1}},
	"Where":                     {build: elementwise(expr.Select), inputs: 3},
	"Xor":                       {build: elementwise(expr.Xor), inputs: 2},
}

func (op operator) checkInputs(inputs []*value) error {
	switch extra := len(inputs) - op.inputs; {
	case extra < 0:
		return errs.Invalid("it has %d inputs, but needs %d", len(inputs), op.inputs)
	case extra > op.optional:
		return errs.Invalid("it has %d inputs, but takes at most %d", len(inputs), op.inputs+op.optional)
	}
	for i, v := range inputs {
		anyKind := slices.Contains(op.containers, i) || op.optional == variadic && op.containers != nil && i > op.containers[0]
		switch {
		case v == nil && i >= op.omissible && (i < op.inputs || op.optional == variadic):
			return errs.Invalid("input %d is required, but has no name", i+1)
		case v != nil && v.kind != aTensor && !anyKind:
			return errs.Invalid("input %d is %v, but must be a tensor", i+1, v.kind)
		}
	}
	return nil
}
