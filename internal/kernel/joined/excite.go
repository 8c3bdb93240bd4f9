package joined

import (
	"github.com/streamexec/streamexec/dnn/dnndriver"
	"github.com/streamexec/streamexec/executor"
	"github.com/streamexec/streamexec/internal/kernel/expr"
)

// Excite is squeeze-and-excite. Two small layers turn the means of an image's channels into a factor for each channel.
//
// Its operands are a convolution's, of which it has only X and Y unless there is a Source. Then come the weights and
// the bias of Reduce, those of Expand, and the operands of Epilogue. All weights and biases are constant.
type Excite struct {
	// DType is F16, BF16 or F32. The images, which are not empty, are [Images, Pixels, Channels].
	DType                    executor.DType
	Images, Pixels, Channels int
	// Source, if it is set, is the depthwise convolution that makes the images. Its epilogue has no operands.
	Source *Layer
	// Reduce has weights of [Hidden, Channels], and Expand of [Channels, Hidden].
	Hidden         int
	Reduce, Expand Dense
	// Epilogue takes the images once they have their factors.
	Epilogue expr.Epilogue
}

// Dense is one of the layers of an [Excite]. Its epilogue has no operands.
type Dense struct {
	Bias     bool
	Epilogue expr.Epilogue
}

// GroupNorm is the forward pass of an NHWC normalisation, with no statistics, and the work after it.
// Its operands are that problem's, two that are absent, and the epilogue's.
type GroupNorm struct {
	dnndriver.GroupNorm
	Epilogue expr.Epilogue
}
