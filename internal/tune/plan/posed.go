package plan

import (
	"context"
	"errors"

	"github.com/streamexec/streamexec/executor"
)

type posedKey struct{}

var errPosed = errors.New("the problem was only posed")

// Posed returns the checked problem that a library's New function makes of a config, and plans nothing.
func Posed[Config, P any](dev *executor.Device, newPlan func(context.Context, *executor.Device, Config) (P, error), c Config) (p Problem, err error) {
	if _, err := newPlan(context.WithValue(context.Background(), posedKey{}, &p), dev, c); !errors.Is(err, errPosed) {
		return Problem{}, err
	}
	return p, nil
}
