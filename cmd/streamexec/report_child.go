package main

import (
	"context"
	"errors"
	"fmt"
	"os/exec"
	"strings"
	"time"
)

var errHung = errors.New("it was stopped as hung")

// child runs a program in a process of its own.
type child struct {
	program string
	timeout time.Duration
}

// ending is what a child printed, and why it did not succeed.
type ending struct {
	stdout, stderr string
	err            error
}

func (c child) run(ctx context.Context, args ...string) ending {
	ctx, cancel := context.WithTimeoutCause(ctx, c.timeout, fmt.Errorf("%w after %v", errHung, c.timeout))
	defer cancel()
	var stdout, stderr strings.Builder
	cmd := exec.CommandContext(ctx, c.program, args...)
	cmd.Stdout, cmd.Stderr = &stdout, &stderr
	cmd.WaitDelay = 5 * time.Second // What the child started may outlive it, and keep its pipes open.
	err := cmd.Run()
	if err != nil && ctx.Err() != nil {
		err = context.Cause(ctx)
	}
	return ending{stdout.String(), stderr.String(), err}
}

// refused reports a command that failed in the ordinary way. The status does not tell, since hipBLASLt exits with 1 too.
func (e ending) refused() bool {
	return e.err != nil && strings.Contains("\n"+e.stderr, "\nstreamexec: ")
}

func (e ending) crashed() bool {
	_, exited := errors.AsType[*exec.ExitError](e.err)
	return exited && !e.refused()
}

func (e ending) hung() bool { return errors.Is(e.err, errHung) }
