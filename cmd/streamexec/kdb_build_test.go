package main

import (
	"os"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/streamexec/streamexec/internal/testing/kerneltest"
)

const buildInto = "kdb build --workload addrelu --batch 1 --arch sm_90 --output "

func TestBuildKeepsWhatIsNotAKernelDatabase(t *testing.T) {
	enterFolder(t, map[string]string{"notes.kdb": "notes", "notes.kdb.bz2": "notes"})
	invoke(t, strings.Fields(tuneOnHost+"--output p.db")...).succeeded(t)
	failsCleanly(t, buildInto+"p.db", exitUsage, "want .kdb")
	require.NoError(t, os.Rename("p.db", "p.kdb"))
	for _, name := range []string{"p.kdb", "notes.kdb", "notes.kdb.bz2"} {
		failsCleanly(t, buildInto+name, exitFailure, "remove it")
	}
}

func TestBuildReplacesAKernelDatabaseOrAnEmptyFile(t *testing.T) {
	kerneltest.Require(t)
	enterFolder(t, map[string]string{"k.kdb.bz2": ""})
	for range 2 {
		invoke(t, strings.Fields(buildInto+"k.kdb.bz2")...).succeeded(t)
	}
}
