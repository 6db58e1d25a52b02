package cli

import (
	"context"
	"slices"

	"github.com/spf13/cobra"

	"dunnage.dev/dunnage"
	"dunnage.dev/dunnage/bundle"
	"dunnage.dev/dunnage/plan"
	"dunnage.dev/dunnage/source"
)

const sourceHelp = `A SOURCE is a YAML or JSON file, a folder of them, or - for stdin. The order of
the objects does not matter.`

// sourceFlags are the flags that say how to load a bundle.
type sourceFlags struct {
	options source.Options
}

// bindForRelease binds the flags of a command that loads for a release in a cluster.
func (f *sourceFlags) bindForRelease(*cobra.Command) {}

// readStdin reports whether loading these locations reads standard input.
func (f *sourceFlags) readStdin(locations []string) bool { return slices.Contains(locations, "-") }

// loadFor loads the bundle for a release in the cluster.
func (a *app) loadFor(ctx context.Context, _ *dunnage.Client, _ plan.Release, f *sourceFlags, locations []string) (*bundle.Bundle, error) {
	return a.load(ctx, locations, f.options)
}

// load loads a bundle, and keeps its warnings for the report.
func (a *app) load(ctx context.Context, locations []string, options source.Options) (*bundle.Bundle, error) {
	options.Stdin = a.In
	if !isTerminal(a.In) || !slices.Contains(locations, "-") {
		a.progress.Begin("Loading", 0)
	}
	b, findings, err := source.Load(ctx, locations, options)
	a.warnings = findings
	if err == nil && findings.Refused() {
		err = exit(exitRefused, nil, refusal(findings))
	}
	return b, err
}
