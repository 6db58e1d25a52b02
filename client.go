// Package dunnage installs, upgrades and removes Kubernetes software that ships
// CRDs: in one run, in the right order, without losing an object.
//
// Load a bundle with package source, and pass it to [Client.Apply].
package dunnage

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"k8s.io/client-go/rest"

	"dunnage.dev/dunnage/bundle"
	"dunnage.dev/dunnage/internal/engine"
	"dunnage.dev/dunnage/internal/engine/model"
	"dunnage.dev/dunnage/internal/finding/permit"
	"dunnage.dev/dunnage/internal/kube"
	"dunnage.dev/dunnage/internal/object/meta"
	"dunnage.dev/dunnage/internal/object/provenance"
	"dunnage.dev/dunnage/internal/object/redact"
	"dunnage.dev/dunnage/plan"
)

var (
	// ErrNotFound means that the release does not exist.
	ErrNotFound = engine.ErrNotFound
	// ErrRefused means that the plan has a finding that is an error.
	ErrRefused = engine.ErrRefused
)

// Client works on one cluster. It is safe for concurrent use, and never prints.
type Client struct{ cluster *kube.Cluster }

// New returns a client for the cluster. It makes no request.
func New(config *rest.Config) (*Client, error) {
	c, err := kube.New(config)
	if err != nil {
		return nil, err
	}
	return &Client{c}, nil
}

// Plan returns what Apply would do, and writes nothing. A refusal is among the
// plan's findings; an error means that no plan could be made. Unlike a dry run,
// it is for a reader too: a missing permission to write is only a warning.
func (c *Client) Plan(ctx context.Context, release plan.Release, b *bundle.Bundle, opts Options) (*plan.Plan, error) {
	goal, err := applying(b, opts)
	if err != nil {
		return nil, err
	}
	goal.Preview = true
	return engine.Open(c.cluster, release).Plan(ctx, goal)
}

// Apply installs, upgrades, downgrades or repairs a release. The result is
// never nil: beside an error it says how far the run got. Cancelling the
// context lets the writes under way finish, and stops without rolling back.
func (c *Client) Apply(ctx context.Context, release plan.Release, b *bundle.Bundle, opts Options) (*plan.Result, error) {
	goal, err := applying(b, opts)
	return c.run(ctx, release, goal, opts, err)
}

// Rollback applies the stored objects of an earlier revision. Zero means the
// last one that succeeded with other objects than the latest. The result is as for Apply.
func (c *Client) Rollback(ctx context.Context, release plan.Release, revision int, opts Options) (*plan.Result, error) {
	goal, err := opts.goal(plan.OpRollback)
	goal.Revision = revision
	if revision < 0 {
		err = errors.New("a revision cannot be negative")
	}
	return c.run(ctx, release, goal, opts, err)
}

// Delete removes a release. The result is as for Apply.
func (c *Client) Delete(ctx context.Context, release plan.Release, opts DeleteOptions) (*plan.Result, error) {
	goal, err := opts.goal(plan.OpDelete)
	if opts.CRDs && goal.SkipCRDs {
		err = errors.New("CRDs cannot be both removed and skipped")
	}
	goal.RemoveCRDs = opts.CRDs || goal.OnlyCRDs
	goal.Bundle, goal.Unrecorded = opts.Bundle, opts.Bundle != nil
	return c.run(ctx, release, goal, opts.Options, err)
}

// Forget drops a release's record, its labels and its claims on CRDs, and leaves everything
// running for another installer to take. The result is as for Apply.
func (c *Client) Forget(ctx context.Context, release plan.Release, opts ForgetOptions) (*plan.Result, error) {
	goal := engine.Goal{Operation: plan.OpForget, Policy: model.Policy{Reviewed: opts.Reviewed}}
	_, err := opts.goal(plan.OpForget)
	if err == nil {
		goal.Successor, err = c.managerOf(ctx, release, opts.To)
	}
	return c.run(ctx, release, goal, opts.Options, err)
}

func (c *Client) managerOf(ctx context.Context, release plan.Release, to Installer) (string, error) {
	switch to {
	case Helm:
		return meta.HelmManager, nil
	case Kubectl:
		return meta.KubectlManager, nil
	case HelmIfChart:
		previous, err := c.Previous(ctx, release)
		return engine.DefaultSuccessor(previous), err
	}
	return "", fmt.Errorf("unknown installer %q", to)
}

