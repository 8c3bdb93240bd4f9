package main

import (
	"archive/zip"
	"encoding/xml"
	"errors"
	"fmt"
	"io"
	"os"
	"strings"

	"github.com/streamexec/streamexec/internal/base/staging"
)

// npzKind looks at each member, since documents and PyTorch's checkpoints are zip files too.
var npzKind = staging.Kind{Name: "a NumPy archive", Recognise: func(path string) error {
	archive, err := zip.OpenReader(path)
	if err != nil {
		return err
	}
	for _, member := range archive.File {
		if !strings.HasSuffix(member.Name, ".npy") {
			err = fmt.Errorf("it holds %q", member.Name)
		}
	}
	return errors.Join(err, archive.Close())
}}

var svgKind = staging.Kind{Name: "an SVG picture", Recognise: func(path string) error {
	const prologue = 64 << 10
	file, err := os.Open(path)
	if err != nil {
		return err
	}
	var root xml.StartElement
	for decoder := xml.NewDecoder(io.LimitReader(file, prologue)); err == nil && root.Name.Local == ""; {
		var token xml.Token
		token, err = decoder.Token()
		root, _ = token.(xml.StartElement)
	}
	if root.Name.Local != "svg" {
		err = errors.New("its first element is not svg")
	}
	return errors.Join(err, file.Close())
}}
