package cli

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"slices"
	"time"

	"github.com/spf13/cobra"
	"k8s.io/client-go/rest"

	"dunnage.dev/dunnage/bundle"
	"dunnage.dev/dunnage/internal/blob"
	"dunnage.dev/dunnage/internal/rehearse"
	"dunnage.dev/dunnage/internal/rehearse/verdict"
	"dunnage.dev/dunnage/internal/report"
	"dunnage.dev/dunnage/plan"
	"dunnage.dev/dunnage/source"
)

// rehearseFlags are the flags of rehearse.
type rehearseFlags struct {
	rehearse.Options
	sources    sourceFlags
	from, with []string
	allow      permits
	timeout    timeout
}

func (a *app) rehearseCommand() *cobra.Command {
	var f rehearseFlags
	cmd := &cobra.Command{
		Use:   "rehearse SOURCE...",
		Short: "Take a bundle through its whole life in a sandbox",
		Long: `Install a bundle in a throw-away control plane, apply it again and expect no
write, then delete it and expect nothing left. With --from, install the old
bundle first, upgrade and roll back. After each step, check that no object of
--with has lost a field.

` + runHelp + "\n\n" + sourceHelp,
		Example: `  dunnage rehearse ./deploy
  dunnage rehearse ./v2 --from ./v1 --with objects.yaml
  dunnage rehearse ./deploy --run example.com/operator=./bin/manager`,
		Args: arguments,
		RunE: func(cmd *cobra.Command, args []string) error {
			options, err := a.rehearsal(&f, args)
			if err != nil {
				return err
			}
			shown := report.Rehearsing{Walk: report.Walk{Progress: a.progress}}
			options.OnStep, options.OnEvent = shown.Step, shown.Event
			a.progress.Begin("Starting the sandbox", 0)
			result, err := rehearse.Run(cmd.Context(), options)
			return a.reportRehearsal(cmd.Context(), result, err)
		},
	}
	cmd.Flags().StringArrayVar(&f.from, "from", nil, "install this old `source` first, and upgrade from it; repeatable")
	cmd.Flags().StringArrayVar(&f.with, "with", nil, "create the objects of this `source` as another user; repeatable")
	cmd.Flags().StringVar(&f.Release.Name, "release", "rehearsal", "`name` of the release")
	cmd.Flags().StringVarP(&f.Release.Namespace, "namespace", "n", "default", "`namespace` of the release")
	bindSandbox(cmd, &f.Sandbox)
	bindNoHooks(cmd, &f.NoHooks)
	f.allow.bind(cmd)
	f.timeout.bind(cmd)
	a.bindOutput(cmd)
	return cmd
}

// rehearsal checks the flags, and returns what they ask for.
func (a *app) rehearsal(f *rehearseFlags, locations []string) (rehearse.Options, error) {
	options := f.Options
	if err := blob.CheckOwner(options.Release.Name); err != nil {
		return options, usagef("--release: %w", err)
	}
	if err := checkNamespace(options.Release.Namespace); err != nil {
		return options, err
	}
	options.Allow, options.Timeout = f.allow, time.Duration(f.timeout)
	options.Bundle = a.loader(locations, f.sources.options)
	options.From = a.loader(f.from, f.sources.options)
	options.With = a.loader(f.with, source.Options{})
	return options, f.allow.checkNamed()
}

// loader returns nil for no location. What the first load reads from standard
// input, the later ones read again.
func (a *app) loader(locations []string, options source.Options) rehearse.Loader {
	if len(locations) == 0 {
		return nil
	}
	var read bytes.Buffer
	stdin := io.TeeReader(a.In, &read)
	return func(ctx context.Context, _ *rest.Config, _ *bundle.Previous) (*bundle.Bundle, plan.Findings, error) {
		defer func() { stdin = bytes.NewReader(read.Bytes()) }()
		options.Stdin = stdin
		return source.Load(ctx, locations, options)
	}
}

func (a *app) reportRehearsal(ctx context.Context, result *verdict.Report, err error) error {
	d := report.Rehearsal{Report: result}
	failed := slices.IndexFunc(result.Steps, func(s verdict.Step) bool { return s.Verdict == verdict.Failed })
	switch {
	case err != nil:
		d.Error = a.explain(ctx, err)
	case failed >= 0:
		d.Error = fmt.Sprintf("the rehearsal failed at %q", result.Steps[failed].Name)
	case result.Verdict == verdict.Failed:
		d.Error = refusal(result.Findings)
	}
	if err := a.print(d); err != nil || d.Error == "" {
		return err
	}
	return exit(exitRefused, nil, d.Error)
}
