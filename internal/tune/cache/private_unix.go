//go:build unix

package cache

import (
	"os"
	"syscall"

	"github.com/streamexec/streamexec/internal/base/errs"
)

// checkPrivate refuses a default store that another user could have filled, as where the variable names /tmp.
// Both kinds hold code: a problem cache has what cuDNN compiled.
func checkPrivate(path string) error {
	info, err := os.Stat(path)
	if err != nil {
		return nil // Opening makes it, or says why not.
	}
	switch owner := int(info.Sys().(*syscall.Stat_t).Uid); {
	case owner != os.Geteuid() && owner != 0:
		return errs.Invalid("%s holds code, but belongs to another user: set %s to a folder of your own", path, dirVariable)
	case info.IsDir() && info.Mode()&0o022 != 0:
		return errs.Invalid("%s holds code, but other users can write to it: run chmod 700 on it", path)
	}
	return nil
}
