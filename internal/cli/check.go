package cli

import (
	"context"
	"errors"
	"fmt"
	"os"
	"slices"

	"github.com/spf13/cobra"

	"dunnage.dev/dunnage/internal/cli/report"
	"dunnage.dev/dunnage/internal/command/check"
	"dunnage.dev/dunnage/internal/object/meta"
	"dunnage.dev/dunnage/plan"
	"dunnage.dev/dunnage/source"
)

// checkFlags are the flags of check.
type checkFlags struct {
	sources       sourceFlags
	against, with []string
	// old has the options of the old chart, from --against-values and --against-version.
	old          source.ChartOptions
	live, strict bool
	contexts     []string
	allow        permits
	format       choice
}

func (a *app) checkCommand() *cobra.Command {
	f := checkFlags{allow: permits{codes: check.Acceptable()}, format: choice{value: "text"}}
	cmd := &cobra.Command{
		Use:   "check SOURCE...",
		Short: "Find what is wrong with a bundle, or with an upgrade to it",
		Long: `Check a bundle without a cluster, for duplicates, for invalid CRDs, custom resources
and built-in objects, and for removed APIs, missing kinds and Services, and cycles.
With --against, compare its CRDs with an older bundle's. With --live, find out
instead what its CRDs would do to the custom resources in a cluster, whoever
installed them. The cluster is only read.

` + sourceHelp,
		Example: `  dunnage check ./deploy --kube-version 1.34 --strict
  dunnage check ./v2 --against ./v1 --with ./samples
  dunnage check ./chart -f values.yaml --live --context staging --context prod -o markdown`,
		Args: arguments,
		RunE: func(cmd *cobra.Command, args []string) error {
			if err := f.validate(cmd, args); err != nil {
				return err
			}
			if cmd.Flags().Changed("against-values") {
				f.old.Repo = f.sources.options.Chart.Repo
			} else {
				version := f.old.Version
				f.old = f.sources.options.Chart
				f.old.Version = version
			}
			var d report.Check
			err := a.check(cmd.Context(), &f, args, &d)
			return a.reportCheck(cmd.Context(), &f, args[0], d, err)
		},
	}
	flags := cmd.Flags()
	flags.StringArrayVar(&f.against, "against", nil, "compare the CRDs with those of this older `source`; repeatable")
	flags.StringSliceVar(&f.old.ValueFiles, "against-values", nil,
		"give the old chart the values of this `file`, in place of the new chart's; repeatable")
	flags.StringVar(&f.old.Version, "against-version", "", "the old chart's `version`")
	flags.StringArrayVar(&f.with, "with", nil, "validate the custom resources of this `source` against the CRDs; repeatable")
	flags.BoolVar(&f.live, "live", false, "check the CRDs against the custom resources that a cluster has stored")
	flags.BoolVar(&f.strict, "strict", false, "fail on a warning too")
	flags.Var(&f.allow, "allow", "accept a warning, a lost field, an invalid object or a removed version, on one object; repeatable")
	flags.StringVar(&f.sources.options.Release, "release", meta.UnnamedRelease, "`name` of the release, for a chart")
	flags.StringVar(&f.sources.options.KubeVersion, "kube-version", "",
		"Kubernetes `version` to check for, such as 1.34 (default: the newest that is known)")
	f.format.bind(cmd, "output", "o", "form of the result", "text", "json", "sarif", "markdown")
	f.sources.bind(cmd)
	a.bindFleet(cmd, &f.contexts)
	return cmd
}

func (f *checkFlags) validate(cmd *cobra.Command, locations []string) error {
	stdin := 0
	for _, reads := range []bool{
		f.sources.readStdin(locations), slices.Contains(f.against, "-"), slices.Contains(f.old.ValueFiles, "-"), slices.Contains(f.with, "-"),
	} {
		if reads {
			stdin++
		}
	}
	describesOldChart := cmd.Flags().Changed("against-values") || f.old.Version != ""
	switch {
	case stdin > 1:
		return usagef("standard input is named more than once")
	case len(f.against) == 0 && describesOldChart:
		return usagef("--against-values and --against-version need --against")
	case f.live && len(f.against)+len(f.with) > 0:
		return usagef("--live takes the old CRDs and the objects from the cluster, and so neither --against nor --with")
	case !f.live && connectionFlag(cmd) != "":
		return usagef("--%s needs --live; without it, check reads no cluster", connectionFlag(cmd))
	}
	return nil
}

