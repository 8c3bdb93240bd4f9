package main

import (
	"cmp"
	"encoding"
	"encoding/json"
	"fmt"
	"reflect"
	"strings"
	"testing"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/streamexec/streamexec/fusion"
	"github.com/streamexec/streamexec/internal/compiler/graphtest"
	"github.com/streamexec/streamexec/internal/testing/apirecord"
	"github.com/streamexec/streamexec/tuning"
	"github.com/streamexec/streamexec/tuning/aggregate"
)

func TestAPI(t *testing.T) {
	offered := commandLines(newRootCommand())
	for command, report := range map[string]any{
		"bench": benchReport{}, "explain": explanation{}, "doctor": diagnosis{}, "selftest": selftestReport{},
		"selftest --stress": stressReport{}, "tune": tuning.CacheStats{}, "cache merge": aggregate.Report{},
		"cache validate": []validation{}, "cache show": []shownEntry{}, "kdb list": []listedKernel{}, "kdb verify": verification{},
	} {
		offered = append(offered, jsonLines("json of "+command+": ", reflect.TypeOf(report))...)
	}
	for pattern := range graphtest.Switches(new(fusion.Options)) {
		offered = append(offered, "fusion "+pattern)
	}
	apirecord.Check(t, "../../api/command.txt", append(offered, "fusion layer")) // Only an accelerator has that one.
}

func commandLines(cmd *cobra.Command) []string {
	lines := []string{cmd.CommandPath()}
	cmd.Flags().VisitAll(func(f *pflag.Flag) {
		lines = append(lines, fmt.Sprint(cmd.CommandPath(), " --", f.Name, " ", f.Value.Type()))
		if f.Shorthand != "" {
			lines = append(lines, fmt.Sprint(cmd.CommandPath(), " -", f.Shorthand, " is --", f.Name))
		}
	})
	for _, sub := range cmd.Commands() {
		lines = append(lines, commandLines(sub)...)
	}
	return lines
}

// jsonLines gives the path and the kind of each value that a type is marshalled with.
func jsonLines(path string, t reflect.Type) (lines []string) {
	switch kind := t.Kind(); {
	case t.Implements(reflect.TypeFor[json.Marshaler]()):
		return []string{path + " any"}
	case t.Implements(reflect.TypeFor[encoding.TextMarshaler]()):
		return []string{path + " string"}
	case kind == reflect.Pointer:
		return jsonLines(path, t.Elem())
	case kind == reflect.Slice || kind == reflect.Array:
		return jsonLines(path+"[]", t.Elem())
	case kind == reflect.Map:
		return jsonLines(path+".*", t.Elem())
	case kind != reflect.Struct:
		return []string{path + " " + kind.String()}
	}
	for field := range t.Fields() {
		switch name, _, _ := strings.Cut(field.Tag.Get("json"), ","); {
		case field.Anonymous && name == "":
			lines = append(lines, jsonLines(path, field.Type)...)
		case field.IsExported() && name != "-":
			lines = append(lines, jsonLines(path+"."+cmp.Or(name, field.Name), field.Type)...)
		}
	}
	return lines
}
