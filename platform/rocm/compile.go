package rocm

import (
	"context"
	"slices"

	"github.com/streamexec/streamexec/executor/driver"
	"github.com/streamexec/streamexec/internal/base/errs"
	"github.com/streamexec/streamexec/internal/native/amdgpu"
	"github.com/streamexec/streamexec/internal/native/hiprtc"
	"github.com/streamexec/streamexec/kernels"
)

// Compile compiles a kernel ahead of time for each target, such as "gfx1100" or "gfx90a:sramecc+:xnack-". It needs
// hipRTC, but no GPU and no driver. The result is a bundle, from which a device's LoadModule takes the code that suits
// it best. A target that names no setting of a feature runs with either.
//
// A processor that the installed compiler does not know is an error that matches [errors.ErrUnsupported].
func Compile(ctx context.Context, src kernels.Source, targets ...string) ([]byte, error) {
	objects, err := compileEach(ctx, src, targets)
	if err != nil {
		return nil, errs.In(platformName, err)
	}
	return amdgpu.Bundle(objects), nil
}

func compileEach(ctx context.Context, src kernels.Source, ids []string) (objects []*amdgpu.Object, err error) {
	if len(ids) == 0 {
		return nil, errs.Invalid("compile %s: no target was given", src.Name)
	}
	// A bad target at the end of the list should not cost the compilations before it.
	var targets []amdgpu.Target
	for _, id := range ids {
		target, err := hiprtc.Target(id)
		if err != nil {
			return nil, errs.In("compile "+src.Name, err)
		}
		if !slices.Contains(targets, target) {
			targets = append(targets, target)
		}
	}
	unit := driver.Source{Name: src.Name, Code: src.Standalone()}
	for _, target := range targets {
		if err := ctx.Err(); err != nil {
			return nil, err
		}
		image, err := hiprtc.Compile(target.String(), unit)
		if err != nil {
			return nil, errs.In(target.String(), err)
		}
		object, err := amdgpu.ReadObject(image)
		if err != nil {
			return nil, err
		}
		if _, err := object.Kernel(src.Name); err != nil {
			return nil, err
		}
		objects = append(objects, object)
	}
	return objects, nil
}
