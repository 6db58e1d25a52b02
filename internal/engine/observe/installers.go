package observe

import (
	"context"
	"maps"
	"slices"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"dunnage.dev/dunnage/bundle"
	"dunnage.dev/dunnage/internal/engine/work"
	"dunnage.dev/dunnage/internal/kube"
	"dunnage.dev/dunnage/internal/object/catalog"
	"dunnage.dev/dunnage/internal/object/meta"
	"dunnage.dev/dunnage/internal/release/helmrecord"
	"dunnage.dev/dunnage/plan"
)

// Installers reads the Helm releases, and the objects of Flux and Argo CD, that the items' marks name.
func Installers(ctx context.Context, c *kube.Cluster, s *work.State) error {
	releases, reconcilers := map[plan.Release]bool{}, map[bundle.Ref]bool{}
	for _, item := range s.Items {
		if item.Meta == nil {
			continue
		}
		if owner, ok := meta.HelmOwner(item.Meta); ok && s.Helm[owner] == nil {
			releases[owner] = true
		}
		if by, ok := meta.ReconcilerOf(item.Meta); ok {
			reconcilers[by.Ref] = true
		}
	}
	for release := range releases {
		if err := Helm(ctx, c, &s.Snapshot, release); err != nil {
			return err
		}
	}
	refs := slices.Collect(maps.Keys(reconcilers))
	answers, err := kube.Map(ctx, refs, func(ref bundle.Ref) (bool, error) { return stopped(ctx, c, s.Catalog, ref) })
	s.Stopped = map[bundle.Ref]bool{}
	for i, answer := range answers {
		s.Stopped[refs[i]] = answer
	}
	return err
}

// stopped reports whether a reconciler is known to be gone or suspended. One
// whose kind this cluster lacks may well be at work from another.
func stopped(ctx context.Context, c *kube.Cluster, kinds *catalog.Catalog, ref bundle.Ref) (bool, error) {
	kind, served := kinds.Kinds[ref.GroupKind()]
	if !served {
		return false, nil
	}
	active := false
	err := c.List(ctx, kube.Selection{Resource: kind.Resource(), Namespace: ref.Namespace, Fields: "metadata.name=" + ref.Name}, func(object *unstructured.Unstructured) error {
		suspended, _, _ := unstructured.NestedBool(object.Object, "spec", "suspend")
		active = active || !suspended
		return nil
	})
	if apierrors.IsForbidden(err) {
		return false, nil
	}
	return !active, err
}

// Helm reads a Helm release into the snapshot, if there is one. One that the user may not look for has no Secrets there.
func Helm(ctx context.Context, c *kube.Cluster, s *work.Snapshot, name plan.Release) error {
	found, err := helmrecord.Find(ctx, c, name)
	if err != nil {
		return err
	}
	if len(found.Revisions) == 0 && !found.Hidden {
		return nil
	}
	release := &work.HelmRelease{Objects: found.Latest.Objects()}
	for _, revision := range found.Revisions {
		release.Secrets = append(release.Secrets, work.Resident{Object: revision, Kind: found.Kind})
	}
	s.Helm[name] = release
	return nil
}
