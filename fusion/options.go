package fusion

import (
	"errors"

	"github.com/streamexec/streamexec/internal/base/env"
	"github.com/streamexec/streamexec/internal/compiler/vlog"
	"github.com/streamexec/streamexec/tuning"
)

// Switch is a setting whose zero value follows an environment variable.
type Switch = tuning.Switch

// The settings that override the variable.
const (
	On  = tuning.On
	Off = tuning.Off
)

// Options steers the pass. The zero value follows the environment.
type Options struct {
	// Enable turns fusion on. It follows TF_ROCM_FUSION_ENABLE, which is off by default.
	Enable Switch
	// Each pattern is on unless its TF_ROCM_FUSION_DISABLE_<NAME> is set. One that is off stays unfused:
	// no other pattern takes its nodes.
	CBA, CBNA, ConvAdd, ConvBias, ConvAct, BNA, BNAdd, MatMul, AddNorm Switch
	// These recognise an operation that is spelled out.
	Attention, LayerNorm, Softmax, Gelu Switch
	// These fuse elementwise work. FMA follows TF_ROCM_FMA_DISABLE.
	AddRelu, AddNReluGrad, FMA, Reduction, Chain Switch
	// Verbose logs each fusion and each reason for skipping one. It follows TF_CPP_MIN_VLOG_LEVEL, and is on from 2.
	Verbose Switch
	// DumpBefore and DumpAfter log the graph. They follow TF_ROCM_FUSION_DUMP_GRAPH_BEFORE and _AFTER.
	DumpBefore, DumpAfter Switch
}

// settings are Options with the variables applied.
type settings struct {
	enabled, dumpBefore, dumpAfter bool
	log                            vlog.Logger
	// disabled says, by pattern, why it is off.
	disabled map[string]string
}

func (o Options) resolve() (settings, error) {
	log, err := vlog.New(o.Verbose)
	failures := []error{err}
	follow := func(setting Switch, variable string) bool {
		on, err := env.Switch(setting, variable, false)
		failures = append(failures, err)
		return on
	}
	s := settings{
		enabled:    follow(o.Enable, "TF_ROCM_FUSION_ENABLE"),
		dumpBefore: follow(o.DumpBefore, "TF_ROCM_FUSION_DUMP_GRAPH_BEFORE"),
		dumpAfter:  follow(o.DumpAfter, "TF_ROCM_FUSION_DUMP_GRAPH_AFTER"),
		log:        log,
		disabled:   map[string]string{},
	}
	for _, p := range patterns {
		switch setting, variable := p.setting(o), p.variable(); {
		case setting < 0:
			s.disabled[p.name] = "disabled in the options"
		case setting == 0 && follow(0, variable):
			s.disabled[p.name] = "disabled by " + variable
		}
	}
	return s, errors.Join(failures...)
}
