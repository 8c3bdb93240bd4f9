package hiprtc

import (
	"cmp"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"sync"

	"github.com/streamexec/streamexec/executor/driver"
	"github.com/streamexec/streamexec/internal/base/env"
	"github.com/streamexec/streamexec/internal/base/errs"
	"github.com/streamexec/streamexec/internal/native/amdgpu"
	"github.com/streamexec/streamexec/internal/native/hiprtc/comgr"
	"github.com/streamexec/streamexec/internal/native/rtc"
)

// options are given to every compilation. Fast math is not among them, as it would change what NaN and division do.
const options = "-std=c++17"

// Version returns the compiler's version, such as "6.3.42134 (comgr 2.8)".
func Version() (string, error) { return version() }

// version reads the name of the library's file, because hiprtcVersion answers 9.0 in every release.
var version = sync.OnceValues(func() (string, error) {
	path, err := API.Library.Load()
	if err != nil {
		return "", err
	}
	if path, err = filepath.EvalSymlinks(path); err != nil {
		return "", err
	}
	_, release, _ := strings.Cut(filepath.Base(path), ".so.")
	backEnd, err := comgr.Version()
	if err != nil {
		return "", err
	}
	return fmt.Sprintf("%s (comgr %s)", release, backEnd), nil
})

// Identity changes whenever the same source might compile differently.
func Identity() (string, error) {
	version, err := Version()
	if err != nil {
		return "", err
	}
	// Some packages cut the release out of the files' names. The size still tells their builds apart.
	path, _ := comgr.API.Library.Load() // It has just answered a call.
	file, err := os.Stat(path)
	if err != nil {
		return "", err
	}
	return fmt.Sprintf("hipRTC %s %d %s", version, file.Size(), Options()), nil
}

// Options returns ours, and those that hipRTC takes from the environment.
func Options() string {
	return strings.TrimSpace(options + " " + env.String("HIPRTC_COMPILE_OPTIONS_APPEND") + " " + env.String("HIPRTC_LINK_OPTIONS_APPEND"))
}

// Target parses a target id, and refuses one that the compiler does not know, since hipRTC would abort the process.
func Target(id string) (amdgpu.Target, error) {
	target, err := amdgpu.ParseTarget(id)
	if err != nil {
		return target, err
	}
	if strings.HasSuffix(target.Processor, "-generic") {
		// comgr may list it, but LLVM exits unless it was built to emit version 6 of the code object.
		return target, errs.Unsupported("%s cannot be compiled for: name each of its processors", target.Processor)
	}
	version, err := Version()
	if err != nil {
		return target, err
	}
	if known, err := comgr.Knows(target); known || err != nil {
		return target, err
	}
	if known, _ := comgr.Knows(amdgpu.Target{Processor: target.Processor}); known {
		return target, errs.Invalid("%s lacks a feature that the target %v sets", target.Processor, target)
	}
	return target, errs.Unsupported("hipRTC %s does not know %s: install a later ROCm", version, target.Processor)
}

// Compile returns a code object for src's architecture, or else for arch, such as "gfx90a:sramecc+:xnack-".
func Compile(arch string, src driver.Source) ([]byte, error) {
	name, err := rtc.Name(src)
	if err != nil {
		return nil, err
	}
	target, err := Target(cmp.Or(src.Architecture, arch))
	if err != nil {
		return nil, errs.In("compile "+name, err)
	}
	// hipRTC refuses an empty source.
	image, err := compiler.Compile(fileName(name), src.Code+"\n", []string{options, "--offload-arch=" + target.String()}, codeObject)
	return image, errs.In("compile "+name, err)
}

// fileName makes a name safe for the compiler, which writes the source to a temporary file of that name.
func fileName(name string) string {
	const longest = 100
	safe := strings.Map(func(r rune) rune {
		if r >= 'a' && r <= 'z' || r >= 'A' && r <= 'Z' || r >= '0' && r <= '9' || r == '.' || r == '-' {
			return r
		}
		return '_'
	}, name)
	return cmp.Or(strings.TrimLeft(safe[:min(len(safe), longest)], ".-"), "kernel")
}
