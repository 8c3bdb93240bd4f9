package dl

import (
	"os"
	"runtime"
	"strings"

	"github.com/ebitengine/purego"
	"golang.org/x/sys/unix"
)

// open returns os.ErrNotExist if the file itself is absent, and the loader's reason for any other failure.
func open(path string) (uintptr, error) {
	// The loader keeps its last error for each thread.
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	handle, err := purego.Dlopen(path, purego.RTLD_LAZY|purego.RTLD_LOCAL)
	if err != nil && strings.HasPrefix(err.Error(), path+": cannot open shared object file") {
		return 0, os.ErrNotExist
	}
	return handle, err
}

func lookUp(handle uintptr, name string) uintptr {
	address, _ := purego.Dlsym(handle, name) // The only failure is that there is no such symbol.
	return address
}

// location returns the path that the loader found a library at, or "".
func location(handle uintptr) string {
	const requestLinkMap = 2 // RTLD_DI_LINKMAP
	type linkMap struct {
		_    uintptr
		name *byte
	}
	address := lookUp(purego.RTLD_DEFAULT, "dlinfo")
	if address == 0 {
		return ""
	}
	var dlinfo func(handle uintptr, request int32, info **linkMap) int32
	purego.RegisterFunc(&dlinfo, address)
	var info *linkMap
	if dlinfo(handle, requestLinkMap, &info) != 0 {
		return ""
	}
	return unix.BytePtrToString(info.name)
}
