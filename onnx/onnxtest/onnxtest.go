// Package onnxtest runs test cases in the layout that ONNX's own suite and the model zoo use: a folder with model.onnx,
// and with test_data_set_N folders of input_N.pb and output_N.pb files. A data.json there may set the tolerances rtol and atol.
package onnxtest

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"github.com/streamexec/streamexec/executor"
	"github.com/streamexec/streamexec/internal/base/errs"
	"github.com/streamexec/streamexec/internal/compiler/ir"
	"github.com/streamexec/streamexec/onnx"
	"github.com/streamexec/streamexec/program"
)

const modelFile = "model.onnx"

// Case is the folder of one case.
type Case string

// Cases returns the cases in dir, or dir itself if it is one. Finding none is an error.
func Cases(dir string) ([]Case, error) {
	if Case(dir).exists() {
		return []Case{Case(dir)}, nil
	}
	entries, err := os.ReadDir(dir)
	if err != nil {
		return nil, err
	}
	var cases []Case
	for _, entry := range entries {
		if c := Case(filepath.Join(dir, entry.Name())); c.exists() {
			cases = append(cases, c)
		}
	}
	if len(cases) == 0 {
		return nil, errs.Invalid("%s has no ONNX cases: want folders that each hold %s and test_data_set_0", dir, modelFile)
	}
	return cases, nil
}

func (c Case) exists() bool {
	_, err := os.Stat(filepath.Join(string(c), modelFile))
	return err == nil
}

// Name returns the last element of the folder's path, such as "test_relu".
func (c Case) Name() string { return filepath.Base(string(c)) }

// SkipError reports a case that package onnx cannot turn into a graph, because it lacks an operator, a mode or a type,
// or a case whose output is random.
// A graph that is built, but that a device then declines, is a failure and not a SkipError.
type SkipError struct {
	// Reason does not name the case, so cases that lack the same thing have the same one.
	Reason string
}

func (e *SkipError) Error() string { return e.Reason }

// Unwrap returns [errors.ErrUnsupported].
func (e *SkipError) Unwrap() error { return errors.ErrUnsupported }

// skipUnsupported makes a [*SkipError] of an error from package onnx that reports something it lacks.
func skipUnsupported(err error) error {
	if errors.Is(err, errors.ErrUnsupported) {
		return &SkipError{errors.Unwrap(err).Error()}
	}
	return err
}

// Run runs the model on each data set, and returns the first difference from the expected outputs, or a [*SkipError].
func (c Case) Run(ctx context.Context, dev *executor.Device, opts program.Options) error {
	model, err := onnx.Load(filepath.Join(string(c), modelFile))
	if err != nil {
		return skipUnsupported(err)
	}
	entries, err := os.ReadDir(string(c))
	if err != nil {
		return err
	}
	result := errs.Invalid("%s has no test_data_set folder", c)
	for _, entry := range entries {
		if strings.HasPrefix(entry.Name(), "test_data_set_") {
			if result = c.runSet(ctx, dev, model, filepath.Join(string(c), entry.Name()), opts); result != nil {
				break
			}
		}
	}
	return result
}

func (c Case) runSet(ctx context.Context, dev *executor.Device, model *onnx.Model, dir string, opts program.Options) error {
	inputs, err := loadTensors(dir, "input", model.Inputs())
	if err != nil {
		return err
	}
	want, err := loadTensors(dir, "output", model.Outputs())
	if err != nil {
		return skipUnsupported(err)
	}
	allowed, err := c.tolerance()
	if err != nil {
		return err
	}
	if e, listed := errata[c.Name()]; listed && len(inputs) > 0 {
		e.amend(model, inputs, want)
	}
	got, err := model.Run(ctx, dev, inputs, opts)
	if errors.Is(err, errors.ErrUnsupported) {
		// Building the graph alone tells what package onnx lacks from what the device declines.
		if _, err := model.Graph(bindingsOf(model, inputs)); err != nil {
			return skipUnsupported(err)
		}
	}
	if err != nil {
		return err
	}
	for _, out := range model.Outputs() {
		if err := allowed.compare(got[out.Name], want[out.Name]); err != nil {
			if got[out.Name].Shape.Equal(want[out.Name].Shape) && isRandom(model, inputs) {
				return &SkipError{"its stored output is one draw of random numbers, from another generator"}
			}
			return fmt.Errorf("%s: output %q: %w", filepath.Base(dir), out.Name, err)
		}
	}
	return nil
}

func isRandom(model *onnx.Model, inputs map[string]onnx.Tensor) bool {
	g, err := model.Graph(bindingsOf(model, inputs))
	return err == nil && (*ir.Graph)(g).State().Draws > 0
}

func bindingsOf(model *onnx.Model, inputs map[string]onnx.Tensor) onnx.Bindings {
	b := onnx.Bindings{Shapes: map[string]executor.Shape{}, Constants: map[string]onnx.Tensor{}}
	for _, in := range model.Inputs() {
		b.Shapes[in.Name] = inputs[in.Name].Shape
		if in.Static {
			b.Constants[in.Name] = inputs[in.Name]
		}
	}
	return b
}

func loadTensors(dir, prefix string, ports []onnx.Port) (map[string]onnx.Tensor, error) {
	tensors := map[string]onnx.Tensor{}
	for i, port := range ports {
		t, err := onnx.LoadTensor(filepath.Join(dir, fmt.Sprintf("%s_%d.pb", prefix, i)))
		if err != nil {
			return nil, err
		}
		tensors[port.Name] = t
	}
	return tensors, nil
}
