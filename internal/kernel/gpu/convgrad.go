package gpu

import (
	"github.com/streamexec/streamexec/dnn/dnndriver"
	"github.com/streamexec/streamexec/executor/driver"
	"github.com/streamexec/streamexec/internal/kernel/csource"
)

// ConvGrad offers the gradients of convolutions.
func ConvGrad(desc driver.Description, p dnndriver.ConvGrad) (candidates []driver.Candidate) {
	c := newConv(p.Conv)
	if p.Mode == dnndriver.ConvFilterGrad {
		if c.groupOut <= thinGroup && c.terms() <= mostTerms {
			candidates = c.filterDirect(desc)
		}
		return append(candidates, c.filterImplicit(desc)...)
	}
	c.Window = backwardWindow(c.Window)
	if c.groupIn <= thinGroup {
		candidates = append(candidates, c.dataDirect(desc).candidate())
	}
	return append(candidates, c.dataImplicit(desc)...)
}

func (c conv) gradient(constants csource.Constants, files ...string) program {
	p := c.program(constants, files...)
	p.signature.operands = 3
	// The cells of all phases together may be more than the input's pixels.
	r := readersOf(c.Window)
	if index := csource.Index(c.Batch*c.InChannels*r.phases*r.cells, r.turns*c.groupOut); index != csource.Index() {
		p.constants["Index"] = index
	}
	return p
}

func (c conv) dataImplicit(desc driver.Description) []driver.Candidate {
	r := readersOf(c.Window)
	p := product{dtype: c.DType, batch: c.Groups * r.phases, m: c.Batch * r.cells, n: c.groupIn, k: r.turns * c.groupOut}
	dyVec, wVec, outVec := p.vec(c.groupOut), p.vec(c.groupIn), p.vec(c.groupIn)
	if c.Layout == dnndriver.NCHW {
		p.m, p.n, dyVec, wVec, outVec = p.n, p.m, c.pixelVec(p), 1, c.pixelVec(p)
	}
	constants := csource.Constants{"DY_VEC": dyVec, "W_VEC": wVec, "OUT_VEC": outVec}
	return p.candidates(desc, "conv_data_implicit",
		c.gradient(constants, "readers.h", "conv_data.h", "product.h", "conv_data_implicit.cu"))
}

func (c conv) dataDirect(desc driver.Description) program {
	r := readersOf(c.Window)
	return c.threads(desc, "conv_data_direct", c.InChannels*r.phases, r.cells, r.turns*c.groupOut,
		c.gradient(nil, "readers.h", "conv_data.h", "conv_data_direct.cu"))
}

func (c conv) filterImplicit(desc driver.Description) []driver.Candidate {
	pixels := c.Window.Out.Count()
	p := product{dtype: c.DType, batch: c.Groups, m: c.groupOut, n: c.terms(), k: c.Batch * pixels}
	constants := csource.Constants{"DY_VEC": p.vec(c.groupOut), "X_VEC": p.vec(c.groupIn), "OUT_VEC": p.vec(p.n)}
	if c.Layout == dnndriver.NCHW {
		// A thread reads several lines, and needs the registers of two blocks to keep its place in each.
		constants["DY_VEC"], constants["X_VEC"], constants["RESIDENT"] = p.vec(pixels), c.pixelVec(p), 1
	}
	return p.candidates(desc, "conv_filter_implicit", c.gradient(constants, "product.h", "conv_filter_implicit.cu"))
}

func (c conv) filterDirect(desc driver.Description) []driver.Candidate {
	vec := c.channelVec(c.terms())
	p := c.gradient(csource.Constants{"VEC": vec}, "columns.h", "conv_filter_direct.cu")
	p.name, p.fallback = "direct", c.Groups == 1
	return columnSums{
		columns: c.OutChannels / vec, rows: c.Batch * c.Window.Out.Count(), width: vec * c.terms(),
		burst: 1, adjacent: c.Layout == dnndriver.NHWC,
	}.candidates(desc, "conv_filter_direct", p)
}
