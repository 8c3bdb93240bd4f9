package main

import (
	"testing"

	"github.com/streamexec/streamexec/executor/driver"
	"github.com/streamexec/streamexec/internal/testing/amdtest"
	"github.com/streamexec/streamexec/kernels"
)

func TestVectorAddCompilesWithHIPRTC(t *testing.T) {
	amdtest.WithCompiler(t, func(t *testing.T) {
		amdtest.CheckKernels(t, driver.Source{Code: kernels.Source{Code: vectorAddCode}.Standalone()}, "vector_add")
	})
}
