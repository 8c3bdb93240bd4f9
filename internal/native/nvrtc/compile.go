package nvrtc

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"sync"

	"github.com/streamexec/streamexec/executor/driver"
	"github.com/streamexec/streamexec/internal/base/errs"
	"github.com/streamexec/streamexec/internal/native/rtc"
)

// Options are given to every compilation. Fast math is not among them, as it would change what NaN and division do.
const Options = "--std=c++17"

// Version returns the compiler's version, such as "13.0".
func Version() (string, error) { return version() }

var version = sync.OnceValues(func() (string, error) {
	var major, minor int32
	if err := getVersion(&major, &minor); err != nil {
		return "", err
	}
	return fmt.Sprintf("%d.%d", major, minor), nil
})

// architectures lists the compute capabilities that the compiler knows, in rising order.
var architectures = sync.OnceValues(func() ([]int32, error) {
	var count int32
	if err := getNumSupportedArchs(&count); err != nil {
		return nil, err
	}
	known := make([]int32, max(count, 1))
	return known, getSupportedArchs(&known[0])
})

// Compile returns a cubin for src's architecture, or else for arch, such as "sm_90". For a GPU that is newer than the
// compiler it returns PTX, which the driver finishes.
func Compile(arch string, src driver.Source) ([]byte, error) {
	name, err := rtc.Name(src)
	if err != nil {
		return nil, err
	}
	known, err := architectures()
	if err != nil {
		return nil, err
	}
	target, err := chooseTarget(cmp.Or(src.Architecture, arch), known)
	if err != nil {
		return nil, errs.In("compile "+name, err)
	}
	output := cubin
	if strings.HasPrefix(target, "compute_") {
		output = ptx
	}
	image, err := compiler.Compile(name, src.Code, append(strings.Fields(Options), "--gpu-architecture="+target), output)
	return image, errs.In("compile "+name, err)
}

func chooseTarget(arch string, known []int32) (string, error) {
	rest, prefixed := strings.CutPrefix(arch, "sm_")
	digits := strings.TrimRight(rest, "af")
	number, err := strconv.ParseUint(digits, 10, 16)
	if !prefixed || err != nil || len(digits) < 2 || len(digits) > 4 || len(rest) > len(digits)+1 {
		return "", errs.Invalid("%q is not an architecture such as sm_90 or sm_90a", arch)
	}
	switch i, found := slices.BinarySearch(known, int32(number)); {
	case found:
		return arch, nil
	case i == 0:
		return "", errs.Unsupported("this NVRTC compiles for sm_%d and later, not for %s: install an earlier one", known[0], arch)
	case rest != digits:
		return "", errs.Unsupported("this NVRTC does not know %s: install a later one", arch)
	default:
		return fmt.Sprintf("compute_%d", known[i-1]), nil
	}
}
