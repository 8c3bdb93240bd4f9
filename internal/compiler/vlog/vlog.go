// Package vlog writes the details of fusion that TF_CPP_MIN_VLOG_LEVEL asks for, to slog's default logger.
package vlog

import (
	"log/slog"
	"math"

	"github.com/streamexec/streamexec/internal/base/env"
	"github.com/streamexec/streamexec/tuning"
)

// Logger writes nothing if it is false.
type Logger bool

// New returns a logger that follows the setting, or else the variable.
func New(setting tuning.Switch) (Logger, error) {
	if setting != 0 {
		return setting > 0, nil
	}
	level, err := env.Int("TF_CPP_MIN_VLOG_LEVEL", 0, 0, math.MaxInt32)
	return level >= 2, err
}

// Fused reports a group that became one node.
func (l Logger) Fused(pattern string, nodes []string) {
	if l {
		slog.Info("fused", "pattern", pattern, "nodes", nodes)
	}
}

// Skipped reports a group that stays unfused.
func (l Logger) Skipped(pattern string, nodes []string, reason string) {
	if l {
		slog.Info("not fused", "pattern", pattern, "nodes", nodes, "reason", reason)
	}
}
