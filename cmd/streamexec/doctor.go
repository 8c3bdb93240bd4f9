package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"runtime"
	"runtime/debug"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/streamexec/streamexec/executor"
	"github.com/streamexec/streamexec/internal/base/env"
	"github.com/streamexec/streamexec/internal/kernel/gpu"
)

// The states of a platform.
const (
	ready    = "ready"
	absent   = "absent"
	unusable = "unusable"
)

// diagnosis is what doctor --json prints.
type diagnosis struct {
	Version   string           `json:"version"`
	Go        string           `json:"go"`
	Platforms []platformReport `json:"platforms"`
	Variables []variable       `json:"variables"`
	// Default is the device that the other commands would use.
	Default string `json:"default_device,omitempty"`
	// Problems lists what makes doctor fail.
	Problems []string `json:"problems"`
	OK       bool     `json:"ok"`
}

type platformReport struct {
	Name     string             `json:"name"`
	State    string             `json:"state"`
	Reason   string             `json:"reason,omitempty"`
	Devices  []deviceReport     `json:"devices"`
	Findings []executor.Finding `json:"findings"`
}

type deviceReport struct {
	executor.Description
	// OK says that the device added two vectors correctly, and Reason why not.
	OK     bool   `json:"ok"`
	Reason string `json:"reason,omitempty"`
	// MatrixInstruction is how the portable kernels use the device's matrix units, if they do.
	MatrixInstruction string `json:"matrix_instruction,omitempty"`
}

func newDoctorCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "doctor [--json]",
		Short: "List devices and libraries, and say how to mend what is missing",
		Long: `List devices, libraries and variables, say how to mend what is missing, and run a kernel on each device.

A kind of GPU that this machine does not have is not a failure, unless it was asked for by name.`,
		Args: cobra.NoArgs,
	}
	platform := addPlatformFlag(cmd)
	cmd.Flags().Lookup("platform").Usage = "examine only this `device` or platform, such as cuda, rocm:1 or host"
	asJSON := cmd.Flags().Bool("json", false, "print JSON")
	cmd.RunE = func(cmd *cobra.Command, _ []string) (err error) {
		d := diagnose(cmd.Context(), strings.ToLower(strings.TrimSpace(platform.name)))
		if err := cmd.Context().Err(); err != nil {
			return err
		}
		if *asJSON {
			err = printJSON(cmd.OutOrStdout(), d)
		} else {
			_, err = io.WriteString(cmd.OutOrStdout(), d.text())
		}
		if !d.OK {
			return errors.New("doctor found problems:\n  " + strings.Join(d.Problems, "\n  "))
		}
		return err
	}
	return cmd
}

// diagnose examines one platform or device, or all of them if chosen is empty.
func diagnose(ctx context.Context, chosen string) diagnosis {
	d := diagnosis{
		Version: version(), Go: runtime.Version() + " " + runtime.GOOS + "/" + runtime.GOARCH,
		Platforms: []platformReport{}, Variables: setVariables(), Problems: []string{},
	}
	for _, v := range d.Variables {
		d.problem(v.Problem)
	}
	only, _, _ := strings.Cut(chosen, ":")
	for _, name := range executor.Platforms() {
		if only == "" || only == name {
			d.examine(ctx, name, chosen)
		}
	}
	err := useDevice(ctx, chosen, func(dev *executor.Device) error {
		d.Default = dev.String()
		return nil
	})
	// With no device named, a failure here would only repeat one from above.
	if len(d.Problems) == 0 || cmp.Or(chosen, env.String("STREAMEXEC_PLATFORM")) != "" {
		d.problem(message(err))
	}
	d.OK = len(d.Problems) == 0
	return d
}

func (d *diagnosis) problem(text string) {
	if text != "" {
		d.Problems = append(d.Problems, text)
	}
}

func (d *diagnosis) examine(ctx context.Context, platform, chosen string) {
	p := platformReport{Name: platform, State: ready, Devices: []deviceReport{}}
	devices, err := executor.Devices(platform)
	if err == nil && len(devices) == 0 {
		err = executor.ErrNoDevice
	}
	if err != nil {
		p.State, p.Reason = absent, cmp.Or(errors.Unwrap(err), err).Error()
		if !errors.Is(err, executor.ErrNoDevice) {
			p.State = unusable
			d.problem(platform + " is present but unusable: " + p.Reason)
		}
	}
	findings, err := executor.Diagnose(platform)
	d.problem(message(err))
	p.Findings = append([]executor.Finding{}, findings...)
	for ordinal, description := range devices {
		name := fmt.Sprintf("%s:%d", platform, ordinal)
		if strings.Contains(chosen, ":") && chosen != name {
			continue
		}
		err := useDevice(ctx, name, func(dev *executor.Device) error { return addVectors(ctx, dev) })
		if err != nil {
			d.problem(name + " cannot run a kernel: " + err.Error())
		}
		p.Devices = append(p.Devices, deviceReport{description, err == nil, message(err), gpu.MatrixInstruction(description)})
	}
	d.Platforms = append(d.Platforms, p)
}

func version() string {
	if info, ok := debug.ReadBuildInfo(); ok && info.Main.Version != "" {
		return info.Main.Version
	}
	return "(unknown version)"
}

func (d diagnosis) text() string {
	var t text
	t.line("streamexec %s, %s", d.Version, d.Go)
	for _, p := range d.Platforms {
		p.describe(&t)
	}
	if len(d.Variables) > 0 {
		t.line("")
		t.line("Variables")
	}
	for _, v := range d.Variables {
		t.line("  %-8s %s", mark(v.Problem == "", "WRONG"), cmp.Or(v.Problem, v.Name+"="+v.Value))
	}
	t.line("")
	t.line("Vector addition")
	for _, p := range d.Platforms {
		for _, dev := range p.Devices {
			t.line("  %-8s %s:%d%s", mark(dev.OK, "FAILED"), p.Name, dev.Ordinal, strings.TrimSuffix(": "+dev.Reason, ": "))
		}
	}
	if d.Default != "" {
		t.line("")
		t.line("Commands use %s.", d.Default)
	}
	return t.String()
}

func (p platformReport) describe(t *text) {
	t.line("")
	t.line("%s: %s", p.Name, p.State)
	repeats := func(f executor.Finding) bool { return f.Detail == p.Reason }
	if p.Reason != "" && !slices.ContainsFunc(p.Findings, repeats) {
		t.line("  %s", p.Reason)
	}
	for _, dev := range p.Devices {
		facts := fmt.Sprintf("%s, %s, %d compute units, %.1f GiB", dev.Name, dev.Architecture, dev.ComputeUnits, float64(dev.Memory)/(1<<30))
		for _, part := range slices.Sorted(maps.Keys(dev.Versions)) {
			facts += fmt.Sprintf(", %s %s", part, dev.Versions[part])
		}
		t.line("  %-8s %s", fmt.Sprintf("%s:%d", p.Name, dev.Ordinal), facts)
		if dev.MatrixInstruction != "" {
			t.line("  %-8s our f16 and bf16 kernels use its matrix units, through %s", "", dev.MatrixInstruction)
		} else if dev.Accelerator {
			t.line("  %-8s our kernels use no matrix units on %s", "", dev.Architecture)
		}
	}
	for _, f := range p.Findings {
		t.line("  %-8s %s: %s", mark(f.OK, "missing"), f.Name, f.Detail)
	}
}

func mark(ok bool, otherwise string) string {
	if ok {
		return "ok"
	}
	return otherwise
}
