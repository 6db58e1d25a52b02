// Package search lists the metadata of objects across kinds and versions: a CRD's custom resources,
// a namespace's contents, and all that could depend on some owners. It writes nothing.
package search

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/sets"

	"dunnage.dev/dunnage/internal/kube"
	"dunnage.dev/dunnage/internal/kube/served"
	"dunnage.dev/dunnage/internal/object/catalog"
	"dunnage.dev/dunnage/internal/object/meta"
)

// maxNamespaces is how many namespaces are searched one by one. For more, one list of the whole cluster costs less.
const maxNamespaces = 3

func everything(metav1.Object) bool { return true }

// CustomResources lists the stored objects of a CRD.
func CustomResources(ctx context.Context, c *kube.Cluster, crd *meta.CRD) ([]catalog.Object, error) {
	return CustomResourcesWhere(ctx, c, crd, everything)
}

// CustomResourcesWhere is CustomResources for the objects that keep selects. keep may be called twice for one object.
func CustomResourcesWhere(ctx context.Context, c *kube.Cluster, crd *meta.CRD, keep func(metav1.Object) bool) ([]catalog.Object, error) {
	if !meta.Established(crd) {
		return nil, nil // It has never been served, so nothing is stored.
	}
	return list(ctx, c, catalog.OfCRD(crd), "", keep)
}

// list starts again with a kind's next version if a conversion webhook is down, or a version is no longer served.
func list(
	ctx context.Context, c *kube.Cluster, kind catalog.Kind, namespace string, keep func(metav1.Object) bool,
) (objects []catalog.Object, err error) {
	err = fmt.Errorf("the CRD %s serves no version", kind.CRDName())
	for ; len(kind.Versions) > 0; kind.Versions = kind.Versions[1:] {
		objects = nil
		selection := kube.Selection{Resource: kind.Resource(), Namespace: namespace}
		err = c.ListMetadata(ctx, selection, func(object *metav1.PartialObjectMetadata) error {
			if keep(object) {
				kept := *object // A pointer into the page would keep the whole page in memory.
				// The managedFields and the annotations are most of its size.
				kept.ManagedFields, kept.Annotations = nil, accountAnnotations(kept.Annotations)
				objects = append(objects, catalog.Object{Object: &kept, Kind: kind})
			}
			return nil
		})
		if !kube.WebhookDown(err) && !kube.NotServed(err) {
			break
		}
	}
	return objects, err
}

// listDiscovered is list for a kind that comes from discovery, which may be behind. If none of the discovered
// versions is served any more, the kind's CRD tells whether it has been deleted, or now serves other versions.
func listDiscovered(
	ctx context.Context, c *kube.Cluster, kind catalog.Kind, namespace string, keep func(metav1.Object) bool,
) ([]catalog.Object, error) {
	objects, err := list(ctx, c, kind, namespace, keep)
	if kube.NotServed(err) {
		crd, crdErr := served.CRD(ctx, c, kind.Resource())
		if crdErr != nil {
			return nil, crdErr
		}
		if crd == nil || !meta.Established(crd) {
			return nil, nil // The CRD has been deleted with its custom resources, or has never been served.
		}
		objects, err = list(ctx, c, catalog.OfCRD(crd), namespace, keep)
	}
	return objects, served.IgnoreGone(ctx, c, kind.Resource(), err)
}

// Namespace lists all that a namespace contains.
func Namespace(ctx context.Context, c *kube.Cluster, kinds *catalog.Catalog, namespace string) (catalog.Listing, error) {
	return Namespaces(ctx, c, kinds, []string{namespace}, func(catalog.Kind, metav1.Object) bool { return true })
}

// Dependents lists the objects that keep selects, among all that objects in these namespaces could own.
// It calls keep concurrently.
func Dependents(
	ctx context.Context, c *kube.Cluster, kinds *catalog.Catalog, namespaces sets.Set[string], keep func(metav1.Object) bool,
) (catalog.Listing, error) {
	// A cluster-scoped owner may have dependents anywhere.
	if namespaces.Has("") || namespaces.Len() > maxNamespaces {
		namespaces = sets.New("")
	}
	return Namespaces(ctx, c, kinds, sets.List(namespaces), func(_ catalog.Kind, object metav1.Object) bool { return keep(object) })
}

// Namespaces lists the objects that keep selects in some namespaces. The namespace "" means the whole cluster.
func Namespaces(
	ctx context.Context, c *kube.Cluster, kinds *catalog.Catalog, namespaces []string, keep func(catalog.Kind, metav1.Object) bool,
) (all catalog.Listing, _ error) {
	for _, group := range slices.Sorted(maps.Keys(kinds.Down)) {
		all.Unlisted = append(all.Unlisted, catalog.Unlisted{GroupKind: schema.GroupKind{Group: group}, Err: kinds.Down[group]})
	}
	for _, namespace := range namespaces {
		stored := slices.DeleteFunc(kinds.Stored(), func(k catalog.Kind) bool {
			outOfScope := namespace != "" && !k.Namespaced
			isEvent := k.Kind == "Event" && meta.BuiltIn(k.Group)
			return outOfScope || isEvent
		})
		parts, err := kube.Map(ctx, stored, func(kind catalog.Kind) (part catalog.Listing, _ error) {
			var err error
			part.Objects, err = listDiscovered(ctx, c, kind, namespace, func(object metav1.Object) bool { return keep(kind, object) })
			if err != nil {
				part.Unlisted = []catalog.Unlisted{{GroupKind: kind.GroupKind, Err: err}}
			}
			return part, nil
		})
		if err != nil {
			return all, err
		}
		for _, part := range parts {
			all.Objects, all.Unlisted = append(all.Objects, part.Objects...), append(all.Unlisted, part.Unlisted...)
		}
	}
	return all, nil
}

// accountAnnotations returns the annotations by which a generated Secret names its ServiceAccount. No caller reads any other.
func accountAnnotations(all map[string]string) (kept map[string]string) {
	for key, value := range all {
		if strings.Contains(key, "service-account") {
			kept = meta.Merged(kept, map[string]string{key: value})
		}
	}
	return kept
}
