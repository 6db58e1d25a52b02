package observe

import (
	"context"
	"maps"
	"slices"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"dunnage.dev/dunnage/bundle"
	"dunnage.dev/dunnage/internal/engine/model"
	"dunnage.dev/dunnage/internal/kube"
	"dunnage.dev/dunnage/internal/object/catalog"
	"dunnage.dev/dunnage/internal/object/meta"
	"dunnage.dev/dunnage/internal/release/helmrecord"
	"dunnage.dev/dunnage/plan"
)

// readInstallers reads the Helm releases, and the objects of Flux and Argo CD, that the live objects' labels and annotations name.
func (r *reader) readInstallers(ctx context.Context) error {
	releases, reconcilers := map[plan.Release]bool{}, map[bundle.Ref]bool{}
	for _, item := range r.items {
		if item.Meta == nil {
			continue
		}
		if owner, ok := meta.HelmReleaseOf(item.Meta); ok && r.observed.Helm[owner] == nil {
			releases[owner] = true
		}
		if by, ok := meta.ReconcilerOf(item.Meta); ok {
			reconcilers[by.Ref] = true
		}
	}
	for release := range releases {
		found, err := Helm(ctx, r.c, release)
		if err != nil {
			return err
		}
		if found != nil {
			r.observed.Helm[release] = found
		}
	}
	refs := slices.Collect(maps.Keys(reconcilers))
	answers, err := kube.Map(ctx, refs, func(ref bundle.Ref) (bool, error) { return reconcilerStopped(ctx, r.c, r.desired.Catalog, ref) })
	r.observed.StoppedReconcilers = map[bundle.Ref]bool{}
	for i, answer := range answers {
		r.observed.StoppedReconcilers[refs[i]] = answer
	}
	return err
}

// reconcilerStopped reports whether an object of Flux or Argo CD is known to be deleted or suspended.
// If this cluster does not serve its kind, it may still be reconciling from another cluster.
func reconcilerStopped(ctx context.Context, c *kube.Cluster, kinds *catalog.Catalog, ref bundle.Ref) (bool, error) {
	kind, served := kinds.Kinds[ref.GroupKind()]
	if !served {
		return false, nil
	}
	active := false
	selection := kube.Selection{Resource: kind.Resource(), Namespace: ref.Namespace, Fields: "metadata.name=" + ref.Name}
	err := c.List(ctx, selection, func(object *unstructured.Unstructured) error {
		suspended, _, _ := unstructured.NestedBool(object.Object, "spec", "suspend")
		active = active || !suspended
		return nil
	})
	if apierrors.IsForbidden(err) || kube.NotServed(err) {
		return false, nil
	}
	return !active, err
}

// Helm returns a Helm release, or nil if there is none. If the user may not list Helm's Secrets, it returns a release with none.
func Helm(ctx context.Context, c *kube.Cluster, name plan.Release) (*model.HelmRelease, error) {
	found, err := helmrecord.Find(ctx, c, name)
	if err != nil {
		return nil, err
	}
	if len(found.Revisions) == 0 && !found.Hidden {
		return nil, nil
	}
	release := &model.HelmRelease{Objects: found.Latest.Objects()}
	for _, revision := range found.Revisions {
		release.Secrets = append(release.Secrets, catalog.Object{Object: revision, Kind: found.Kind})
	}
	return release, nil
}
