// Package rdma lists the machine's InfiniBand and RoCE adapters, as Linux describes them.
package rdma

import (
	"cmp"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/streamexec/streamexec/executor/driver"
	"github.com/streamexec/streamexec/internal/base/errs"
)

// Sysfs is where sysfs is mounted. Tests replace it.
var Sysfs = "/sys"

type port struct{ adapter, number, state, link, rate string }

func (p port) active() bool { return p.state == "ACTIVE" }

func (p port) String() string {
	return fmt.Sprintf("%s port %s is %s (%s, %s)", p.adapter, p.number, p.state, p.link, p.rate)
}

func folder() string { return filepath.Join(Sysfs, "class", "infiniband") }

func ports() (found []port) {
	// What cannot be read cannot be used either.
	adapters, _ := os.ReadDir(folder())
	for _, adapter := range adapters {
		dir := filepath.Join(folder(), adapter.Name(), "ports")
		numbers, _ := os.ReadDir(dir)
		for _, number := range numbers {
			read := func(name string) string {
				text, _ := os.ReadFile(filepath.Join(dir, number.Name(), name))
				return cmp.Or(strings.TrimSpace(string(text)), "unknown")
			}
			state := strings.TrimLeft(read("state"), "0123456789: ") // as in "4: ACTIVE"
			found = append(found, port{adapter.Name(), number.Name(), state, read("link_layer"), read("rate")})
		}
	}
	return found
}

// Require says why verbs cannot be used, unless some adapter has an active port.
func Require() error {
	switch found := ports(); {
	case len(found) == 0:
		return errs.Unsupported("no InfiniBand or RoCE adapter in %s: collectives can use the protocol tcp or auto", folder())
	case !slices.ContainsFunc(found, port.active):
		return errs.Unsupported("no RDMA adapter has an active port, among %v: check the cable and the subnet manager", found)
	}
	return nil
}

// Findings has an entry for each port, or one that says that there is none.
func Findings() (findings []driver.Finding) {
	const name = "RDMA"
	for _, p := range ports() {
		findings = append(findings, driver.Finding{Name: name, OK: p.active(), Detail: p.String()})
	}
	if findings == nil {
		return []driver.Finding{{Name: name, Detail: fmt.Sprint(Require())}}
	}
	return findings
}
