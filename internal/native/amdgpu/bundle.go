package amdgpu

import (
	"bytes"
	"encoding/binary"
	"strings"

	"github.com/streamexec/streamexec/internal/base/errs"
)

const (
	bundleMagic     = "__CLANG_OFFLOAD_BUNDLE__"
	compressedMagic = "CCOB"
	// bundleAlignment is that of the files in hipcc's bundles.
	bundleAlignment = 4096
)

// entry locates one file of a bundle. The file's id follows it.
type entry struct{ Offset, Size, IDSize uint64 }

// Bundle packs code objects as hipcc --genco does.
func Bundle(objects []*Object) []byte {
	ids := make([]string, len(objects))
	headerSize := len(bundleMagic) + 8
	for i, o := range objects {
		ids[i] = "hipv4-" + Triple + o.Target.String()
		headerSize += binary.Size(entry{}) + len(ids[i])
	}
	bundle := make([]byte, headerSize)
	header := binary.LittleEndian.AppendUint64([]byte(bundleMagic), uint64(len(objects)))
	for i, o := range objects {
		bundle = append(bundle, make([]byte, -len(bundle)&(bundleAlignment-1))...)
		for _, word := range []int{len(bundle), len(o.Image), len(ids[i])} {
			header = binary.LittleEndian.AppendUint64(header, uint64(word))
		}
		header, bundle = append(header, ids[i]...), append(bundle, o.Image...)
	}
	copy(bundle, header)
	return bundle
}

// Select returns the code object that suits a device best, from an image that is a bundle or a single code object.
// The result shares no memory with the image.
func Select(image []byte, device Target) (*Object, error) {
	objects, err := Read(image)
	if err != nil {
		return nil, err
	}
	var best *Object
	var targets []string
	for _, o := range objects {
		targets = append(targets, o.Target.String())
		if o.Target.RunsOn(device) && (best == nil || o.Target.fit(device) > best.Target.fit(device)) {
			best = o
		}
	}
	if best == nil {
		return nil, errs.Unsupported("the image holds code for [%s], but the device is %v", strings.Join(targets, " "), device)
	}
	best.Image = bytes.Clone(best.Image)
	return best, nil
}

// Read returns the code objects of an image that is a bundle or a single code object.
func Read(image []byte) ([]*Object, error) {
	if bytes.HasPrefix(image, []byte(compressedMagic)) {
		return nil, errs.Unsupported("the image is a compressed bundle: build it with --no-offload-compress")
	}
	files := [][]byte{image}
	if bytes.HasPrefix(image, []byte(bundleMagic)) {
		var whole bool
		if files, whole = unbundle(image); !whole {
			return nil, errs.Invalid("the image is a bundle that was cut short, at %d bytes", len(image))
		}
	}
	objects := make([]*Object, len(files))
	for i, file := range files {
		var err error
		if objects[i], err = ReadObject(file); err != nil {
			return nil, err
		}
	}
	return objects, nil
}

// unbundle leaves out the files that are not for AMD's GPUs, such as the host's.
func unbundle(image []byte) (files [][]byte, whole bool) {
	header := bytes.NewBuffer(image[len(bundleMagic):])
	var count uint64
	if binary.Read(header, binary.LittleEndian, &count) != nil {
		return nil, false
	}
	for range count {
		var e entry
		if binary.Read(header, binary.LittleEndian, &e) != nil || e.IDSize > uint64(header.Len()) || !within(image, e.Offset, e.Size) {
			return nil, false
		}
		if bytes.Contains(header.Next(int(e.IDSize)), []byte(Triple)) {
			files = append(files, image[e.Offset:][:e.Size])
		}
	}
	return files, true
}
