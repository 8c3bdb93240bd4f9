package rocm

import (
	"fmt"
	"slices"
	"strings"

	"github.com/streamexec/streamexec/executor/driver"
	"github.com/streamexec/streamexec/internal/native/gpuhost"
	"github.com/streamexec/streamexec/internal/native/hiprtc"
	"github.com/streamexec/streamexec/internal/native/hiprtc/comgr"
	"github.com/streamexec/streamexec/platform/rocm/hsa"
	"github.com/streamexec/streamexec/platform/rocm/internal/hip"
	"github.com/streamexec/streamexec/platform/rocm/internal/rocblas"
	"github.com/streamexec/streamexec/platform/rocm/internal/rocr"
)

var _ driver.Diagnoser = platform{}

func (p platform) Diagnose() []driver.Finding {
	// HIP comes first, because it decides which versions of the others load.
	devices, err := p.Devices()
	return slices.Concat(
		thisMachine.examine(err == nil),
		examineFilters(len(devices)),
		[]driver.Finding{
			gpuhost.Examine("HIP", hip.API, runtimeVersion),
			gpuhost.Examine("hipRTC", hiprtc.API, hiprtc.Version),
			gpuhost.Examine("comgr", comgr.API, comgr.Version),
		},
		examineLibraries(),
		examineKernels(devices),
		examineAgents(),
	)
}

func finding(name, detail string, err error) driver.Finding {
	if err != nil {
		return driver.Finding{Name: name, Detail: err.Error()}
	}
	return driver.Finding{Name: name, OK: true, Detail: detail}
}

// examine reports on the driver's files. Where HIP works without them, as it does under WSL, nothing is wrong.
func (m machine) examine(works bool) []driver.Finding {
	kfd := m.path("dev/kfd")
	switch err := m.checkDriver(); {
	case err != nil && works:
		return []driver.Finding{finding("driver", "the runtime works without "+kfd, nil)}
	case err != nil:
		return []driver.Finding{finding("driver", "", err)}
	}
	// The driver that comes with the kernel has no version of its own.
	name := strings.TrimSpace("amdgpu " + m.read("sys/module/amdgpu/version"))
	nodes, err := m.renderNodes()
	return []driver.Finding{finding("driver", name+" at "+kfd, nil), finding("render nodes", strings.Join(nodes, ", "), err)}
}

func examineFilters(devices int) []driver.Finding {
	settings := filters()
	if len(settings) == 0 {
		return nil
	}
	detail := fmt.Sprintf("%d with %s", devices, strings.Join(settings, " and "))
	if devices == 0 {
		detail += ": unset what hides a GPU that you want"
	}
	return []driver.Finding{{Name: "visible devices", OK: devices > 0, Detail: detail}}
}

// examineKernels says whether rocBLAS was built for each GPU. If it is missing, that has its own finding.
func examineKernels(devices []driver.Description) (findings []driver.Finding) {
	if _, err := rocblas.API.Library.Load(); err != nil {
		return nil
	}
	for _, d := range devices {
		processor, _, _ := strings.Cut(d.Architecture, ":")
		index, err := rocblas.FindKernels(processor)
		findings = append(findings, finding(fmt.Sprint("rocBLAS on GPU ", d.Ordinal), index, err))
	}
	return findings
}

// examineAgents lists what HSA sees, which of the filters only ROCR_VISIBLE_DEVICES changes.
func examineAgents() []driver.Finding {
	path, err := rocr.API.Library.Load()
	if err != nil {
		return []driver.Finding{finding("HSA", "", err)}
	}
	rt, err := hsa.Open()
	if err != nil {
		return []driver.Finding{finding("HSA", "", fmt.Errorf("%s does not start: %w", path, err))}
	}
	var agents []driver.Finding
	for i, a := range rt.Agents() {
		agents = append(agents, examineAgent(fmt.Sprint("agent ", i), a))
	}
	return append([]driver.Finding{finding("HSA", rt.Version()+" at "+path, rt.Close())}, agents...)
}

func examineAgent(name string, a *hsa.Agent) driver.Finding {
	if !a.GPU {
		return finding(name, fmt.Sprintf("CPU %s, %d compute units", a.Name, a.ComputeUnits), nil)
	}
	detail := fmt.Sprintf("GPU %s, %d compute units, wavefronts of %d, ISA %s",
		a.Name, a.ComputeUnits, a.WavefrontSize, strings.Join(a.ISAs, " or "))
	if _, err := hiprtc.Version(); err != nil || len(a.ISAs) == 0 {
		return finding(name, detail, nil) // A missing compiler has its own finding.
	}
	if _, err := hiprtc.Target(a.ISAs[0]); err != nil {
		return finding(name, "", fmt.Errorf("%s, but %w", detail, err))
	}
	return finding(name, detail, nil)
}
