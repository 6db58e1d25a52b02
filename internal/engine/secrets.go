package engine

import (
	"context"

	"dunnage.dev/dunnage/bundle"
	"dunnage.dev/dunnage/internal/engine/model"
	"dunnage.dev/dunnage/internal/object/meta"
	"dunnage.dev/dunnage/internal/object/provenance"
	"dunnage.dev/dunnage/internal/object/redact"
	"dunnage.dev/dunnage/internal/release/blob"
	"dunnage.dev/dunnage/internal/release/record"
)

type secretsKey struct{}

// Hiding has the runs of a context hide secrets that no object marks, such as a chart's values that came from a Secret.
// Each run calls secrets once.
func Hiding(ctx context.Context, secrets func() *redact.Redactor) context.Context {
	return context.WithValue(ctx, secretsKey{}, secrets)
}

// knownSecrets returns what earlier plans of this run have learned. An automatic rollback shows the failed bundle's values as old ones.
func (r *Release) knownSecrets(ctx context.Context) *redact.Redactor {
	if given, ok := ctx.Value(secretsKey{}).(func() *redact.Redactor); ok && r.secrets == nil {
		return given()
	}
	return r.secrets
}

// learnFormerSecrets reads the secrets that only the record has. An object may still contain the value of a Secret
// that the bundle has dropped or renamed, or the password that the last run gave to the chart.
func (r *Release) learnFormerSecrets(ctx context.Context, d *model.Desired) error {
	last := d.Record.LastStored()
	if last == nil || d.Previous != nil || d.EndsRelease || !d.Revises() {
		return nil
	}
	dropped, _, err := r.forms(ctx, d.Record, func(e record.Entry) record.Content {
		if item := d.ByRef[e.Ref]; meta.IsSecret(e.Ref) && item != nil && item.Desired == nil {
			return e.Content
		}
		return record.Content{}
	})
	if err != nil {
		return err
	}
	for _, secret := range dropped {
		d.Secrets.Add(secret)
	}
	if !provenance.FromChart(d.Bundle.Memo) {
		return nil
	}
	manifest, err := r.store.Manifest(ctx, last.Manifest)
	if err == nil {
		d.Secrets.AddBundle(&bundle.Bundle{Memo: manifest.Memo})
	} else if !blob.Damaged(err) {
		return err
	}
	return nil
}

// learnLiveSecrets adds the secrets of the live objects, which are the old values of a plan.
func learnLiveSecrets(secrets *redact.Redactor, observed *model.Observed) {
	for _, object := range observed.Objects {
		secrets.Add(object.Live)
	}
}
