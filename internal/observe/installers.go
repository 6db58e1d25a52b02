package observe

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strconv"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"dunnage.dev/dunnage/bundle"
	"dunnage.dev/dunnage/internal/catalog"
	"dunnage.dev/dunnage/internal/cluster"
	"dunnage.dev/dunnage/internal/helmrecord"
	"dunnage.dev/dunnage/internal/meta"
	"dunnage.dev/dunnage/internal/work"
	"dunnage.dev/dunnage/plan"
)

// Installers reads the Helm releases, and the objects of Flux and Argo CD, that the items' marks name.
func Installers(ctx context.Context, c *cluster.Cluster, s *work.State) error {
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
	answers, err := cluster.Map(ctx, refs, func(ref bundle.Ref) (bool, error) { return stopped(ctx, c, s.Catalog, ref) })
	s.Stopped = map[bundle.Ref]bool{}
	for i, answer := range answers {
		s.Stopped[refs[i]] = answer
	}
	return err
}

// stopped reports whether a reconciler is known to be gone or suspended. One
// whose kind this cluster lacks may well be at work from another.
func stopped(ctx context.Context, c *cluster.Cluster, kinds *catalog.Catalog, ref bundle.Ref) (bool, error) {
	kind, served := kinds.Kinds[ref.GroupKind()]
	if !served {
		return false, nil
	}
	active := false
	err := c.List(ctx, cluster.Selection{Resource: kind.Resource(), Namespace: ref.Namespace, Fields: "metadata.name=" + ref.Name}, func(object *unstructured.Unstructured) error {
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
func Helm(ctx context.Context, c *cluster.Cluster, s *work.Snapshot, name plan.Release) error {
	selector, ok := helmrecord.Selector(name.Name)
	if !ok || name.Namespace == "" {
		return nil
	}
	secrets := catalog.Kind{GroupKind: bundle.Ref{Kind: "Secret"}.GroupKind(), Plural: "secrets", Namespaced: true, Versions: []string{"v1"}}
	release, latest, highest := &work.HelmRelease{}, "", -1
	err := c.ListMetadata(ctx, cluster.Selection{Resource: secrets.Resource(), Namespace: name.Namespace, Labels: selector}, func(secret *metav1.PartialObjectMetadata) error {
		release.Secrets = append(release.Secrets, work.Resident{Object: secret, Kind: secrets})
		if revision, _ := strconv.Atoi(secret.Labels["version"]); revision > highest {
			if latest, highest = secret.Name, revision; secret.Labels["status"] == "uninstalled" {
				latest = "" // Only its history is kept.
			}
		}
		return nil
	})
	if apierrors.IsForbidden(err) {
		s.Helm[name] = release
		return nil
	} else if err == nil && latest == "" {
		return nil
	}
	var secret *unstructured.Unstructured
	if err == nil {
		secret, err = c.Get(ctx, secrets.Resource(), name.Namespace, latest)
	}
	if err != nil {
		return fmt.Errorf("look for the Helm release %s: %w", name, err)
	}
	if secret == nil {
		return nil
	}
	decoded, err := helmrecord.Decode(secret)
	release.Objects, s.Helm[name] = decoded.Objects(), release
	return err
}
