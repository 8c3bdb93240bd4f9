package gpu

import (
	"strconv"
	"strings"

	"github.com/streamexec/streamexec/executor"
	"github.com/streamexec/streamexec/executor/driver"
	"github.com/streamexec/streamexec/internal/kernel/csource"
)

const (
	// side is the height, width and depth of the product that a matrix unit makes, for src/tile.h.
	side = 16
	// chunk is the number of halves in the widest access.
	chunk = packBytes / 2
)

// family is a kind of matrix unit, with its section of the tile layer.
type family struct {
	instruction, file string
	// operands, if it is set, is the rest of the section, and tf32 takes its place for F32.
	operands, tf32 string
	lanes          int
	// async says that copies to shared memory pass through no registers, so that several can be in flight.
	async bool
	// roomy says that a warp has the registers for 64 by 64 sums, and vast for 128 by 64.
	roomy, vast bool
	gfx11       bool
	// outdone says that the card has a faster instruction, which its vendor's libraries use.
	outdone bool
	// clusters says that blocks can be launched together, and write to one another's shared memory.
	clusters bool
	// bytes are the eight-bit types that it multiplies, and coarse says that its sums of such floats have few bits.
	bytes  []executor.DType
	coarse bool
}

func familyOf(desc driver.Description) (f family, ok bool) {
	processor, _, _ := strings.Cut(desc.Architecture, ":")
	if number, ok := strings.CutPrefix(processor, "sm_"); ok {
		sm, _ := strconv.Atoi(number)
		f = family{instruction: "mma.sync", file: "tile_sync.h", lanes: 32, async: true, roomy: true, outdone: sm >= 90 && sm < 120, clusters: sm >= 90}
		f.operands, f.tf32 = "tile_sync_half.h", "tile_sync_tf32.h"
		if f.bytes = []executor.DType{executor.I8, executor.U8}; sm >= 89 {
			f.bytes, f.coarse = append(f.bytes, executor.F8E4M3, executor.F8E5M2), true
		}
		return f, sm >= 80
	}
	switch {
	case processor == "gfx90a" || processor == "gfx942" || processor == "gfx950":
		f = family{instruction: "MFMA", file: "tile_mfma.h", lanes: 64, roomy: true, vast: true}
		if processor == "gfx942" {
			f.bytes = []executor.DType{executor.I8, executor.U8, executor.F8E4M3FNUZ, executor.F8E5M2FNUZ}
		}
		return f, true
	case strings.HasPrefix(processor, "gfx11") || strings.HasPrefix(processor, "gfx120"):
		return family{instruction: "WMMA", file: "tile_wmma.h", lanes: 32, gfx11: strings.HasPrefix(processor, "gfx11")}, true
	}
	return family{}, false
}

// MatrixInstruction names the instruction through which the portable kernels use a device's matrix units, or is empty.
func MatrixInstruction(desc driver.Description) string {
	if f, ok := familyOf(desc); ok {
		return f.instruction
	}
	return ""
}

// familyFor returns the matrix units that multiply a type.
func familyFor(desc driver.Description, t executor.DType) (family, bool) {
	f, ok := familyOf(desc)
	return f, ok && (t == executor.F16 || t == executor.BF16)
}

// familyForTF32 returns the matrix units that multiply F32 once it is rounded.
func familyForTF32(desc driver.Description) (family, bool) {
	f, ok := familyOf(desc)
	f.operands = f.tf32
	return f, ok && f.tf32 != ""
}

func (f family) files() []string {
	if f.operands == "" {
		return []string{f.file, "tile.h"}
	}
	return []string{f.file, f.operands, "tile.h"}
}

func (f family) constants(shared int) csource.Constants {
	return csource.Constants{"GFX11": f.gfx11, "SHARED_BYTES": shared}
}
