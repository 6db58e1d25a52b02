package observe

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"sync"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

	"dunnage.dev/dunnage/bundle"
	"dunnage.dev/dunnage/internal/engine/impact"
	"dunnage.dev/dunnage/internal/kube"
	"dunnage.dev/dunnage/internal/kube/search"
	"dunnage.dev/dunnage/internal/object/catalog"
	"dunnage.dev/dunnage/internal/object/meta"
)

// Survey lists what Kubernetes could delete along with the targets in scope, which are some or all of the request's.
// It lists only metadata, and nothing at all if no target in scope can take anything with it.
func Survey(
	ctx context.Context, c *kube.Cluster, kinds *catalog.Catalog, request impact.Request, scope []impact.Target,
) (impact.Survey, error) {
	namespaces, wholeCluster := sets.New[string](), false
	for _, target := range scope {
		wholeCluster = wholeCluster || target.ReachesCluster()
		if target.HasImpact() && target.Namespace != "" {
			namespaces.Insert(target.Namespace)
		}
	}
	if !wholeCluster && namespaces.Len() == 0 {
		return impact.Survey{}, nil
	}
	s := &surveyor{c: c, kinds: kinds, targets: sets.New[types.UID](), survey: impact.Survey{
		Living: sets.New[types.UID](), Listed: sets.New[schema.GroupKind](),
		Contents: map[bundle.Ref][]impact.Object{}, Opaque: sets.New[bundle.Ref](),
	}}
	for _, target := range request.Targets {
		s.targets.Insert(target.UID)
	}
	err := s.list(ctx, sets.List(namespaces), wholeCluster)
	for err == nil {
		unread := impact.Assess(request, s.survey).Unread
		if len(unread) == 0 {
			break
		}
		err = s.readContents(ctx, unread)
	}
	return s.survey, err
}

type surveyor struct {
	c       *kube.Cluster
	kinds   *catalog.Catalog
	targets sets.Set[types.UID]

	mu     sync.Mutex
	survey impact.Survey
}

func (s *surveyor) list(ctx context.Context, namespaces []string, wholeCluster bool) error {
	kinds := s.kinds
	var elsewhere []impact.Unlisted
	if wholeCluster || len(namespaces) > few {
		found, err := s.listIn(ctx, kinds, []string{metav1.NamespaceAll})
		if err != nil {
			return err
		}
		// A user who may not list a kind everywhere may still list it in the namespaces of the release.
		kinds = &catalog.Catalog{Kinds: map[schema.GroupKind]catalog.Kind{}}
		for _, unlisted := range found.Unlisted {
			kind := s.kinds.Kinds[unlisted.GroupKind]
			tryAgain := kind.Namespaced && apierrors.IsForbidden(unlisted.Err)
			if tryAgain {
				kinds.Kinds[kind.GroupKind] = kind
			}
			// Only a cluster-scoped owner has cluster-scoped dependents.
			wholeGroup := unlisted.Kind == ""
			mayBeInNamespace := kind.Namespaced || wholeGroup
			missed := mayBeInNamespace && !tryAgain
			switch {
			case wholeCluster && tryAgain:
				elsewhere = append(elsewhere, impact.Unlisted{GroupKind: unlisted.GroupKind, Err: unlisted.Err, OnlyElsewhere: true})
			case wholeCluster || missed:
				s.noteUnlisted(unlisted)
			}
		}
	}
	found, err := s.listIn(ctx, kinds, namespaces)
	s.noteUnlisted(found.Unlisted...)
	for _, unlisted := range elsewhere {
		s.note(unlisted)
	}
	return err
}

func (s *surveyor) listIn(ctx context.Context, kinds *catalog.Catalog, namespaces []string) (catalog.Listing, error) {
	found, err := search.Namespaces(ctx, s.c, kinds, namespaces, s.matters)
	if err != nil {
		return found, fmt.Errorf("look for dependents: %w", err)
	}
	s.survey.Objects = append(s.survey.Objects, objectsOf(found.Objects)...)
	everywhere := slices.Contains(namespaces, metav1.NamespaceAll)
	for _, kind := range kinds.Stored() {
		unlisted := slices.ContainsFunc(found.Unlisted, func(u catalog.Unlisted) bool { return u.GroupKind == kind.GroupKind })
		inReach := everywhere || kind.Namespaced
		if inReach && !unlisted && len(namespaces) > 0 {
			s.survey.Listed.Insert(kind.GroupKind)
		}
	}
	return found, nil
}

// matters notes that an object exists, and reports whether the survey needs more of it than that.
func (s *surveyor) matters(kind catalog.Kind, object metav1.Object) bool {
	if object.GetDeletionTimestamp() == nil {
		s.mu.Lock()
		s.survey.Living.Insert(object.GetUID())
		s.mu.Unlock()
	}
	isVolume := meta.IsVolume(bundle.Ref{Group: kind.Group, Kind: kind.Kind})
	return isVolume || len(object.GetOwnerReferences()) > 0 || s.targets.Has(object.GetUID())
}

func (s *surveyor) noteUnlisted(all ...catalog.Unlisted) {
	for _, u := range all {
		s.note(impact.Unlisted{GroupKind: u.GroupKind, Err: u.Err})
	}
}

func (s *surveyor) note(u impact.Unlisted) {
	if !slices.ContainsFunc(s.survey.Unlisted, func(known impact.Unlisted) bool { return known.GroupKind == u.GroupKind }) {
		s.survey.Unlisted = append(s.survey.Unlisted, u)
	}
}

func (s *surveyor) readContents(ctx context.Context, containers []bundle.Ref) error {
	all, err := kube.Map(ctx, containers, func(container bundle.Ref) (catalog.Listing, error) {
		if meta.IsNamespace(container) {
			return search.Namespace(ctx, s.c, s.kinds, container.Name)
		}
		ofCRD := &catalog.Catalog{Kinds: maps.Clone(s.kinds.Kinds)}
		maps.DeleteFunc(ofCRD.Kinds, func(_ schema.GroupKind, kind catalog.Kind) bool { return kind.CRDName() != container.Name })
		return search.Namespace(ctx, s.c, ofCRD, metav1.NamespaceAll)
	})
	for i, found := range all {
		s.survey.Contents[containers[i]] = objectsOf(found.Objects)
		s.noteUnlisted(found.Unlisted...)
		if meta.IsCRD(containers[i]) && len(found.Unlisted) > 0 {
			s.survey.Opaque.Insert(containers[i])
		}
	}
	return err
}

func objectsOf(found []catalog.Object) []impact.Object {
	objects := make([]impact.Object, len(found))
	for i, object := range found {
		objects[i] = impact.ObjectOf(object.Kind, object)
	}
	return objects
}
