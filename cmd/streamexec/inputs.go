package main

import (
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/streamexec/streamexec/internal/format/npy"
	"github.com/streamexec/streamexec/onnx"
)

// inputFlag holds each NAME=FILE that was given to --input.
type inputFlag []string

func (f *inputFlag) Type() string   { return "NAME=FILE" }
func (f *inputFlag) String() string { return strings.Join(*f, " ") }

func (f *inputFlag) Set(arg string) error {
	if name, path, _ := strings.Cut(arg, "="); name == "" || path == "" {
		return errors.New("want NAME=FILE, or give a .npz archive to --inputs")
	}
	*f = append(*f, arg)
	return nil
}

// inputFlags holds the inputs that are given one by one, and the archives of others.
type inputFlags struct {
	single   inputFlag
	archives []string
}

func (f *inputFlags) addArchiveFlag(cmd *cobra.Command) {
	cmd.Flags().StringArrayVar(&f.archives, "inputs", nil, "a .npz `FILE` that holds inputs under their names")
}

func (f *inputFlags) read(model *onnx.Model) (map[string]onnx.Tensor, error) {
	ports := append(model.Inputs(), model.OptionalInputs()...)
	inputs := map[string]onnx.Tensor{}
	for _, path := range f.archives {
		arrays, err := npy.ReadArchiveFile(path)
		if err != nil {
			return nil, err
		}
		for name, array := range arrays {
			if _, twice := inputs[name]; twice {
				return nil, usageError("input %q is given twice", name)
			}
			inputs[name] = onnx.Tensor(array)
		}
	}
	for _, arg := range f.single {
		name, path := splitInput(arg, ports)
		if _, twice := inputs[name]; twice {
			return nil, usageError("input %q is given twice", name)
		}
		t, err := readTensor(path)
		if err != nil {
			return nil, fmt.Errorf("input %q: %w", name, err)
		}
		inputs[name] = t
	}
	return inputs, nil
}

func (f *inputFlags) files(ports []onnx.Port) []string {
	paths := slices.Clone(f.archives)
	for _, arg := range f.single {
		_, path := splitInput(arg, ports)
		paths = append(paths, path)
	}
	return paths
}

// splitInput lets the model's names decide, since both a name and a path may hold an equals sign.
func splitInput(arg string, ports []onnx.Port) (name, path string) {
	name, path, _ = strings.Cut(arg, "=")
	for _, port := range ports {
		if rest, ok := strings.CutPrefix(arg, port.Name+"="); ok && len(port.Name) > len(name) {
			name, path = port.Name, rest
		}
	}
	return name, path
}

func readTensor(path string) (onnx.Tensor, error) {
	if strings.EqualFold(filepath.Ext(path), ".pb") {
		return onnx.LoadTensor(path)
	}
	array, err := npy.ReadFile(path)
	return onnx.Tensor(array), err
}
