package cli

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"dunnage.dev/dunnage"
	"dunnage.dev/dunnage/bundle"
	"dunnage.dev/dunnage/internal/cli/planfile"
	"dunnage.dev/dunnage/internal/finding/code"
	"dunnage.dev/dunnage/internal/kube"
	"dunnage.dev/dunnage/internal/object/meta"
	"dunnage.dev/dunnage/internal/source/fetch"
	"dunnage.dev/dunnage/plan"
)

// identify returns what tells this cluster from others in a saved plan.
func (a *app) identify(ctx context.Context) (planfile.Cluster, error) {
	id := planfile.Cluster{Server: a.conn.cluster.Server}
	c, err := kube.New(a.conn.config)
	if err != nil {
		return id, err
	}
	system, err := c.Get(ctx, meta.Core("namespaces"), "", "kube-system")
	if system != nil {
		id.ID = string(system.GetUID())
	}
	if apierrors.IsForbidden(err) {
		return id, nil // Without the UID, the server's address identifies the cluster.
	}
	return id, err
}

// loadPinned loads the bundle for a release, and computes its pin. If mayVary is set and the bundle comes from a chart,
// which may generate values at random or from the clock, it loads the bundle again in the next second. The fields that
// differ are left out of the pin.
func (a *app) loadPinned(
	ctx context.Context, client *dunnage.Client, release plan.Release, f *sourceFlags, locations []string, mayVary bool,
) (*bundle.Bundle, planfile.Pin, error) {
	var input bytes.Buffer
	if stdin := a.In; a.stdinTaken && mayVary {
		defer func() { a.In = stdin }()
		a.In = io.TeeReader(stdin, &input)
	}
	b, err := a.loadFor(ctx, client, release, f, locations)
	again := b
	if err == nil && mayVary && len(b.Memo) > 0 {
		if a.stdinTaken {
			a.In = &input
		}
		if err = kube.Sleep(ctx, time.Until(time.Now().Truncate(time.Second).Add(time.Second))); err == nil {
			again, err = a.loadFor(ctx, client, release, f, locations)
		}
	}
	if err != nil {
		return nil, planfile.Pin{}, err
	}
	pin, err := planfile.PinOf(b, again)
	return b, pin, err
}

// withSecretsHidden returns the plan to save, which never contains secrets. With --show-secrets it plans again without
// them, and fails if the new plan does more than the one that was shown.
func withSecretsHidden(
	ctx context.Context, client *dunnage.Client, shown *plan.Plan, b *bundle.Bundle, o dunnage.Options,
) (*plan.Plan, error) {
	if !o.ShowSecrets {
		return shown, nil
	}
	o.ShowSecrets, o.Reviewed = false, shown
	hidden, err := client.Plan(ctx, shown.Release, b, o)
	if err == nil && hidden.Findings.Refused() {
		err = errors.New("the cluster changed while the plan was made; run again")
	}
	return hidden, err
}

// savePlan writes the file of plan --out.
func (a *app) savePlan(
	ctx context.Context, path string, p *plan.Plan, pin planfile.Pin, sources planfile.Sources, o dunnage.Options,
) (err error) {
	f := planfile.File{Sources: sources, Plan: p, Settings: planfile.Settings{
		Adopt: o.Adopt, NoWait: o.NoWait, NoHooks: o.NoHooks, Scope: string(o.Scope), Instances: string(o.Instances),
		KeepVolumes: o.KeepVolumes, Allow: o.Allow, BackupDir: o.BackupDir}}
	if f.Cluster, err = a.identify(ctx); err != nil {
		return err
	}
	if f.Bundle, err = a.sealed(ctx, pin, p.Release); err != nil {
		return err
	}
	return planfile.Write(path, f)
}

func (f *sourceFlags) saved(locations []string) planfile.Sources {
	redact := func(locations ...string) (redacted []string) {
		for _, location := range locations {
			redacted = append(redacted, fetch.Redact(location))
		}
		return redacted
	}
	chart := f.options.Chart
	return planfile.Sources{Locations: redact(locations...), Repo: fetch.Redact(chart.Repo), Version: chart.Version,
		ValueFiles: redact(chart.ValueFiles...), WatchNamespaces: f.options.WatchNamespaces,
		ReuseValues: chart.ReuseValues, ResetValues: chart.ResetValues, Regenerate: chart.Regenerate}
}

// resume fills in what the command line leaves out from a saved plan, and returns the arguments.
func (a *app) resume(saved planfile.File, args []string, sources *sourceFlags) []string {
	namespace, chart, was := &a.conn.overrides.Context.Namespace, &sources.options.Chart, saved.Sources
	*namespace = cmp.Or(*namespace, saved.Plan.Release.Namespace)
	if len(args) == 0 {
		args = []string{saved.Plan.Release.Name}
	}
	if len(args) == 1 {
		args = append(args, was.Locations...)
		chart.Repo, chart.Version = cmp.Or(chart.Repo, was.Repo), cmp.Or(chart.Version, was.Version)
	}
	if chart.ValueFiles == nil {
		chart.ValueFiles = was.ValueFiles
	}
	if chart.Regenerate == nil {
		chart.Regenerate = was.Regenerate
	}
	if sources.options.WatchNamespaces == nil {
		sources.options.WatchNamespaces = was.WatchNamespaces
	}
	if !chart.ReuseValues && !chart.ResetValues {
		chart.ReuseValues, chart.ResetValues = was.ReuseValues, was.ResetValues
	}
	return args
}

// follow limits a run to a saved plan, and loads its bundle. The settings that the plan was made with apply in addition
// to those of the command line.
func (r *run) follow(ctx context.Context, saved planfile.File, sources *sourceFlags, locations []string) (*bundle.Bundle, error) {
	o, was := &r.options, saved.Settings
	o.Reviewed = saved.Plan
	o.Adopt = o.Adopt || was.Adopt
	o.NoWait = o.NoWait || was.NoWait
	o.NoHooks = o.NoHooks || was.NoHooks
	o.KeepVolumes = o.KeepVolumes || was.KeepVolumes
	o.Scope = cmp.Or(o.Scope, dunnage.Scope(was.Scope))
	o.Instances = cmp.Or(o.Instances, dunnage.Instances(was.Instances))
	o.BackupDir = cmp.Or(o.BackupDir, was.BackupDir)
	o.Allow = append(o.Allow, was.Allow...)
	sources.options.Adopt = o.Adopt
	here, err := r.identify(ctx)
	if err != nil {
		return nil, err
	}
	if !saved.Cluster.Is(here) {
		return nil, stale(fmt.Sprintf("the saved plan is for another cluster, which was at %s", saved.Cluster.Server),
			"Choose that cluster with --context, or make a plan for this one")
	}
	b, pin, err := r.loadPinned(ctx, r.client, r.release, sources, locations, len(saved.Bundle.Drawn) > 0)
	if err == nil {
		err = r.checkPin(ctx, saved, pin)
	}
	return b, err
}

func stale(summary, hint string) error {
	findings := plan.Findings{{Severity: plan.Error, Code: code.StalePlan, Summary: summary, Hint: hint}}
	return exit(exitRefused, findings, refusal(findings)+"\nNothing was changed.")
}
