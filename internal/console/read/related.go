package read

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

	"dunnage.dev/dunnage/bundle"
	"dunnage.dev/dunnage/internal/console/live"
	"dunnage.dev/dunnage/internal/console/view"
	"dunnage.dev/dunnage/internal/finding/tally"
	"dunnage.dev/dunnage/internal/kube"
	"dunnage.dev/dunnage/internal/object/catalog"
	"dunnage.dev/dunnage/internal/object/meta"
	"dunnage.dev/dunnage/plan"
)

func link(kind catalog.Kind, namespace, name, reason string) view.Link {
	if !kind.Namespaced {
		namespace = ""
	}
	return view.Link{Node: view.Node{Ref: bundle.Ref{Group: kind.Group, Kind: kind.Kind, Namespace: namespace, Name: name}}, Reason: reason}
}

func ownersOf(object *unstructured.Unstructured, kinds *catalog.Catalog) []view.Link {
	owners := []view.Link{}
	for _, owner := range object.GetOwnerReferences() {
		wanted := schema.FromAPIVersionAndKind(owner.APIVersion, owner.Kind).GroupKind()
		kind, served := kinds.Kinds[wanted]
		if !served {
			kind = catalog.Kind{GroupKind: wanted, Namespaced: true}
		}
		reason := ""
		if owner.Controller != nil && *owner.Controller {
			reason = "its controller"
		}
		owners = append(owners, link(kind, object.GetNamespace(), owner.Name, reason))
	}
	return owners
}

// dependents finds the objects that have an owner reference to an object. It must search every kind, since an owner does not list them.
func (r *Reader) dependents(ctx context.Context, object *unstructured.Unstructured, kinds *catalog.Catalog) view.Part[view.Link] {
	searched := slices.DeleteFunc(kinds.Stored(), func(k catalog.Kind) bool {
		cannotBeOwned := object.GetNamespace() != "" && !k.Namespaced // A namespaced object cannot own a cluster-scoped one.
		isEvent := k.Kind == "Event" && meta.BuiltIn(k.Group)
		return cannotBeOwned || isEvent
	})
	return part(searchKinds(ctx, searched, kinds, func(kind catalog.Kind) ([]view.Link, error) {
		owned, err := r.owned(ctx, kind, object.GetNamespace())
		return owned[object.GetUID()], err
	}))
}

// searchKinds gathers the links that find returns for each kind, and says which kinds could not be searched.
func searchKinds(
	ctx context.Context, searched []catalog.Kind, kinds *catalog.Catalog, find func(catalog.Kind) ([]view.Link, error),
) (links []view.Link, unsearched []string) {
	type found struct {
		links []view.Link
		err   error
	}
	results, err := kube.Map(ctx, searched, func(kind catalog.Kind) (f found, _ error) {
		f.links, f.err = find(kind)
		return f, nil
	})
	unsearched, forbidden := problems(err), 0
	for i, result := range results {
		links = append(links, result.links...)
		switch {
		case apierrors.IsForbidden(result.err):
			forbidden++
		case result.err != nil && !apierrors.IsNotFound(result.err):
			unsearched = append(unsearched, fmt.Sprintf("%s was not searched: %v", searched[i].GroupKind, result.err))
		}
	}
	for _, group := range slices.Sorted(maps.Keys(kinds.Down)) {
		unsearched = append(unsearched, fmt.Sprintf("the API group %s was not searched: it does not answer", group))
	}
	if forbidden > 0 {
		unsearched = append(unsearched, "not searched, because you lack permission to list: "+tally.Of(forbidden, "kind"))
	}
	return links, unsearched
}

// owned returns the objects of one kind by the UIDs of their owners.
func (r *Reader) owned(ctx context.Context, kind catalog.Kind, namespace string) (map[types.UID][]view.Link, error) {
	type key struct{ kube.Selection }
	selection := kube.Selection{Resource: kind.Resource(), Namespace: namespace}
	return live.Costly(ctx, r.hub, key{selection}, func(ctx context.Context) (map[types.UID][]view.Link, error) {
		owned := map[types.UID][]view.Link{}
		return owned, r.cluster.ListMetadata(ctx, selection, func(object *metav1.PartialObjectMetadata) error {
			for _, owner := range object.OwnerReferences {
				dependent := link(kind, object.Namespace, object.Name, "")
				if object.DeletionTimestamp != nil {
					dependent.Health = plan.Terminating
				}
				owned[owner.UID] = append(owned[owner.UID], dependent)
			}
			return nil
		})
	})
}

// needs returns the objects that an object's spec refers to or that come before it in its releases, and the reverse.
func (r *Reader) needs(
	ctx context.Context, v *view.Object, object *unstructured.Unstructured, kinds *catalog.Catalog,
) (needs, neededBy view.Part[view.Link]) {
	var earlier, later []view.Link
	var unread error
	for _, name := range v.Releases {
		release, err := r.recordedRelease(ctx, name)
		if err != nil {
			unread = errors.Join(unread, err)
			continue
		}
		healths := map[bundle.Ref]plan.Health{}
		for _, status := range release.Objects {
			healths[status.Ref] = status.Health
		}
		for _, edge := range release.Edges {
			if edge.To.Ref == v.Ref {
				earlier = append(earlier, view.Link{Node: edge.From, Reason: edge.Reason, Health: healths[edge.From.Ref]})
			} else if edge.From.Ref == v.Ref {
				later = append(later, view.Link{Node: edge.To, Reason: edge.Reason, Health: healths[edge.To.Ref]})
			}
		}
	}
	referrers, unsearched := r.referrers(ctx, v.Ref, kinds)
	needs = r.withHealths(ctx, joined(earlier, referencesOf(object, kinds)), problems(unread), kinds)
	neededBy = r.withHealths(ctx, joined(later, referrers), append(problems(unread), unsearched...), kinds)
	return needs, neededBy
}

// joined returns the links of two lists, without those that lead where an earlier one does.
func joined(first, second []view.Link) []view.Link {
	seen := sets.New[view.Node]()
	return slices.DeleteFunc(slices.Concat(first, second), func(l view.Link) bool {
		isRepeated := seen.Has(l.Node)
		seen.Insert(l.Node)
		return isRepeated
	})
}

// withHealths returns the first links of a list, each with its health.
func (r *Reader) withHealths(ctx context.Context, links []view.Link, unread []string, kinds *catalog.Catalog) view.Part[view.Link] {
	shown := part(links, unread)
	items, err := kube.Map(ctx, shown.Items, func(l view.Link) (view.Link, error) { return r.withHealth(ctx, l, kinds), nil })
	shown.Items, shown.Problems = append([]view.Link{}, items...), append(shown.Problems, problems(err)...)
	return shown
}

// withHealth reads a linked object and fills in its health, unless the link has that already.
func (r *Reader) withHealth(ctx context.Context, l view.Link, kinds *catalog.Catalog) view.Link {
	kind, served := kinds.Kinds[l.Ref.GroupKind()]
	if l.Health != "" || !served {
		return l
	}
	object, err := r.cluster.Get(ctx, kind.Resource(), l.Ref.Namespace, l.Ref.Name)
	switch {
	case err != nil: // This includes a version that is no longer served, in which case the object may well exist.
		l.Health = plan.Unknown
	case object == nil:
		l.Health = plan.Missing
	default:
		// Without the CRD, nothing says whether an object with no status should have one.
		if verdict := healthOf(object, nil); !verdict.Silent {
			l.Health = verdict.Health
		}
	}
	return l
}
