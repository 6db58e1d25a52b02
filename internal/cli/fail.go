package cli

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"dunnage.dev/dunnage/internal/cli/report"
	"dunnage.dev/dunnage/internal/finding/tally"
	"dunnage.dev/dunnage/plan"
)

// The exit codes. Scripts rely on them, so they never change.
const (
	exitDone     = 0
	exitRefused  = 1
	exitPending  = 2
	exitWentBack = 3
	exitStopped  = 4
)

// The last lines of the error of a run.
const (
	nothingChanged = "\nNothing was changed."
	runAgain       = "The run stopped part way. Run the same command again to finish it."
	planAgain      = "The run stopped part way, and its saved plan cannot be used again. Apply a new plan to finish it."
)

// exitError ends a command with a particular exit code. Its message is printed as it is, and may be empty.
type exitError struct {
	code int
	report.Failure
}

func (e *exitError) Error() string { return e.Failure.Error }

func exit(code int, findings plan.Findings, message string) error {
	return &exitError{code, report.Failure{Findings: findings, Error: message}}
}

func refusal(findings plan.Findings) string {
	return "refused, with " + tally.Of(report.Errors(findings), "error")
}

// fail reports the error that ended a command, and returns the exit code.
func (a *app) fail(ctx context.Context, cmd *cobra.Command, args []string, err error) int {
	var e *exitError
	if !errors.As(err, &e) {
		e = &exitError{exitRefused, report.Failure{Error: a.explain(ctx, err)}}
	}
	if errors.As(err, &usageError{}) {
		e.Failure.Error += fmt.Sprintf("\nSee '%s --help'.", cmd.CommandPath())
	}
	e.Findings = slices.Concat(a.warnings, e.Findings)
	if !a.reported && a.asksForJSON(cmd, args) {
		var document any = e.Failure
		if cmd.Annotations[runsKey] != "" {
			document = report.Run{Result: plan.Result{Outcome: plan.Refused, Findings: e.Findings}, Error: e.Error()}
		}
		// If stdout is broken, the same failure still goes to stderr.
		_ = report.JSON(a.Out, document)
	}
	a.progress.Print(e.Failure)
	return e.code
}

// explain words an error for the user.
func (a *app) explain(ctx context.Context, err error) string {
	if ctx.Err() != nil && errors.Is(err, context.Canceled) {
		return "interrupted"
	}
	if message := a.conn.explain(err); message != "" {
		return message
	}
	return strings.ReplaceAll(strings.TrimSpace(err.Error()), "\n\n", "\n")
}
