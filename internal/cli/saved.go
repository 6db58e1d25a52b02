package cli

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"strings"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"dunnage.dev/dunnage"
	"dunnage.dev/dunnage/bundle"
	"dunnage.dev/dunnage/internal/cli/planfile"
	"dunnage.dev/dunnage/internal/finding/code"
	"dunnage.dev/dunnage/internal/kube"
	"dunnage.dev/dunnage/internal/object/meta"
	"dunnage.dev/dunnage/internal/source/fetch"
	"dunnage.dev/dunnage/internal/source/sops"
	"dunnage.dev/dunnage/plan"
)

var errChangedMeanwhile = errors.New("the cluster changed while the plan was made; run again")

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
		if err = awaitNextSecond(ctx); err == nil {
			again, err = a.loadFor(ctx, client, release, f, locations)
		}
	}
	if err != nil {
		return nil, planfile.Pin{}, err
	}
	pin, err := planfile.PinOf(b, again)
	return b, pin, err
}

// awaitNextSecond makes sure that a chart which prints the time renders differently.
func awaitNextSecond(ctx context.Context) error {
	return kube.Sleep(ctx, time.Until(time.Now().Truncate(time.Second).Add(time.Second)))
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
		err = errChangedMeanwhile
	}
	return hidden, err
}

// savePlan writes the file of plan --out.
func (a *app) savePlan(
	ctx context.Context, path string, p *plan.Plan, pin planfile.Pin, sources planfile.Sources, o dunnage.Options,
) (err error) {
	f := planfile.File{Sources: sources, Plan: p, Settings: settingsOf(o)}
	if f.Cluster, err = a.identify(ctx); err != nil {
		return err
	}
	if f.Bundle, err = a.sealed(ctx, pin, p.Release); err != nil {
		return err
	}
	return planfile.Write(path, f)
}

// settingsOf returns the options that a saved plan keeps.
func settingsOf(o dunnage.Options) planfile.Settings {
	return planfile.Settings{
		Adopt: o.Adopt, NoWait: o.NoWait, NoHooks: o.NoHooks, Scope: string(o.Scope), Instances: string(o.Instances),
		KeepVolumes: o.KeepVolumes, Allow: o.Allow, BackupDir: o.BackupDir,
	}
}

// withSettings adds the settings that a plan was made with to the options of the command line.
func withSettings(o dunnage.Options, was planfile.Settings) dunnage.Options {
	o.Adopt = o.Adopt || was.Adopt
	o.NoWait = o.NoWait || was.NoWait
	o.NoHooks = o.NoHooks || was.NoHooks
	o.KeepVolumes = o.KeepVolumes || was.KeepVolumes
	o.Scope = cmp.Or(o.Scope, dunnage.Scope(was.Scope))
	o.Instances = cmp.Or(o.Instances, dunnage.Instances(was.Instances))
	o.BackupDir = cmp.Or(o.BackupDir, was.BackupDir)
	o.Allow = append(o.Allow, was.Allow...)
	return o
}

func (f *sourceFlags) saved(locations []string) planfile.Sources {
	redact := func(locations ...string) (redacted []string) {
		for _, location := range locations {
			redacted = append(redacted, fetch.Redact(strings.TrimPrefix(location, sops.Prefix)))
		}
		return redacted
	}
	chart := f.options.Chart
	return planfile.Sources{Locations: redact(locations...), Repo: fetch.Redact(chart.Repo), Version: chart.Version,
		ValueFiles: redact(chart.ValueFiles...), PatchFiles: redact(f.options.PatchFiles...), WatchNamespaces: f.options.WatchNamespaces,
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
	// The plan does not name its post-renderer, since a file that is passed around must not start a program.
	if sources.options.PatchFiles == nil {
		sources.options.PatchFiles = was.PatchFiles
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
	r.options = withSettings(r.options, saved.Settings)
	r.options.Reviewed, sources.options.Adopt = saved.Plan, r.options.Adopt
	if err := r.checkCluster(ctx, saved.Cluster); err != nil {
		return nil, err
	}
	b, pin, err := r.loadPinned(ctx, r.client, r.release, sources, locations, len(saved.Bundle.Drawn) > 0)
	if err == nil && saved.Bundle.IsFormat1WithDrawn() {
		var previous *bundle.Previous
		if previous, err = r.client.Previous(ctx, r.release); err == nil {
			pin, err = planfile.AsFormat1(b, previous, saved.Bundle, pin)
		}
	}
	if err == nil {
		err = r.checkPin(ctx, saved.Plan.Release, saved.Bundle, pin,
			"Make a new plan. If nothing has changed, pass the same --set flags again: the file does not contain them")
	}
	return b, err
}

// checkCluster refuses a saved plan that was made for another cluster.
func (a *app) checkCluster(ctx context.Context, saved planfile.Cluster) error {
	here, err := a.identify(ctx)
	if err != nil || saved.Is(here) {
		return err
	}
	return stale(fmt.Sprintf("the saved plan is for another cluster, which was at %s", saved.Server),
		"Choose that cluster with --context, or make a plan for this one")
}

func stale(summary, hint string) error {
	findings := plan.Findings{{Severity: plan.Error, Code: code.StalePlan, Summary: summary, Hint: hint}}
	return exit(exitRefused, findings, refusal(findings)+nothingChanged)
}
