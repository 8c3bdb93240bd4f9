package fuse

import (
	"errors"
	"math"

	"github.com/streamexec/streamexec/internal/base/env"
	"github.com/streamexec/streamexec/tuning"
)

// Options is fusion.Options, which converts to it.
type Options struct {
	Enable                                                             tuning.Switch
	CBA, CBNA, ConvAdd, ConvBias, ConvAct, BNA, BNAdd, MatMul, AddNorm tuning.Switch
	Attention, LayerNorm, Softmax, Gelu                                tuning.Switch
	AddRelu, AddNReluGrad, FMA, Reduction, Chain                       tuning.Switch
	Verbose, DumpBefore, DumpAfter                                     tuning.Switch
	Quantized, Layer, Excite, GroupNorm                                tuning.Switch
}

// settings are Options with the variables applied.
type settings struct {
	enabled, verbose, dumpBefore, dumpAfter bool
	// disabled says, by pattern, why it is off.
	disabled map[string]string
}

func (o Options) resolve() (settings, error) {
	var failures []error
	follow := func(setting tuning.Switch, variable string) bool {
		on, err := env.Switch(setting, variable, false)
		failures = append(failures, err)
		return on
	}
	s := settings{
		enabled:    follow(o.Enable, "TF_ROCM_FUSION_ENABLE"),
		dumpBefore: follow(o.DumpBefore, "TF_ROCM_FUSION_DUMP_GRAPH_BEFORE"),
		dumpAfter:  follow(o.DumpAfter, "TF_ROCM_FUSION_DUMP_GRAPH_AFTER"),
		verbose:    o.Verbose > 0,
		disabled:   map[string]string{},
	}
	if o.Verbose == 0 {
		level, err := env.Int("TF_CPP_MIN_VLOG_LEVEL", 0, 0, math.MaxInt32)
		s.verbose, failures = level >= 2, append(failures, err)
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

// Chains reports whether elementwise work may be fused, under options that [Apply] accepts.
func (o Options) Chains() bool {
	s, _ := o.resolve()
	return s.enabled && s.disabled[chain] == ""
}
