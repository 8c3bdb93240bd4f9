package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log"

	"github.com/spf13/cobra"

	"github.com/streamexec/streamexec/internal/base/errs"
)

const (
	exitSuccess = iota
	exitFailure
	exitUsage
)

var errUsage = errors.New("wrong usage")

// usageError reports a mistake on the command line that cobra cannot see by itself.
func usageError(format string, args ...any) error { return errs.Of(errUsage, format, args...) }

func newRootCommand() *cobra.Command {
	root := &cobra.Command{
		Use:           "streamexec",
		Short:         "Run, explain and time models on a GPU or on the host",
		SilenceErrors: true,
		SilenceUsage:  true,
	}
	root.AddCommand(newBenchCommand(), newTuneCommand(), newCacheCommand(), newKDBCommand(), newVersionCommand(),
		newRunCommand(), newExplainCommand(), newDoctorCommand(), newSelftestCommand(), newReportCommand())
	return root
}

// addHelpAndCompletion adds cobra's own commands, and makes them refuse a wrong argument. Left alone they print help and
// succeed, and a shell that sources the output then runs the help. It must follow SetOut, whose writer completion keeps.
func addHelpAndCompletion(root *cobra.Command) {
	root.InitDefaultHelpCmd()
	root.InitDefaultCompletionCmd()
	for _, cmd := range root.Commands() {
		switch cmd.Name() {
		case "help":
			cmd.Args = func(_ *cobra.Command, args []string) error {
				_, _, err := root.Find(args)
				return err
			}
		case "completion":
			cmd.Args, cmd.RunE = cobra.ArbitraryArgs, func(*cobra.Command, []string) error {
				return usageError("completion needs a shell: bash, zsh, fish or powershell")
			}
		}
	}
}

// execute runs a command line and returns its exit status.
func execute(ctx context.Context, args []string, stdout, stderr io.Writer) int {
	// The libraries log through slog's default handler, which writes through package log.
	defer log.SetOutput(log.Writer())
	log.SetOutput(stderr)

	root := newRootCommand()
	root.SetArgs(append([]string{}, args...)) // Given nil, cobra reads os.Args.
	root.SetOut(stdout)
	root.SetErr(stderr)
	addHelpAndCompletion(root)
	started := false
	onStart(root, func() { started = true })

	cmd, err := root.ExecuteContextC(ctx)
	if err == nil {
		return exitSuccess
	}
	status, message := exitFailure, printableLines(err.Error())
	switch {
	case !started || errors.Is(err, errUsage):
		status = exitUsage
		message += fmt.Sprintf("\nRun '%s --help' for usage.", cmd.CommandPath())
	case errors.Is(err, context.Canceled):
		message = "interrupted"
	}
	_, _ = fmt.Fprintln(stderr, "streamexec:", message)
	return status
}

// onStart calls fn when a command begins its work. Cobra's errors have no type, so this is what tells them apart.
func onStart(cmd *cobra.Command, fn func()) {
	if run := cmd.RunE; run != nil {
		cmd.RunE = func(cmd *cobra.Command, args []string) error {
			fn()
			return run(cmd, args)
		}
	}
	for _, sub := range cmd.Commands() {
		onStart(sub, fn)
	}
}
