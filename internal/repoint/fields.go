package repoint

import (
	"context"
	"fmt"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"

	"dunnage.dev/dunnage/internal/catalog"
	"dunnage.dev/dunnage/internal/meta"
	"dunnage.dev/dunnage/internal/migrate"
)

// guardFields sees to it that no custom resource loses a field. A write drops those that the version
// which it goes through lacks, and those that the storage version lacks.
func (s *Survey) guardFields(ctx context.Context) error {
	byKind := map[schema.GroupKind][]int{}
	for i, object := range s.Objects {
		if len(object.Kind.Versions) > 1 && !meta.BuiltIn(object.Kind.Group) {
			byKind[object.Kind.GroupKind] = append(byKind[object.Kind.GroupKind], i)
		}
	}
	for _, indexes := range byKind {
		kind, lost, err := s.writing(ctx, s.Objects[indexes[0]].Kind)
		if err != nil && !apierrors.IsForbidden(err) {
			return err
		}
		for _, i := range indexes {
			uid := s.Objects[i].GetUID()
			if s.Objects[i].Kind = kind; err != nil {
				s.unsafe[uid] = refusal(fmt.Sprintf("whether a write would drop fields cannot be checked: %v", err))
			} else if len(lost[uid]) > 0 {
				s.unsafe[uid] = refusal(fmt.Sprintf("a write would drop %s, which its storage version lacks", strings.Join(lost[uid], ", ")))
			}
		}
	}
	return nil
}

// writing returns a kind with its storage version first, and what a write through that would drop.
func (s *Survey) writing(ctx context.Context, kind catalog.Kind) (catalog.Kind, map[types.UID][]string, error) {
	crd, err := s.c.CRD(ctx, kind.CRDName())
	if apierrors.IsNotFound(err) {
		return kind, nil, nil // An aggregated API converts for itself.
	} else if err != nil {
		return kind, nil, err
	}
	if item := s.state.ByRef[meta.CRDRef(crd.Name)]; item != nil && item.Route != nil && item.Route.Diff.Narrows() {
		return catalog.OfCRD(crd), nil, nil // The run's own scans have judged these objects.
	}
	lost, err := migrate.Lost(ctx, s.c, crd)
	return catalog.OfCRD(crd), lost, err
}
