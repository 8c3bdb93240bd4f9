// Package amdgpu reads the formats of AMD's GPU code: target ids, code objects and bundles of them.
// It loads no library.
package amdgpu

import (
	"regexp"
	"strings"

	"github.com/streamexec/streamexec/internal/base/errs"
)

// Triple comes before a target id in the name of an ISA.
const Triple = "amdgcn-amd-amdhsa--"

// Target is a target id such as gfx90a:sramecc+:xnack-.
type Target struct {
	Processor string
	// Each feature is "+" or "-", or else empty: code then runs either way, and a device lacks the feature.
	SRAMECC, XNACK string
}

var processor = regexp.MustCompile(`^gfx(\d{1,2}[0-9a-f]{2}|\d{1,2}(-\d)?-generic)$`)

// ParseTarget reads a target id, or the name of an ISA. Its features may come in any order.
func ParseTarget(id string) (Target, error) {
	parts := strings.Split(strings.TrimPrefix(id, Triple), ":")
	t := Target{Processor: parts[0]}
	if !processor.MatchString(t.Processor) {
		return Target{}, errs.Invalid("%q is not a target such as gfx1100 or gfx90a:sramecc+:xnack-", id)
	}
	for _, feature := range parts[1:] {
		var setting *string
		switch feature {
		case "sramecc+", "sramecc-":
			setting = &t.SRAMECC
		case "xnack+", "xnack-":
			setting = &t.XNACK
		default:
			return Target{}, errs.Invalid("target %q has the feature %q: want sramecc or xnack, and then + or -", id, feature)
		}
		if *setting != "" {
			return Target{}, errs.Invalid("target %q sets %s twice", id, feature[:len(feature)-1])
		}
		*setting = feature[len(feature)-1:]
	}
	return t, nil
}

// String returns the canonical id.
func (t Target) String() string {
	id := t.Processor
	if t.SRAMECC != "" {
		id += ":sramecc" + t.SRAMECC
	}
	if t.XNACK != "" {
		id += ":xnack" + t.XNACK
	}
	return id
}

// families gives the processors that each generic one stands for.
var families = map[string]*regexp.Regexp{
	"gfx9-generic":    regexp.MustCompile(`^gfx90[02469c]$`),
	"gfx9-4-generic":  regexp.MustCompile(`^gfx9[45].$`),
	"gfx10-1-generic": regexp.MustCompile(`^gfx101.$`),
	"gfx10-3-generic": regexp.MustCompile(`^gfx103.$`),
	"gfx11-generic":   regexp.MustCompile(`^gfx11..$`),
	"gfx12-generic":   regexp.MustCompile(`^gfx120.$`),
}

// RunsOn reports whether code for t runs on a device.
func (t Target) RunsOn(device Target) bool { return t.fit(device) > 0 }

// fit is 0 if code for t does not run on a device, and otherwise grows with how closely it was made for it.
func (t Target) fit(device Target) int {
	fit := 1
	if t.Processor == device.Processor {
		fit = 4 // more than a generic processor with both features
	} else if family := families[t.Processor]; family == nil || !family.MatchString(device.Processor) {
		return 0
	}
	for _, feature := range [][2]string{{t.SRAMECC, device.SRAMECC}, {t.XNACK, device.XNACK}} {
		switch feature[0] {
		case "":
		case feature[1]:
			fit++
		default:
			return 0
		}
	}
	return fit
}
