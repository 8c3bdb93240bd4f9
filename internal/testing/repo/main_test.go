// Package repo_test tests the repository as a whole: its layers, its API and whether it can be installed.
package repo_test

import (
	"log"
	"os"
	"testing"
)

// TestMain runs the tests in the module's root, where their paths and package patterns begin.
func TestMain(m *testing.M) {
	if err := os.Chdir("../../.."); err != nil {
		log.Fatal(err)
	}
	m.Run()
}
