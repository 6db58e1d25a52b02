package cli

import (
	"bytes"
	"cmp"
	"context"
	"fmt"
	"io"
	"slices"
	"time"

	"github.com/spf13/cobra"

	"dunnage.dev/dunnage/internal/cli/report"
	"dunnage.dev/dunnage/internal/command/rehearse"
	"dunnage.dev/dunnage/internal/command/rehearse/verdict"
	"dunnage.dev/dunnage/internal/sandbox"
	"dunnage.dev/dunnage/source"
)

// rehearseFlags are the flags of rehearse.
type rehearseFlags struct {
	rehearse.Options
	sources    sourceFlags
	from, with []string
	// old has the options of the old chart, from --from-values and --from-version.
	old             source.ChartOptions
	allow           permits
	timeout, settle timeout
	like            likeFlags
	keep            bool
	images          pullFlags
}

func (a *app) rehearseCommand() *cobra.Command {
	var f rehearseFlags
	cmd := &cobra.Command{
		Use:   "rehearse SOURCE...",
		Short: "Take a bundle through its whole lifecycle in a sandbox",
		Long: `Install a bundle in a throw-away control plane, apply it again and expect no
write, then delete it and expect nothing left. With --from, install the old
bundle first, upgrade and roll back. After each step, check that no object of
--with has lost a field. If a real operator runs, report what the new one does
to the objects that the old one made.

` + runHelp + "\n\n" + sourceHelp,
		Example: `  dunnage rehearse ./deploy
  dunnage rehearse ./deploy --keep
  dunnage rehearse ./v2 --from ./v1 --with objects.yaml --pull
  dunnage rehearse ./v2 --like-cluster --release shop -n shop --junit report.xml
  dunnage rehearse ./deploy --run example.com/operator=./bin/manager`,
		Args: arguments,
		RunE: func(cmd *cobra.Command, args []string) error {
			options, err := a.rehearsal(cmd, &f, args)
			if err != nil {
				return err
			}
			return a.performRehearsal(cmd, &f, options)
		},
	}
	cmd.Flags().StringArrayVar(&f.from, "from", nil, "install this old `source` first, and upgrade from it; repeatable")
	cmd.Flags().StringSliceVar(&f.old.ValueFiles, "from-values", nil,
		"give the old chart the values of this `file`, in place of the new chart's; repeatable")
	cmd.Flags().StringVar(&f.old.Version, "from-version", "", "the old chart's `version`")
	cmd.Flags().StringArrayVar(&f.with, "with", nil, "create the objects of this `source` as another user; repeatable")
	cmd.Flags().StringVar(&f.Release.Name, "release", "rehearsal", "`name` of the release")
	cmd.Flags().StringVarP(&f.Release.Namespace, "namespace", "n", "default", "`namespace` of the release")
	f.bind(cmd)
	f.sources.bind(cmd)
	f.like.bind(cmd, &a.conn)
	a.bindOutput(cmd, "markdown")
	return cmd
}

// bind binds the flags that the rehearsals of a bundle and of a stack share.
func (f *rehearseFlags) bind(cmd *cobra.Command) {
	f.settle = timeout(rehearse.DefaultSettle)
	cmd.Flags().BoolVar(&f.keep, "keep", false, "stop with everything installed, and serve the sandbox and its console until interrupted")
	bindSandbox(cmd, &f.Sandbox)
	f.images.bind(cmd)
	bindNoHooks(cmd, &f.NoHooks)
	bindShowSecrets(cmd, &f.ShowSecrets)
	cmd.Flags().Var(&f.settle, "settle", "how long nothing may change before a real operator counts as settled")
	f.allow.bind(cmd, rehearse.Acceptable()...)
	f.timeout.bind(cmd)
}

// options returns what the flags of bind ask for.
func (f *rehearseFlags) options() rehearse.Options {
	options := f.Options
	options.Allow, options.Timeout, options.Settle = f.allow.given, time.Duration(f.timeout), time.Duration(f.settle)
	return options
}