// ApplyCRDs changes the bundle's CRDs safely, whoever installed them, and leaves their fields
// with that installer's field manager. It makes no release: the namespace takes only its lock and its backups.
// A run that fails leaves the CRDs widened, so that they accept both old and new objects. The result is as for Apply.
//
// Load a chart with the name of its Helm release in that namespace. A new CRD is marked as belonging to that
// Helm release. A CRD from the chart's templates is refused if it belongs to another Helm release.
func (c *Client) ApplyCRDs(ctx context.Context, namespace string, b *bundle.Bundle, opts CRDOptions) (*plan.Result, error) {
	goal, err := applying(b, opts.Options)
	if !slices.Contains([]Phase{BothPhases, Widen, Narrow}, opts.Phase) {
		err = fmt.Errorf("unknown phase %q", opts.Phase)
	}
	goal.Operation, goal.Policy = plan.OpCRDs, model.Policy{
		OnlyCRDs:    true,
		HelmRelease: provenance.Parse(goal.Bundle.Memo).HelmRelease(), Allow: opts.Allow, BackupDir: opts.BackupDir, Reviewed: opts.Reviewed,
	}
	goal.Mode = model.Mode{Unrecorded: true, WidenPhase: opts.Phase == Widen}
	return c.run(ctx, plan.Release{Namespace: namespace, Name: "crds-apply"}, goal, opts.Options, err)
}

// List returns the releases of a namespace, or of all if it is empty. A release whose record is damaged is
// among them, with its Damage. A record that a newer Dunnage wrote gives an error, beside the other releases.
func (c *Client) List(ctx context.Context, namespace string) ([]plan.Summary, error) {
	summaries, err := engine.List(ctx, c.cluster, namespace)
	for i, summary := range summaries {
		summaries[i].Revision.Message = redact.New().Text(summary.Revision.Message) // Release 0.1.0 stored messages as they came.
	}
	return summaries, err
}

// Status reads the release's objects from the cluster.
func (c *Client) Status(ctx context.Context, release plan.Release) (*plan.Status, error) {
	return engine.Open(c.cluster, release).Status(ctx)
}

// History returns the revisions that are kept, oldest first.
func (c *Client) History(ctx context.Context, release plan.Release) ([]plan.Revision, error) {
	return engine.Open(c.cluster, release).History(ctx)
}

// Previous returns what the release last applied, or nil if it does not exist. Give it
// to source.Load, or a chart generates its passwords and certificates anew at each run.
// If a damaged record has lost any object of that bundle, the bundle has no objects.
func (c *Client) Previous(ctx context.Context, release plan.Release) (*bundle.Previous, error) {
	return engine.Open(c.cluster, release).Previous(ctx)
}

// Notes returns a bundle's notes with its secrets hidden. A chart's notes often print the password that it has generated.
func Notes(b *bundle.Bundle) string {
	if b == nil || b.Notes == "" {
		return ""
	}
	secrets := redact.New()
	secrets.AddBundle(b)
	return secrets.Text(b.Notes)
}

func applying(b *bundle.Bundle, opts Options) (engine.Goal, error) {
	goal, err := opts.goal(plan.OpUpgrade)
	goal.Bundle = cmp.Or(b, &bundle.Bundle{})
	return goal, err
}

// run refuses at once if the options have given an error.
func (c *Client) run(ctx context.Context, release plan.Release, goal engine.Goal, opts Options, err error) (*plan.Result, error) {
	if err == nil {
		err = permit.CheckNamed(opts.Allow, opts.Confirm != nil)
	}
	if err != nil {
		return &plan.Result{Outcome: plan.Refused}, err
	}
	goal.ShowSecrets = opts.ShowSecrets
	if opts.DryRun {
		return dryRun(engine.Open(c.cluster, release).Plan(ctx, goal))
	}
	return engine.Open(c.cluster, release).Run(ctx, goal, engine.Options{Timeout: opts.Timeout, Confirm: opts.Confirm, OnEvent: opts.OnEvent})
}

func dryRun(p *plan.Plan, err error) (*plan.Result, error) {
	switch {
	case err != nil:
		return &plan.Result{Outcome: plan.Refused}, err
	case p.Findings.Refused():
		return &plan.Result{Outcome: plan.Refused, Revision: p.From, Plan: p}, ErrRefused
	case p.HasChanges():
		return &plan.Result{Outcome: plan.Planned, Revision: p.From, Plan: p}, nil
	}
	return &plan.Result{Outcome: plan.Unchanged, Revision: p.From, Plan: p}, nil
}
