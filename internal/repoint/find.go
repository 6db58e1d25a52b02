// Package repoint moves owner references off the versions that a CRD stops
// serving. work.Unserving says why.
package repoint

import (
	"context"
	"errors"
	"fmt"
	"slices"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

	"dunnage.dev/dunnage/internal/catalog"
	"dunnage.dev/dunnage/internal/cluster"
	"dunnage.dev/dunnage/internal/meta"
	"dunnage.dev/dunnage/internal/observe"
	"dunnage.dev/dunnage/internal/work"
)

// Survey is the objects that have a reference to move, and what became of the writes to them.
type Survey struct {
	work.Residents
	// Unread says why the instances of some kinds could not be listed. Their dependants are missing.
	Unread error

	c     *cluster.Cluster
	kinds []*owners
	// byUID has only the owners that exist or that the run deletes. A reference to one
	// that is long gone stays as it is: moved, it would have its dependant collected.
	byUID map[types.UID]*owners
}

// owners is the instances of one kind.
type owners struct {
	*work.Unserving
	// served has the versions as they are now.
	served catalog.Kind
	going  sets.Set[types.UID]
	refusals
}

// Find lists all that the kinds' instances could own. It calls progress for each object that it reads.
func Find(ctx context.Context, c *cluster.Cluster, kinds []*work.Unserving, progress func()) (*Survey, error) {
	s := &Survey{c: c, byUID: map[types.UID]*owners{}}
	namespaces := sets.New[string]()
	for _, u := range kinds {
		o := &owners{Unserving: u, going: sets.New[types.UID]()}
		s.kinds = append(s.kinds, o)
		add := func(owner metav1.Object) bool {
			progress()
			s.byUID[owner.GetUID()] = o
			namespaces.Insert(owner.GetNamespace())
			return false
		}
		for _, owner := range u.Going {
			add(owner)
			o.going.Insert(owner.GetUID())
		}
		crd, err := c.CRD(ctx, u.Kind.CRDName())
		if err == nil {
			o.served = catalog.OfCRD(crd)
			_, err = observe.InstancesWhere(ctx, c, crd, add)
		}
		if err != nil && (crd != nil || !apierrors.IsNotFound(err)) {
			s.Unread = errors.Join(s.Unread, fmt.Errorf("%s: %w", u.Kind.GroupKind, err))
		}
	}
	if len(s.byUID) == 0 {
		return s, context.Cause(ctx)
	}
	served, err := c.Catalog(ctx)
	if err != nil {
		return nil, err
	}
	s.Residents, err = observe.Dependants(ctx, c, served, namespaces, func(object metav1.Object) bool {
		progress()
		stale := slices.ContainsFunc(object.GetOwnerReferences(), func(ref metav1.OwnerReference) bool { return s.stale(ref) != nil })
		return object.GetDeletionTimestamp() == nil && (stale || slices.ContainsFunc(object.GetManagedFields(), ours))
	})
	if err != nil {
		return nil, err
	}
	return s, s.throughStorage(ctx)
}

// stale returns the kind that a reference names, if it has to move.
func (s *Survey) stale(ref metav1.OwnerReference) *owners {
	named := schema.FromAPIVersionAndKind(ref.APIVersion, ref.Kind)
	if o := s.byUID[ref.UID]; o != nil && o.Kind.GroupKind == named.GroupKind() && !o.Kind.Serves(named.Version) {
		return o
	}
	return nil
}

// throughStorage has custom resources written in their storage version. A write through another drops the fields that it lacks.
func (s *Survey) throughStorage(ctx context.Context) error {
	kinds := map[schema.GroupKind]catalog.Kind{}
	for i, object := range s.Objects {
		kind, known := kinds[object.Kind.GroupKind]
		if !known {
			if kind = object.Kind; len(kind.Versions) > 1 && !meta.BuiltIn(kind.Group) {
				if crd, err := s.c.CRD(ctx, kind.CRDName()); err == nil {
					kind = catalog.OfCRD(crd)
				} else if !apierrors.IsNotFound(err) && !apierrors.IsForbidden(err) {
					return fmt.Errorf("read CRD %s: %w", kind.CRDName(), err)
				}
			}
			kinds[kind.GroupKind] = kind
		}
		s.Objects[i].Kind = kind
	}
	return nil
}

// Count notes each dependant on the kind that it is most at risk from.
func (s *Survey) Count() {
	for _, object := range s.Objects {
		o, risk := s.riskOf(object)
		if o.Dependants++; risk == imminent {
			o.Required = append(o.Required, object)
		}
	}
}
