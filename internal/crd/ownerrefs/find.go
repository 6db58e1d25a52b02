// Package ownerrefs changes the owner references of objects that a release does not manage. It moves them off the
// versions that a CRD stops serving (package versions says why), and takes them off the dependents of an orphaned object.
package ownerrefs

import (
	"context"
	"slices"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

	"dunnage.dev/dunnage/internal/crd/versions"
	"dunnage.dev/dunnage/internal/kube"
	"dunnage.dev/dunnage/internal/kube/search"
	"dunnage.dev/dunnage/internal/object/catalog"
)

// Survey is the objects that have a reference to move, and what became of the writes to them.
type Survey struct {
	catalog.Listing

	c     *kube.Cluster
	move  versions.Move
	kinds []*owners
	// byUID has only the owners that exist or that the run deletes. A reference to one
	// that is long gone stays as it is: moved, it would have its dependant collected.
	byUID      map[types.UID]*owners
	namespaces sets.Set[string]
	editor     Editor
}

// owners is the instances of one kind.
type owners struct {
	versions.Removal
	// served has the versions as they are now.
	served catalog.Kind
	going  sets.Set[types.UID]
	// someStay is set if the run leaves any of them in the cluster.
	someStay bool
	refusals
}

// Open lists the kinds' instances, and calls progress for each. A kind that cannot be listed is Unlisted.
func Open(ctx context.Context, c *kube.Cluster, move versions.Move, progress func()) *Survey {
	s := &Survey{c: c, move: move, byUID: map[types.UID]*owners{}, namespaces: sets.New[string]()}
	s.editor = NewEditor(c, s.tolerance)
	for _, u := range move.Removals {
		o := &owners{Removal: u, going: sets.New[types.UID]()}
		s.kinds = append(s.kinds, o)
		add := func(owner metav1.Object) bool {
			progress()
			s.byUID[owner.GetUID()] = o
			o.someStay = o.someStay || !o.going.Has(owner.GetUID())
			s.namespaces.Insert(owner.GetNamespace())
			return false
		}
		for _, owner := range u.Deleted {
			o.going.Insert(owner.GetUID())
			add(owner)
		}
		crd, err := c.CRD(ctx, u.Kind.CRDName())
		if err == nil {
			o.served = catalog.OfCRD(crd)
			_, err = search.CustomResourcesWhere(ctx, c, crd, add)
		} else if apierrors.IsNotFound(err) {
			continue
		}
		if err != nil {
			s.Unlisted = append(s.Unlisted, catalog.Unlisted{GroupKind: u.Kind.GroupKind, Err: err})
		}
	}
	return s
}

// Protects reports whether any dependant is meant to stay. Otherwise references move only so that theirs are collected.
func (s *Survey) Protects() bool {
	return slices.ContainsFunc(s.kinds, func(o *owners) bool { return o.someStay })
}

// Search lists all that the instances could own, and calls progress for each object.
func (s *Survey) Search(ctx context.Context, progress func()) error {
	if len(s.byUID) == 0 {
		return nil
	}
	served, err := s.c.Catalog(ctx)
	if err != nil {
		return err
	}
	keep := func(object metav1.Object) bool {
		progress()
		// A write of ours may be half done. On the dependant of another kind, it is another run's to finish.
		begun := slices.ContainsFunc(object.GetManagedFields(), ours)
		return object.GetDeletionTimestamp() == nil && slices.ContainsFunc(object.GetOwnerReferences(), func(ref metav1.OwnerReference) bool {
			return s.stale(ref) != nil || begun && s.byUID[ref.UID] != nil
		})
	}
	found, err := search.Dependents(ctx, s.c, served, s.namespaces, keep)
	if err != nil {
		return err
	}
	s.Objects, s.Unlisted = found.Objects, append(s.Unlisted, found.Unlisted...)
	return s.searchVolumesByNamespace(ctx, served, keep)
}

// stale returns the kind that a reference names, if it has to move.
func (s *Survey) stale(ref metav1.OwnerReference) *owners {
	named := schema.FromAPIVersionAndKind(ref.APIVersion, ref.Kind)
	if o := s.byUID[ref.UID]; o != nil && o.Kind.GroupKind == named.GroupKind() && !o.Kind.Serves(named.Version) {
		return o
	}
	return nil
}

// Counted returns the removals with the dependents that were found. Each counts for the kind that it is most at risk from.
func (s *Survey) Counted() []versions.Removal {
	counted := slices.Clone(s.move.Removals)
	for _, object := range s.Objects {
		from, risk := s.riskOf(object)
		removal := &counted[slices.Index(s.kinds, from)]
		removal.Dependents++
		if risk == imminent {
			removal.Required = append(removal.Required, object)
		}
	}
	return counted
}
