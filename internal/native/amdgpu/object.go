package amdgpu

import (
	"bytes"
	"debug/elf"
	"encoding/binary"
	"errors"
	"slices"
	"strings"

	"github.com/vmihailenco/msgpack/v5"

	"github.com/streamexec/streamexec/internal/base/errs"
)

// Object is a code object: an ELF file for one target.
type Object struct {
	Image   []byte
	Target  Target
	Kernels []Kernel
}

// Kernel is what a code object's metadata says of one kernel.
type Kernel struct {
	Name string `msgpack:".name"`
	// Symbol names the kernel's descriptor.
	Symbol        string `msgpack:".symbol"`
	Args          []Arg  `msgpack:".args"`
	ArgBytes      int    `msgpack:".kernarg_segment_size"`
	MaxThreads    int    `msgpack:".max_flat_workgroup_size"`
	WavefrontSize int    `msgpack:".wavefront_size"`
	// SharedMemory is static and for a block, and PrivateMemory for a thread. Both are in bytes.
	SharedMemory  int  `msgpack:".group_segment_fixed_size"`
	PrivateMemory int  `msgpack:".private_segment_fixed_size"`
	DynamicStack  bool `msgpack:".uses_dynamic_stack"`
	ScalarSpills  int  `msgpack:".sgpr_spill_count"`
	VectorSpills  int  `msgpack:".vgpr_spill_count"`
}

// Arg is a place in a kernel's argument block.
type Arg struct {
	Offset int    `msgpack:".offset"`
	Size   int    `msgpack:".size"`
	Kind   string `msgpack:".value_kind"`
}

// Hidden reports whether the runtime supplies the argument.
func (a Arg) Hidden() bool { return strings.HasPrefix(a.Kind, "hidden_") }

// ParamSizes returns the size of each parameter in the kernel's source.
func (k Kernel) ParamSizes() (sizes []int) {
	for _, arg := range k.Args {
		if !arg.Hidden() {
			sizes = append(sizes, arg.Size)
		}
	}
	return sizes
}

// Kernel finds a kernel by name.
func (o *Object) Kernel(name string) (Kernel, error) {
	i := slices.IndexFunc(o.Kernels, func(k Kernel) bool { return k.Name == name })
	if i < 0 {
		return Kernel{}, errs.Invalid(`the module has no extern "C" kernel named %q`, name)
	}
	return o.Kernels[i], nil
}

// ReadObject reads a code object of version 4 or later. It makes sure that the file is whole, because HIP is not told
// an image's length.
func ReadObject(image []byte) (*Object, error) {
	o, err := readObject(image)
	if err != nil {
		return nil, errs.Invalid("the image of %d bytes is not an AMD code object: %w", len(image), err)
	}
	return o, nil
}

func readObject(image []byte) (*Object, error) {
	file, err := openELF(image)
	if err != nil {
		return nil, err
	}
	var metadata struct {
		Target  string   `msgpack:"amdhsa.target"`
		Kernels []Kernel `msgpack:"amdhsa.kernels"`
	}
	note := findMetadata(file)
	if note == nil {
		return nil, errors.New("it has no metadata")
	}
	if err := msgpack.Unmarshal(note, &metadata); err != nil {
		return nil, errs.In("its metadata", err)
	}
	for _, k := range metadata.Kernels {
		outside := func(a Arg) bool {
			return a.Offset < 0 || a.Size < 0 || a.Offset > k.ArgBytes || a.Size > k.ArgBytes-a.Offset
		}
		if k.ArgBytes < 0 || slices.ContainsFunc(k.Args, outside) {
			return nil, errors.New("a kernel's argument lies outside its block")
		}
	}
	target, err := ParseTarget(metadata.Target)
	return &Object{Image: image, Target: target, Kernels: metadata.Kernels}, err
}

func openELF(image []byte) (*elf.File, error) {
	file, err := elf.NewFile(bytes.NewReader(image))
	if err != nil {
		return nil, errs.In("it is not a whole ELF file", err)
	}
	switch {
	case file.Machine != elf.EM_AMDGPU:
		return nil, errors.New("it is for " + file.Machine.String())
	case slices.ContainsFunc(file.Sections, func(s *elf.Section) bool {
		return s.Type != elf.SHT_NOBITS && !within(image, s.Offset, s.FileSize)
	}), slices.ContainsFunc(file.Progs, func(p *elf.Prog) bool { return !within(image, p.Off, p.Filesz) }):
		return nil, errors.New("it was cut short")
	}
	return file, nil
}

func within(data []byte, offset, size uint64) bool {
	return offset <= uint64(len(data)) && size <= uint64(len(data))-offset
}

// findMetadata returns the note NT_AMDGPU_METADATA, or nil.
func findMetadata(file *elf.File) []byte {
	const metadataNote = 32
	padded := func(n uint32) uint64 { return (uint64(n) + 3) &^ 3 }
	for _, section := range file.Sections {
		if section.Type != elf.SHT_NOTE {
			continue
		}
		notes, _ := section.Data() // What cannot be read holds no note.
		for {
			var header struct{ NameSize, Size, Type uint32 }
			n, err := binary.Decode(notes, binary.LittleEndian, &header)
			start := uint64(n) + padded(header.NameSize)
			if err != nil || !within(notes, start, padded(header.Size)) {
				break
			}
			if header.Type == metadataNote && bytes.HasPrefix(notes[n:], []byte("AMDGPU\x00")) {
				return notes[start:][:header.Size]
			}
			notes = notes[start+padded(header.Size):]
		}
	}
	return nil
}
