package engine

import (
	"context"
	"slices"

	"dunnage.dev/dunnage/bundle"
	"dunnage.dev/dunnage/internal/engine/model"
	"dunnage.dev/dunnage/internal/object/meta"
	"dunnage.dev/dunnage/internal/object/provenance"
	"dunnage.dev/dunnage/internal/object/redact"
	"dunnage.dev/dunnage/internal/release/blob"
	"dunnage.dev/dunnage/internal/release/inputs"
	"dunnage.dev/dunnage/internal/release/record"
	"dunnage.dev/dunnage/plan"
)

// knownSecrets returns the secrets that earlier plans of this run have read, or at first those that the caller has given.
// An automatic rollback needs the former, because it shows the failed bundle's values as the old ones.
func (r *Release) knownSecrets(ctx context.Context) *redact.Redactor {
	if r.secrets != nil {
		return r.secrets
	}
	return secretsFrom(ctx)
}

// learnFormerSecrets reads the secrets that only the record has. An object may still contain the value of a Secret
// that the bundle has dropped or renamed, or the password that the last run gave to the chart.
func (r *Release) learnFormerSecrets(ctx context.Context, d *model.Desired) error {
	last := d.Record.LastStored()
	if err := r.learnDecryptedValues(ctx, d); err != nil {
		return err
	}
	if last == nil || d.Previous != nil || d.EndsRelease || !d.Revises() {
		return nil
	}
	dropped, _, err := r.storedObjects(ctx, d.Record, func(e record.Entry) record.Content {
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
	if !provenance.Parse(d.Bundle.Memo).FromChart() {
		return nil
	}
	return r.learnMemo(ctx, d, last)
}

// learnDecryptedValues reads the values that SOPS had encrypted in the revisions whose objects may be live: the last one
// that succeeded, and all after it. Nothing in a live object marks such a value, and this run may have neither the file nor a chart.
func (r *Release) learnDecryptedValues(ctx context.Context, d *model.Desired) error {
	if d.Record == nil {
		return nil
	}
	for _, revision := range slices.Backward(d.Record.Revisions) {
		if inputs.Of(revision.Sources).Decrypted {
			if err := r.learnMemo(ctx, d, &revision); err != nil {
				return err
			}
		}
		if revision.State == plan.Succeeded && revision.Manifest != "" {
			break
		}
	}
	return nil
}

func (r *Release) learnMemo(ctx context.Context, d *model.Desired, revision *record.Revision) error {
	manifest, err := r.store.Manifest(ctx, revision.Manifest)
	if err == nil {
		d.Secrets.AddBundle(&bundle.Bundle{Memo: manifest.Memo, Details: []byte(manifest.Details)})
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
