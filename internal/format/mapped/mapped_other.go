//go:build !unix

package mapped

import (
	"os"
)

func mapFile(*os.File, int) ([]byte, error) { return nil, nil }

func evict([]byte) {}

func retire([]byte) error { return nil }
