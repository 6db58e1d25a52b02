package read

import (
	"context"
	"slices"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"dunnage.dev/dunnage/bundle"
	"dunnage.dev/dunnage/internal/console/live"
	"dunnage.dev/dunnage/internal/engine"
	"dunnage.dev/dunnage/internal/meta"
	"dunnage.dev/dunnage/internal/object/redact"
	"dunnage.dev/dunnage/internal/store"
	"dunnage.dev/dunnage/plan"
)

// secretsAround returns a redactor that knows the secrets of an object's release, and of the other releases in its
// namespace. A Pod has the values of its Deployment, and no label that names the release. Callers must not add to it.
func (r *Reader) secretsAround(ctx context.Context, object *unstructured.Unstructured) *redact.Redactor {
	type key struct {
		namespace string
		owner     plan.Release
	}
	owner, owned := meta.Owner(object)
	namespace := object.GetNamespace()
	// A user who may not read a record learns nothing here that kubectl would not show, so errors are no obstacle.
	secrets, _ := live.Shared(ctx, r.hub, key{namespace, owner}, func(ctx context.Context) (*redact.Redactor, error) {
		var releases []plan.Release
		if namespace != "" {
			summaries, _ := store.List(ctx, r.c, namespace)
			for _, summary := range summaries {
				releases = append(releases, summary.Release)
			}
		}
		if owned && !slices.Contains(releases, owner) {
			releases = append(releases, owner)
		}
		secrets := redact.New()
		for _, release := range releases {
			if previous, _ := engine.Open(r.c, release).Previous(ctx); previous != nil {
				secrets.AddBundle(previous.Bundle)
			}
		}
		return secrets, nil
	})
	return secrets
}

// redactorFor returns the redactor for all that is shown of one object.
func (r *Reader) redactorFor(ctx context.Context, object *unstructured.Unstructured) *redact.Redactor {
	if r.showSecrets || meta.IsSecret(bundle.Object{Unstructured: object}.Ref()) {
		return redact.About(object).Unless(r.showSecrets)
	}
	secrets := r.secretsAround(ctx, object).Clone()
	secrets.Add(object)
	return secrets
}

// rowRedactors returns the redactor for each row of one table. It reads the releases of a namespace once, and only
// if the server has sent whole objects: the other kinds' columns have counts and states.
func (r *Reader) rowRedactors(ctx context.Context) func(*unstructured.Unstructured) *redact.Redactor {
	byNamespace := map[string]*redact.Redactor{}
	return func(object *unstructured.Unstructured) *redact.Redactor {
		if r.showSecrets || object.GetKind() == "PartialObjectMetadata" {
			return redact.New().Unless(r.showSecrets)
		}
		namespace := object.GetNamespace()
		if byNamespace[namespace] == nil {
			byNamespace[namespace] = r.secretsAround(ctx, object).Clone()
		}
		byNamespace[namespace].Add(object)
		return byNamespace[namespace]
	}
}

// shownForm returns a copy of an object with its secrets hidden, and without its managed fields.
func shownForm(object *unstructured.Unstructured, secrets *redact.Redactor) *unstructured.Unstructured {
	shown := secrets.Object(object)
	shown.SetManagedFields(nil)
	return shown
}
