package read

import (
	"context"
	"slices"
	"sync"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"dunnage.dev/dunnage/bundle"
	"dunnage.dev/dunnage/internal/console/live"
	"dunnage.dev/dunnage/internal/engine"
	"dunnage.dev/dunnage/internal/object/meta"
	"dunnage.dev/dunnage/internal/object/redact"
	"dunnage.dev/dunnage/plan"
)

// secretsAround returns a redactor that knows the secrets of an object's release, and of the other releases in its
// namespace. Those are needed because a Pod has the values of its Deployment, but no label that names the release.
func (r *Reader) secretsAround(ctx context.Context, object *unstructured.Unstructured, byNamespace releaseIndex) *redact.Redactor {
	releases := slices.Clone(byNamespace[object.GetNamespace()])
	if owner, ok := meta.ReleaseOf(object); ok && !slices.Contains(releases, owner) {
		releases = append(releases, owner)
	}
	return r.secretsOfAll(ctx, releases)
}

func (r *Reader) secretsOfAll(ctx context.Context, releases []plan.Release) *redact.Redactor {
	secrets := redact.New()
	for _, release := range releases {
		secrets.Merge(r.secretsOf(ctx, release))
	}
	return secrets
}

// secretsOf returns a redactor for a release's secrets, or nil if its record cannot be read.
// Even then, the user sees no more than kubectl would show them.
func (r *Reader) secretsOf(ctx context.Context, release plan.Release) *redact.Redactor {
	type key struct{ plan.Release }
	secrets, _ := live.Shared(ctx, r.hub, key{release}, func(ctx context.Context) (*redact.Redactor, error) {
		previous, err := engine.Open(r.cluster, release).Previous(ctx)
		if previous == nil {
			return nil, err
		}
		secrets := redact.New()
		secrets.AddBundle(previous.Bundle)
		return secrets, nil
	})
	return secrets
}

// releaseIndex has the releases of each namespace.
type releaseIndex map[string][]plan.Release

func (r *Reader) releasesByNamespace(ctx context.Context) releaseIndex {
	type key struct{}
	releases, _ := live.Shared(ctx, r.hub, key{}, func(ctx context.Context) (releaseIndex, error) {
		summaries, _, _ := r.summaries(ctx) // The releases that can be read are enough.
		releases := releaseIndex{}
		for _, summary := range summaries {
			releases[summary.Release.Namespace] = append(releases[summary.Release.Namespace], summary.Release)
		}
		return releases, nil
	})
	return releases
}

// redactorFor returns the redactor for all that is shown of one object.
func (r *Reader) redactorFor(ctx context.Context, object *unstructured.Unstructured) *redact.Redactor {
	if r.showSecrets || meta.IsSecret(bundle.Object{Unstructured: object}.Ref()) {
		return redact.About(object).Unless(r.showSecrets)
	}
	secrets := r.secretsAround(ctx, object, r.releasesByNamespace(ctx))
	secrets.Add(object)
	return secrets
}

// rowRedactors returns the redactor for each row of one table. It reads the releases only if the server
// has sent whole objects: the columns of the other kinds contain only counts and states.
func (r *Reader) rowRedactors(ctx context.Context) func(*unstructured.Unstructured) *redact.Redactor {
	type key struct {
		namespace string
		owner     plan.Release
	}
	redactors := map[key]*redact.Redactor{}
	releases := sync.OnceValue(func() releaseIndex { return r.releasesByNamespace(ctx) })
	return func(object *unstructured.Unstructured) *redact.Redactor {
		if r.showSecrets || object.GetKind() == "PartialObjectMetadata" {
			return redact.New().Unless(r.showSecrets)
		}
		owner, _ := meta.ReleaseOf(object)
		k := key{object.GetNamespace(), owner}
		if redactors[k] == nil {
			redactors[k] = r.secretsAround(ctx, object, releases())
		}
		redactors[k].Add(object)
		return redactors[k]
	}
}

// shownForm returns a copy of an object with its secrets hidden, and without its managed fields.
func shownForm(object *unstructured.Unstructured, secrets *redact.Redactor) *unstructured.Unstructured {
	shown := secrets.Object(object)
	shown.SetManagedFields(nil)
	return shown
}
