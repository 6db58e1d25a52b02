// Package show does the work of "get" and "diff", which read what a release's revisions have stored, and of "render --show-only".
package show

import (
	"context"
	"fmt"
	"reflect"
	"slices"

	"dunnage.dev/dunnage/bundle"
	"dunnage.dev/dunnage/internal/engine"
	"dunnage.dev/dunnage/internal/engine/planner"
	"dunnage.dev/dunnage/internal/kube"
	"dunnage.dev/dunnage/internal/object/meta"
	"dunnage.dev/dunnage/internal/object/provenance"
	"dunnage.dev/dunnage/internal/object/redact"
	"dunnage.dev/dunnage/plan"
)

// Release reads the revisions of one release.
type Release struct {
	cluster *kube.Cluster
	name    plan.Release
	engine  *engine.Release
	history []plan.Revision
	// secrets knows those of every revision that has been read.
	secrets     *redact.Redactor
	showSecrets bool
}

// Open reads a release's history. The error is engine.ErrNotFound if there is no such release.
func Open(ctx context.Context, c *kube.Cluster, name plan.Release, showSecrets bool) (*Release, error) {
	r := &Release{cluster: c, name: name, engine: engine.Open(c, name), secrets: redact.New(), showSecrets: showSecrets}
	var err error
	r.history, err = r.engine.History(ctx)
	return r, err
}

// History returns a release's revisions, oldest first, with their charts as far as those can be known.
func History(ctx context.Context, c *kube.Cluster, name plan.Release) ([]plan.Revision, error) {
	return engine.Open(c, name).HistoryWithCharts(ctx)
}

// Revision is what one revision has stored. Its methods hide secrets, unless the release was opened to show them.
type Revision struct {
	plan.Revision
	release *Release
	bundle  *bundle.Bundle
	details provenance.Details
	// Hidden is set once a method has hidden a secret, so that its result is not what was applied.
	Hidden bool
}

// Revision reads a revision. Zero means the latest that is no delete.
func (r *Release) Revision(ctx context.Context, number int) (*Revision, error) {
	for _, kept := range slices.Backward(r.history) {
		isLatest := number == 0 && kept.Operation != plan.OpDelete
		if kept.Number != number && !isLatest {
			continue
		}
		b, err := r.engine.Bundle(ctx, kept.Number)
		if err != nil {
			return nil, err
		}
		details, err := provenance.DetailsOf(b)
		if err != nil {
			return nil, err
		}
		r.secrets.AddBundle(b)
		r.secrets.AddDetails(details)
		return &Revision{Revision: kept, release: r, bundle: b, details: details}, nil
	}
	if number == 0 {
		return nil, fmt.Errorf("the history of release %s has only deletes", r.name)
	}
	return nil, fmt.Errorf("the history of release %s has no revision %d; 'dunnage history' lists those that are kept", r.name, number)
}

func (r *Release) redactor() *redact.Redactor { return r.secrets.Unless(r.showSecrets) }

// FromChart reports whether any of the revision's sources is a chart.
func (v *Revision) FromChart() bool { return provenance.Parse(v.bundle.Memo).FromChart() }

// LacksDetails reports whether release 0.1.0 stored the revision's charts, and so without their tests and some of their values.
func (v *Revision) LacksDetails() bool { return len(v.details) == 0 && v.FromChart() }

// Manifest returns the objects that are no hooks, in the order of an install.
func (v *Revision) Manifest() []bundle.Object {
	return v.shown(slices.DeleteFunc(v.ordered(), isHook))
}

// Hooks returns the hooks, with the tests last.
func (v *Revision) Hooks() []bundle.Object {
	hooks := slices.DeleteFunc(v.ordered(), func(o bundle.Object) bool { return !isHook(o) })
	return v.shown(append(hooks, v.details.Tests()...))
}

// Notes returns the text that the install showed.
func (v *Revision) Notes() string {
	notes := v.release.redactor().Text(v.bundle.Notes)
	v.Hidden = v.Hidden || notes != v.bundle.Notes
	return notes
}

func isHook(o bundle.Object) bool {
	hints, _ := meta.HintsOf(o) // It was checked before it was stored.
	return hints.Hook != nil
}

func (v *Revision) ordered() []bundle.Object {
	objects, findings := planner.Render(v.bundle, v.release.name.Namespace)
	if findings.Refused() {
		return slices.Clone(v.bundle.Objects) // The revision is empty, or an earlier version took what this one refuses.
	}
	return objects
}

func (v *Revision) shown(objects []bundle.Object) []bundle.Object {
	for i, o := range objects {
		objects[i].Unstructured = v.release.redactor().Object(o.Unstructured)
		v.Hidden = v.Hidden || !reflect.DeepEqual(o.Object, objects[i].Object)
	}
	return objects
}
