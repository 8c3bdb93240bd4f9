// Package logs filters streamexec's own messages by STREAMEXEC_LOG_LEVEL and sends them to slog's default logger.
package logs

import (
	"context"
	"log/slog"
	"sync/atomic"

	"github.com/streamexec/streamexec/internal/base/env"
)

// Level is a value of STREAMEXEC_LOG_LEVEL. Each level includes those before it.
type Level int32

// The levels follow AMD_LOG_LEVEL.
const (
	None Level = iota
	Error
	Warning
	Calls // each vendor call, with its arguments, result and duration
	Debug
)

var current atomic.Int32

func init() {
	current.Store(int32(Warning))
	_ = Configure() // executor.Open reports a malformed value.
}

// Configure reads the level from the environment.
func Configure() error {
	level, err := env.Int("STREAMEXEC_LOG_LEVEL", int(Warning), int(None), int(Debug))
	if err == nil {
		current.Store(int32(level))
	}
	return err
}

// Enabled reports whether messages of a level are wanted. It is cheap enough for a launch path.
func Enabled(level Level) bool {
	return int32(level) <= current.Load()
}

// Log writes a message with slog-style attributes.
func Log(level Level, msg string, args ...any) {
	if !Enabled(level) {
		return
	}
	// The default handler drops slog's debug level, and whoever raised the variable wants to see these.
	severity := slog.LevelInfo
	switch level {
	case Error:
		severity = slog.LevelError
	case Warning:
		severity = slog.LevelWarn
	}
	slog.Log(context.Background(), severity, msg, args...)
}
