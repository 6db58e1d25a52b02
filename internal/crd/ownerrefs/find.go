// Package ownerrefs changes the owner references of objects that a release does not manage. It moves them off the
// versions that a CRD stops serving (package versions says why), and takes them off the dependents of an orphaned object.
package ownerrefs

import (
	"context"
	"maps"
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
	kinds []*ownerKind
	// byUID has only the owners that exist or that the run deletes. A reference to an owner that is long
	// gone stays as it is: once it named a served version, the garbage collector would delete the dependent.
	byUID      map[types.UID]*ownerKind
	namespaces sets.Set[string]
	editor     Editor
}

// ownerKind is one kind that loses a version, and what is known of its custom resources.
type ownerKind struct {
	versions.Removal
	// served has the versions as they are now.
	served catalog.Kind
	// deleted has the UIDs of the custom resources that the run deletes.
	deleted sets.Set[types.UID]
	// someStay is set if the run leaves any of them in the cluster.
	someStay bool
	// unowned is set if they have all been listed, and none has an owner reference of its own.
	unowned bool
	refusals
}

// Open lists the custom resources of the kinds that lose a version, and calls progress for each.
// A kind that cannot be listed is Unlisted.
func Open(ctx context.Context, c *kube.Cluster, move versions.Move, progress func()) *Survey {
	s := &Survey{c: c, move: move, byUID: map[types.UID]*ownerKind{}, namespaces: sets.New[string]()}
	s.editor = NewEditor(c, s.tolerance)
	for _, removal := range move.Removals {
		owning := &ownerKind{Removal: removal, deleted: sets.New[types.UID]()}
		s.kinds = append(s.kinds, owning)
		someAreOwned := false
		add := func(owner metav1.Object) bool {
			progress()
			someAreOwned = someAreOwned || len(owner.GetOwnerReferences()) > 0
			s.byUID[owner.GetUID()] = owning
			owning.someStay = owning.someStay || !owning.deleted.Has(owner.GetUID())
			s.namespaces.Insert(owner.GetNamespace())
			return false
		}
		for _, owner := range removal.Deleted {
			owning.deleted.Insert(owner.GetUID())
			add(owner)
		}
		crd, err := c.CRD(ctx, removal.Kind.CRDName())
		if err == nil {
			owning.served = catalog.OfCRD(crd)
			_, err = search.CustomResourcesWhere(ctx, c, crd, add)
			owning.unowned = err == nil && !someAreOwned
		} else if apierrors.IsNotFound(err) {
			continue
		}
		if err != nil {
			s.Unlisted = append(s.Unlisted, catalog.Unlisted{GroupKind: removal.Kind.GroupKind, Err: err})
		}
	}
	return s
}

// Protects reports whether any owner stays, so that its dependents must stay too.
// Otherwise references are moved only so that the garbage collector can delete the dependents of the deleted owners.
func (s *Survey) Protects() bool {
	return slices.ContainsFunc(s.kinds, func(owning *ownerKind) bool { return owning.someStay })
}

// Search lists all that those custom resources could own, and calls progress for each object.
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
		return object.GetDeletionTimestamp() == nil && s.needsWrite(object)
	}
	candidates := &catalog.Catalog{Kinds: maps.Clone(served.Kinds), Down: served.Down}
	for _, owning := range s.kinds {
		if owning.unowned {
			delete(candidates.Kinds, owning.Kind.GroupKind) // Open has just seen that it has no dependents.
		}
	}
	found, err := search.Dependents(ctx, s.c, candidates, s.namespaces, keep)
	if err != nil {
		return err
	}
	s.Objects, s.Unlisted = found.Objects, append(s.Unlisted, found.Unlisted...)
	return s.searchVolumesByNamespace(ctx, served, keep)
}

// needsWrite reports whether an object has a reference to move, or a move that was cut off between its two writes.
// If the object is the dependent of another kind, that move is another run's to finish.
func (s *Survey) needsWrite(object metav1.Object) bool {
	begun := slices.ContainsFunc(object.GetManagedFields(), func(entry metav1.ManagedFieldsEntry) bool { return entry.Manager == manager })
	return slices.ContainsFunc(object.GetOwnerReferences(), func(ref metav1.OwnerReference) bool {
		unfinished := begun && s.byUID[ref.UID] != nil
		return unfinished || s.stale(ref) != nil
	})
}

// stale returns the kind that a reference names, if the reference has to move, and otherwise nil.
func (s *Survey) stale(ref metav1.OwnerReference) *ownerKind {
	named := schema.FromAPIVersionAndKind(ref.APIVersion, ref.Kind)
	if owning := s.byUID[ref.UID]; owning != nil && owning.Kind.GroupKind == named.GroupKind() && !owning.Kind.Serves(named.Version) {
		return owning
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
