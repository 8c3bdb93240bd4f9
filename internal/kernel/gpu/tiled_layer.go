package gpu

import (
	"github.com/streamexec/streamexec/executor/driver"
	"github.com/streamexec/streamexec/internal/kernel/joined"
)

// tiledLayer offers a convolution or a dense product on the tile layer.
func tiledLayer(desc driver.Description, l joined.Layer) []driver.Candidate {
	p, ok := l.AsConv()
	if !ok || l.Norm != nil {
		return nil
	}
	c := newConv(p)
	if c.Groups > 1 && (l.Epilogue.Gated || c.groupOut <= thinGroup) {
		return nil
	}
	sums, prog := c.asProduct("tiled_layer.h")
	prog.constants["PRODUCT"], prog.epilogue = l.GEMM != nil, &l.Epilogue
	prog.signature.operands = l.FirstOfEpilogue() + len(l.Epilogue.Operands)
	return sums.onMatrixUnits(desc, "conv_implicit", prog)
}
