package cli

import (
	"cmp"
	"context"
	"fmt"
	"time"

	"dunnage.dev/dunnage"
	"dunnage.dev/dunnage/bundle"
	"dunnage.dev/dunnage/internal/cluster"
	"dunnage.dev/dunnage/internal/code"
	"dunnage.dev/dunnage/internal/meta"
	"dunnage.dev/dunnage/internal/savedplan"
	"dunnage.dev/dunnage/internal/source/fetch"
	"dunnage.dev/dunnage/plan"
)

func (a *app) identify(ctx context.Context) (savedplan.Cluster, error) {
	id := savedplan.Cluster{Server: a.conn.cluster.Server}
	c, err := cluster.New(a.conn.config)
	if err != nil {
		return id, err
	}
	// For a user who may not read it, the address has to do.
	if system, _ := c.Get(ctx, meta.Core("namespaces"), "", "kube-system"); system != nil {
		id.ID = string(system.GetUID())
	}
	return id, nil
}

// savePlan writes the file of plan --out. Load must give the bundle once more.
func (a *app) savePlan(ctx context.Context, path string, p *plan.Plan, b *bundle.Bundle, load func() (*bundle.Bundle, error), sources savedplan.Sources, o dunnage.Options) (err error) {
	again := b
	if len(b.Memo) > 0 && !a.stdinTaken {
		// What differs between two renderings is drawn at random or from the clock.
		time.Sleep(time.Until(time.Now().Truncate(time.Second).Add(time.Second)))
		if again, err = load(); err != nil {
			return err
		}
	}
	f := savedplan.File{Sources: sources, Bundle: savedplan.PinOf(b, again), Plan: p, Settings: savedplan.Settings{
		Adopt: o.Adopt, NoWait: o.NoWait, NoHooks: o.NoHooks, Scope: string(o.Scope), Instances: string(o.Instances), BackupDir: o.BackupDir}}
	for _, permit := range o.Allow {
		f.Settings.Allow = append(f.Settings.Allow, savedplan.Permit(permit))
	}
	if f.Cluster, err = a.identify(ctx); err != nil {
		return err
	}
	return savedplan.Write(path, f)
}

func (f *sourceFlags) saved(locations []string) savedplan.Sources {
	redact := func(locations ...string) (redacted []string) {
		for _, location := range locations {
			redacted = append(redacted, fetch.Redact(location))
		}
		return redacted
	}
	chart := f.options.Chart
	return savedplan.Sources{Locations: redact(locations...), Repo: fetch.Redact(chart.Repo), Version: chart.Version, ValueFiles: redact(chart.ValueFiles...),
		WatchNamespaces: f.options.WatchNamespaces, ReuseValues: chart.ReuseValues, ResetValues: chart.ResetValues}
}

// resume fills in what the command line leaves out from a saved plan, and returns the arguments.
func (a *app) resume(saved savedplan.File, args []string, sources *sourceFlags) []string {
	namespace, chart, was := &a.conn.overrides.Context.Namespace, &sources.options.Chart, saved.Sources
	*namespace = cmp.Or(*namespace, saved.Plan.Release.Namespace)
	if len(args) == 0 {
		args = []string{saved.Plan.Release.Name}
	}
	if len(args) == 1 {
		args, chart.Repo, chart.Version = append(args, was.Locations...), cmp.Or(chart.Repo, was.Repo), cmp.Or(chart.Version, was.Version)
	}
	if chart.ValueFiles == nil {
		chart.ValueFiles = was.ValueFiles
	}
	if sources.options.WatchNamespaces == nil {
		sources.options.WatchNamespaces = was.WatchNamespaces
	}
	if !chart.ReuseValues && !chart.ResetValues {
		chart.ReuseValues, chart.ResetValues = was.ReuseValues, was.ResetValues
	}
	return args
}

// follow binds a run to a saved plan. The choices of the plan hold beside those of the command line.
func (r *run) follow(ctx context.Context, saved savedplan.File) error {
	o, was := &r.options, saved.Settings
	o.Reviewed, o.Adopt, o.NoWait, o.NoHooks = saved.Plan, o.Adopt || was.Adopt, o.NoWait || was.NoWait, o.NoHooks || was.NoHooks
	o.Scope, o.Instances, o.BackupDir = cmp.Or(o.Scope, dunnage.Scope(was.Scope)), cmp.Or(o.Instances, dunnage.Instances(was.Instances)), cmp.Or(o.BackupDir, was.BackupDir)
	for _, permit := range was.Allow {
		o.Allow = append(o.Allow, plan.Permit(permit))
	}
	here, err := r.identify(ctx)
	if err == nil && !saved.Cluster.Is(here) {
		err = stale(fmt.Sprintf("the saved plan is for another cluster, which was at %s", saved.Cluster.Server), "Choose that cluster with --context, or make a plan for this one")
	}
	return err
}

func stale(summary, hint string) error {
	findings := plan.Findings{{Severity: plan.Error, Code: code.StalePlan, Summary: summary, Hint: hint}}
	return exit(exitRefused, findings, refusal(findings)+"\nNothing was changed.")
}