// check runs the check, and adds its results to d. After an error, d has what was found until then.
func (a *app) check(ctx context.Context, f *checkFlags, locations []string, d *report.Check) error {
	options := f.sources.options
	fleet, err := a.openFleet(f)
	if err != nil {
		return err
	}
	options.Namespace = a.fleetNamespace(fleet)
	if err := checkRelease(options.Release, options.Namespace); err != nil {
		return err
	}
	stdin := replayed(a.In)
	read := func(locations []string, chart source.ChartOptions, isOld bool) (*check.Subject, plan.Findings, error) {
		loading := options
		loading.Stdin, loading.Chart, loading.Publishing, loading.OptionalPatches = stdin(), chart, !isOld && !f.live, isOld
		b, findings, err := source.Load(ctx, locations, loading)
		secrets := secretsOfLoad(b, chart)
		findings, err = secrets.Findings(findings), secrets.Error(err)
		if b == nil {
			return nil, findings, err
		}
		subject, err := check.New(ctx, b, check.Options{Namespace: options.Namespace, KubeVersion: options.KubeVersion})
		return subject, findings, err
	}
	if !isTerminal(a.In) || !f.sources.readStdin(slices.Concat(locations, f.against, f.with, f.old.ValueFiles)) {
		a.progress.Begin("Checking", 0)
	}
	subject, findings, err := read(locations, options.Chart, false)
	d.Findings = findings
	if subject == nil || err != nil {
		return err
	}
	d.Objects, d.KubeVersion = subject.Objects(), subject.KubeVersion()
	if f.live {
		d.Findings = slices.DeleteFunc(d.Findings, func(f plan.Finding) bool { return f.Severity == plan.Unchecked })
		d.Findings = append(d.Findings, subject.CRDFindings()...)
		d.Clusters = checkFleet(ctx, subject, fleet)
		return context.Cause(ctx)
	}
	if findings, err = subject.Findings(ctx); err != nil {
		return err
	}
	d.Findings = append(d.Findings, findings...)

	var old *check.Subject
	if len(f.against) > 0 {
		if old, findings, err = read(f.against, f.old, true); err != nil {
			return fmt.Errorf("--against: %w", err)
		}
		// The old bundle's findings matter only if they keep it from loading.
		if old == nil {
			d.Findings = append(d.Findings, findings...)
			return nil
		}
	}
	withOptions := source.Options{Stdin: stdin(), VerifyKey: options.VerifyKey, PlainHTTP: options.PlainHTTP}
	return compareWith(ctx, subject, old, f.with, withOptions, d)
}

// compareWith adds the results of --with and --against to d. Without --against, old is nil.
func compareWith(ctx context.Context, subject, old *check.Subject, with []string, options source.Options, d *report.Check) error {
	var samples *check.Samples
	if len(with) > 0 {
		users, findings, err := source.Load(ctx, with, options)
		d.Findings = append(d.Findings, findings...)
		if users != nil {
			samples, findings, err = subject.Sort(ctx, users.Objects, old)
			d.Findings = append(d.Findings, findings...)
		}
		if err != nil {
			return fmt.Errorf("--with: %w", err)
		}
	}
	if old == nil {
		return nil
	}
	comparison, err := subject.Against(ctx, old, samples)
	d.CRDs, d.Findings = comparison.CRDs, append(d.Findings, comparison.Findings...)
	return err
}

func (a *app) reportCheck(ctx context.Context, f *checkFlags, location string, d report.Check, failure error) error {
	if errors.As(failure, &usageError{}) {
		return failure
	}
	d.Findings = check.Accept(d.Findings, f.allow.given)
	for i := range d.Clusters {
		d.Clusters[i].Findings = check.Accept(d.Clusters[i].Findings, f.allow.given)
	}
	all := d.AllFindings()
	switch {
	case failure != nil:
		d.Error = a.explain(ctx, failure)
	case all.Refused() || slices.ContainsFunc(d.Clusters, func(c report.LiveCheck) bool { return c.Error != "" }):
		d.Error = "the check failed: " + d.Tally()
	case f.strict && slices.ContainsFunc(all, func(f plan.Finding) bool { return f.Severity == plan.Warning }):
		d.Error = "the check failed under --strict: " + d.Tally()
	}
	d.Passed, d.Broken = d.Error == "", failure != nil

	var err error
	a.progress.End()
	switch f.format.value {
	case "sarif":
		base, _ := os.Getwd() // If the working directory is unknown, paths are not made relative.
		err = d.SARIF(a.Out, version(), base, location)
	case "markdown":
		err = a.write(d.Markdown())
	default:
		a.output.value = f.format.value
		err = a.print(d)
	}
	if err != nil || d.Passed {
		return err
	}
	return exit(exitRefused, nil, d.Error)
}
