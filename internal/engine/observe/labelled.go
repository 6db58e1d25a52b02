package observe

import (
	"context"
	"maps"
	"slices"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"dunnage.dev/dunnage/bundle"
	"dunnage.dev/dunnage/internal/kube"
	"dunnage.dev/dunnage/internal/kube/served"
	"dunnage.dev/dunnage/internal/object/catalog"
	"dunnage.dev/dunnage/internal/object/meta"
	"dunnage.dev/dunnage/plan"
)

// Labelled lists the metadata of the objects, of every kind, that have a release's labels. A kind that may not be listed
// in all namespaces is listed in the given ones. It also names the kinds and API groups that could not be listed at all.
func Labelled(ctx context.Context, c *kube.Cluster, discovered *catalog.Catalog, release plan.Release, namespaces []string) (
	found []catalog.Object, unlisted []string, _ error,
) {
	type answer struct {
		objects []catalog.Object
		listed  bool
	}
	kinds := discovered.Stored()
	answers, err := kube.Map(ctx, kinds, func(kind catalog.Kind) (a answer, _ error) {
		list := func(namespace string) error {
			labels := meta.Selector(release, bundle.Ref{Group: kind.Group, Kind: kind.Kind})
			selection := kube.Selection{Resource: kind.Resource(), Namespace: namespace, Labels: labels}
			return c.ListMetadata(ctx, selection, func(object *metav1.PartialObjectMetadata) error {
				a.objects = append(a.objects, catalog.Object{Object: object, Kind: kind})
				return nil
			})
		}
		err := list(metav1.NamespaceAll)
		a.listed = served.IgnoreDeletedKind(ctx, c, kind.Resource(), err) == nil
		if kind.Namespaced && apierrors.IsForbidden(err) {
			for _, namespace := range namespaces {
				a.listed = list(namespace) == nil || a.listed
			}
		}
		return a, nil
	})
	unlisted = slices.Sorted(maps.Keys(discovered.Down))
	for i, a := range answers {
		found = append(found, a.objects...)
		if !a.listed {
			unlisted = append(unlisted, kinds[i].Resource().GroupResource().String())
		}
	}
	return found, unlisted, err
}
