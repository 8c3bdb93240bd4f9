// The tile layer moves eight-bit factors as if each two codes were one half. A dot product does not mind which of its
// terms goes where, so long as both factors agree. The layer's files follow this one, and quantized_mma.cu ends the namespace.

using Term = T;

namespace pairs {

using T = f16;
constexpr Index K = ::K / 2;
constexpr int SPLITS = 1;
