package main

import (
	"archive/zip"
	"database/sql"
	"errors"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func makeDatabase(t *testing.T, path, statements string) {
	db, err := sql.Open("sqlite", path)
	require.NoError(t, err)
	_, err = db.ExecContext(t.Context(), statements)
	require.NoError(t, errors.Join(err, db.Close()))
}

func TestNoCommandWritesOverAnotherKindOfFile(t *testing.T) {
	var document strings.Builder
	archive := zip.NewWriter(&document)
	_, err := archive.Create("word/document.xml")
	require.NoError(t, errors.Join(err, archive.Close()))
	enterFolder(t, map[string]string{
		"a.json": `[[{"name":"x","problem":1}, 2]]`, "package.json": `{"name": "app"}`, "list.json": "[1, 2]",
		"page.svg": "<html><svg/></html>", "saved/0.npz": document.String(),
	})
	makeDatabase(t, "users.db", "CREATE TABLE users (name)")
	makeDatabase(t, "views.db", "CREATE VIEW answer AS SELECT 42")
	makeDatabase(t, "puzzles.db", "CREATE TABLE solutions (grid); PRAGMA user_version = 1")
	makeDatabase(t, "users.kdb", "CREATE TABLE kern_db (name); PRAGMA user_version = 1")
	const merge, bench = "cache merge a.json --output ", "bench --platform host --model m.onnx "
	invoke(t, strings.Fields(merge+"shared.db")...).succeeded(t)
	makeDatabase(t, "shared.db", "CREATE TABLE users (name)")

	for _, name := range []string{"users.db", "views.db", "puzzles.db", "package.json", "list.json"} {
		for _, command := range []string{merge, "cache convert a.json --output ", tuneOnHost + "--output "} {
			failsCleanly(t, command+name, exitFailure, name+", which is not a problem cache")
		}
	}
	for line, message := range map[string]string{
		merge + "shared.db":                                 "other tables too: users",
		tuneOnHost + "--kernel-output users.kdb":            "not a kernel database",
		buildInto + "users.kdb":                             "not a kernel database",
		bench + "--svg page.svg":                            "not an SVG picture",
		bench + "--save saved":                              "word/document.xml",
		bench + "--svg saved/../m.onnx":                     "is the input m.onnx",
		"run m.onnx --output ./m.onnx":                      "is the input m.onnx",
		"run m.onnx --output package.json":                  "not a NumPy archive",
		"run m.onnx --output a.json --problem-cache a.json": "is the input a.json",
	} {
		failsCleanly(t, line, exitFailure, message)
	}
	invoke(t, strings.Fields(tuneOnHost+"--output shared.db")...).succeeded(t)

	t.Setenv("STREAMEXEC_TRACE", "m.onnx")
	failsCleanly(t, "run m.onnx --platform host --output y.npz", exitFailure, "not an earlier timeline")
}

func TestAFileOfTheSameKindIsReplaced(t *testing.T) {
	enterFolder(t, map[string]string{"c.svg": `<?xml version="1.0"?><!-- old --><svg/>`, "saved/0.npz": ""})
	for range 2 {
		invoke(t, strings.Fields("bench --platform host --model m.onnx --svg c.svg --save saved")...).succeeded(t)
	}
	assert.Contains(t, folderContents(t)["c.svg"], "Time of one run")
	assert.Contains(t, loadArchive(t, "saved/0.npz"), "input/pixels")
}