func (a *app) performRehearsal(cmd *cobra.Command, f *rehearseFlags, options rehearse.Options) error {
	release, err := a.pullImages(f.images, f.sources.options.PlainHTTP, &options.Sandbox)
	if err != nil {
		return err
	}
	defer release()
	shown := report.Rehearsing{RunProgress: report.RunProgress{Progress: a.progress}}
	options.OnStep, options.OnEvent = shown.Step, shown.Event
	a.progress.Begin("Starting the sandbox", 0)
	var kept *sandbox.Sandbox
	if f.keep {
		options.Keep = func(s *sandbox.Sandbox) { kept = s }
	}
	result, err := a.runRehearsal(cmd, f.like, options)
	if kept != nil {
		defer kept.Stop()
		if err == nil && len(result.Steps) > 0 {
			return a.keepRehearsal(cmd.Context(), f.like, result, kept)
		}
	}
	return a.reportRehearsal(cmd.Context(), f.like, report.Rehearsal{Report: result}, err)
}

// rehearsal checks the flags, and returns what they ask for.
func (a *app) rehearsal(cmd *cobra.Command, f *rehearseFlags, locations []string) (rehearse.Options, error) {
	options := f.options()
	ownValues := cmd.Flags().Changed("from-values")
	describesOldChart := ownValues || f.old.Version != ""
	if len(f.from) == 0 && describesOldChart {
		return options, usagef("--from-values and --from-version need --from")
	}
	if err := checkRelease(options.Release.Name, options.Release.Namespace); err != nil {
		return options, err
	}

	current := f.sources.options
	old := current
	old.OptionalPatches = true
	if ownValues {
		old.Chart = source.ChartOptions{Repo: current.Chart.Repo, ValueFiles: f.old.ValueFiles}
	}
	old.Chart.Version = f.old.Version
	stdin := replayed(a.In)
	options.Bundle = rehearse.Sources(locations, current, stdin)
	options.From = rehearse.Sources(f.from, old, stdin)
	options.With = rehearse.Sources(f.with, source.Options{VerifyKey: current.VerifyKey, PlainHTTP: current.PlainHTTP}, stdin)
	return options, f.like.check(cmd, &a.conn, options)
}

// replayed lets an input be read more than once. Each reader from the function that it returns gives the whole input.
func replayed(in io.Reader) func() io.Reader {
	var read bytes.Buffer
	return func() io.Reader {
		if read.Len() > 0 {
			return bytes.NewReader(read.Bytes())
		}
		return io.TeeReader(in, &read)
	}
}

// keepRehearsal prints the report, keeps the sandbox running until an interrupt, and then returns the rehearsal's
// outcome.
func (a *app) keepRehearsal(ctx context.Context, like likeFlags, result *verdict.Report, s *sandbox.Sandbox) error {
	path, tidy, err := kubeconfigPath("")
	if err != nil {
		return err
	}
	defer tidy()
	var outcome error
	err = keepSandboxOpen(ctx, s, path, true, func(d report.Sandbox) error {
		outcome = a.reportRehearsal(ctx, like, report.Rehearsal{Report: result, Sandbox: &d}, nil)
		return nil
	})
	return cmp.Or(outcome, err)
}

func (a *app) reportRehearsal(ctx context.Context, like likeFlags, d report.Rehearsal, err error) error {
	result := d.Report
	failed := slices.IndexFunc(result.Steps, func(s verdict.Step) bool { return s.Verdict == verdict.Failed })
	switch {
	case err != nil:
		d.Error = a.explain(ctx, err)
	case failed >= 0:
		d.Error = fmt.Sprintf("the rehearsal failed at %q", result.Steps[failed].Name)
		if step := result.Steps[failed]; !step.Findings.Refused() {
			d.Error += ": " + step.Summary
		}
	case result.Verdict == verdict.Failed:
		d.Error = refusal(result.Findings)
	}
	if err := cmp.Or(like.writeJUnit(d), a.printOrMarkdown(d)); err != nil || d.Error == "" {
		return err
	}
	if !a.json() && len(result.Steps)+len(result.Findings) > 0 {
		a.progress.Gap()
	}
	return exit(exitRefused, nil, d.Error)
}
