package gpuhost

import (
	"fmt"

	"github.com/streamexec/streamexec/executor/driver"
	"github.com/streamexec/streamexec/internal/native/cabi"
)

// Examine reports a library's version and path, or why it cannot be used.
func Examine(name string, api *cabi.API, version func() (string, error)) driver.Finding {
	text, err := version()
	if err != nil {
		return driver.Finding{Name: name, Detail: err.Error()}
	}
	path, _ := api.Library.Load() // It has just answered a call.
	return driver.Finding{Name: name, OK: true, Detail: fmt.Sprintf("%s at %s", text, path)}
}
