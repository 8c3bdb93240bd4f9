package safetensors

import (
	"cmp"
	"crypto/rand"
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/streamexec/streamexec/executor"
	"github.com/streamexec/streamexec/internal/base/errs"
	"github.com/streamexec/streamexec/internal/base/staging"
)

// Contents is what to write.
type Contents struct {
	Shapes   map[string]executor.Shape
	Metadata map[string]string
	// Elements writes those of one tensor.
	Elements func(w io.Writer, name string) error
}

var (
	fileKind = staging.Kind{Name: "a safetensors file", Recognise: func(path string) error {
		file, size, err := openRegular(path)
		if err != nil {
			return err
		}
		_, err = readHeader(file, size)
		return errors.Join(err, file.Close())
	}}
	indexKind = staging.Kind{Name: "an index of safetensors files", Recognise: func(path string) error {
		_, err := readIndex(path)
		return err
	}}
)

// Save writes a file whole or not at all. A path that ends in .json becomes an index, beside shards whose tensors take
// at most shardSize bytes, unless a single one is larger.
func Save(path string, c Contents, shardSize int) error {
	names := slices.Sorted(maps.Keys(c.Shapes))
	for _, name := range names {
		if name == metadataKey || !utf8.ValidString(name) {
			return errs.Invalid("a safetensors file cannot hold the name %q", name)
		}
		if typeName(c.Shapes[name].DType) == "" {
			return errs.Unsupported("tensor %q: safetensors has no type for %v", name, c.Shapes[name].DType)
		}
	}
	if IsIndex(path) {
		return c.saveShards(path, c.divide(names, shardSize))
	}
	output, err := staging.Prepare(path, fileKind)
	if err != nil {
		return err
	}
	return output.Write(func(w io.Writer) error { return c.write(w, names) })
}

func typeName(dtype executor.DType) string {
	for name, t := range dtypes {
		if t == dtype {
			return name
		}
	}
	return ""
}

// write puts the widest types first and pads the header, so that a reader that maps the file finds every element aligned.
func (c Contents) write(w io.Writer, names []string) error {
	slices.SortStableFunc(names, func(a, b string) int { return c.Shapes[b].DType.Size() - c.Shapes[a].DType.Size() })
	header, end := map[string]any{}, int64(0)
	if len(c.Metadata) > 0 {
		header[metadataKey] = c.Metadata
	}
	for _, name := range names {
		shape, start := c.Shapes[name], end
		end += int64(shape.Size())
		header[name] = entry{typeName(shape.DType), append([]int{}, shape.Dims...), []int64{start, end}}
	}
	text, err := json.Marshal(header)
	if err != nil {
		return err
	}
	text = append(text, strings.Repeat(" ", -len(text)&7)...)
	if len(text) > maxHeader {
		return errs.Invalid("the header takes %d bytes, but the limit is %d", len(text), maxHeader)
	}
	if _, err := w.Write(append(binary.LittleEndian.AppendUint64(nil, uint64(len(text))), text...)); err != nil {
		return err
	}
	for _, name := range names {
		if err := c.Elements(w, name); err != nil {
			return fmt.Errorf("tensor %q: %w", name, err)
		}
	}
	return nil
}

func (c Contents) divide(names []string, shardSize int) (shards [][]string) {
	room := 0
	for _, name := range names {
		size := c.Shapes[name].Size()
		if shards == nil || size > room {
			shards, room = append(shards, nil), shardSize
		}
		shards[len(shards)-1] = append(shards[len(shards)-1], name)
		room -= size
	}
	return shards
}

// tokenLength is that of the part of a shard's name which differs from one save to the next.
const tokenLength = 8

// saveShards gives the shards new names and replaces the index last, so that a crash leaves the old set whole.
func (c Contents) saveShards(path string, shards [][]string) error {
	output, err := staging.Prepare(path, indexKind)
	if err != nil {
		return err
	}
	if err := checkLink(path); err != nil {
		return err
	}
	dir, stem := filepath.Dir(path), strings.TrimSuffix(filepath.Base(path), filepath.Ext(path))
	stem = strings.TrimSuffix(strings.TrimSuffix(stem, ".index"), ".safetensors")
	replaced, token := ownShards(path, stem), strings.ToLower(rand.Text()[:tokenLength])
	x, total := index{Shards: map[string]string{}}, 0
	for i, names := range shards {
		shard := fmt.Sprintf("%s-%s-%05d-of-%05d.safetensors", stem, token, i+1, len(shards))
		for _, name := range names {
			x.Shards[name] = shard
			total += c.Shapes[name].Size()
		}
		if err := staging.Create(filepath.Join(dir, shard), func(w io.Writer) error { return c.write(w, names) }); err != nil {
			return errors.Join(err, remove(dir, x.files()))
		}
	}
	x.Metadata = map[string]any{"total_size": total}
	err = output.Write(func(w io.Writer) error {
		encoder := json.NewEncoder(w)
		encoder.SetIndent("", "  ")
		return encoder.Encode(x)
	})
	if err != nil {
		return errors.Join(err, remove(dir, x.files()))
	}
	return remove(dir, replaced)
}

// checkLink refuses a link to an index in another folder. That index would be replaced, and be left without its shards.
func checkLink(path string) error {
	target, err := filepath.EvalSymlinks(path)
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	here, hereErr := os.Stat(filepath.Dir(path))
	there, thereErr := os.Stat(filepath.Dir(target))
	if err := cmp.Or(err, hereErr, thereErr); err != nil || os.SameFile(here, there) {
		return err
	}
	return errs.Invalid("cannot write %s: it is a link to %s, which would be parted from its shards: name that file, or remove the link", path, target)
}

// ownShards returns the shards that an earlier Save to the same path made. An index may name others' files too.
func ownShards(path, stem string) []string {
	old, err := readIndex(path)
	if err != nil {
		return nil
	}
	own := regexp.MustCompile(fmt.Sprintf(`^-[a-z2-7]{%d}-\d+-of-\d+\.safetensors$`, tokenLength))
	return slices.DeleteFunc(old.files(), func(shard string) bool {
		rest, ok := strings.CutPrefix(shard, stem)
		return !ok || !own.MatchString(rest)
	})
}

func remove(dir string, names []string) (err error) {
	for _, name := range names {
		if failure := os.Remove(filepath.Join(dir, name)); !errors.Is(failure, fs.ErrNotExist) {
			err = errors.Join(err, failure)
		}
	}
	return err
}
