package host

import (
	"github.com/streamexec/streamexec/blas/blasdriver"
	"github.com/streamexec/streamexec/executor/driver"
	"github.com/streamexec/streamexec/fft/fftdriver"
	"github.com/streamexec/streamexec/platform/host/internal/compute"
)

var _ interface {
	blasdriver.QuantizedGEMMProvider
	blasdriver.TRSMProvider
	blasdriver.SYRKProvider
	blasdriver.VectorProvider
	fftdriver.Provider
} = device{}

func (device) QuantizedGEMM(p blasdriver.QuantizedGEMM) []driver.Candidate {
	return offerFrozen("quantized", p, p.FrozenB, codesForm(p), compute.QuantizedGEMM)
}

func (device) TRSM(p blasdriver.TRSM) []driver.Candidate { return offer("trsm", p, compute.TRSM) }

func (device) SYRK(p blasdriver.SYRK) []driver.Candidate { return offer("syrk", p, compute.SYRK) }

func (device) Vector(p blasdriver.Vector) []driver.Candidate {
	return offer(string(p.Routine), p, compute.Vector)
}

func (device) FFT(p fftdriver.Transform) []driver.Candidate { return offer("fft", p, compute.FFT) }
