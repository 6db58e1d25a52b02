package ownerrefs

import (
	"context"
	"fmt"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/sets"

	"dunnage.dev/dunnage/internal/finding/code"
	"dunnage.dev/dunnage/internal/finding/permit"
	"dunnage.dev/dunnage/internal/finding/remedy"
	"dunnage.dev/dunnage/internal/kube"
	"dunnage.dev/dunnage/internal/kube/search"
	"dunnage.dev/dunnage/internal/object/catalog"
	"dunnage.dev/dunnage/internal/object/meta"
	"dunnage.dev/dunnage/plan"
)

const snapshotGroup = "snapshot.storage.k8s.io"

// mayHideVolumes reports whether a kind or API group that cannot be listed may have objects that represent data on a disk
// and depend on an owner of this scope. A PersistentVolume is cluster-scoped, and so cannot depend on a namespaced owner.
func mayHideVolumes(unlisted schema.GroupKind, namespacedOwner bool) bool {
	switch unlisted {
	case schema.GroupKind{Kind: "PersistentVolume"}:
		return !namespacedOwner
	case schema.GroupKind{Kind: "PersistentVolumeClaim"}, schema.GroupKind{},
		schema.GroupKind{Group: snapshotGroup, Kind: "VolumeSnapshot"}, schema.GroupKind{Group: snapshotGroup}:
		return true
	}
	return false
}

// searchVolumesByNamespace tries again, in the owners' namespaces alone, for volumes that the user may not list in all.
func (s *Survey) searchVolumesByNamespace(ctx context.Context, served *catalog.Catalog, keep func(metav1.Object) bool) error {
	if s.namespaces.Has("") {
		return nil
	}
	volumes := &catalog.Catalog{Kinds: map[schema.GroupKind]catalog.Kind{}}
	s.Unlisted = slices.DeleteFunc(s.Unlisted, func(u catalog.Unlisted) bool {
		again := mayHideVolumes(u.GroupKind, true) && u.Kind != "" && kube.ForbiddenByRBAC(u.Err)
		if again {
			volumes.Kinds[u.GroupKind] = served.Kinds[u.GroupKind]
		}
		return again
	})
	if len(volumes.Kinds) == 0 {
		return nil
	}
	s.Objects = slices.DeleteFunc(s.Objects, func(object catalog.Object) bool {
		_, again := volumes.Kinds[object.Kind.GroupKind]
		return again
	})
	for _, namespace := range sets.List(s.namespaces) {
		found, err := search.Dependents(ctx, s.c, volumes, sets.New(namespace), keep)
		if err != nil {
			return err
		}
		s.Objects, s.Unlisted = append(s.Objects, found.Objects...), append(s.Unlisted, found.Unlisted...)
	}
	return nil
}

// UnsearchedVolumes refuses to stop serving a version while volumes that may name it cannot be listed.
// The garbage collector might delete such a volume, and no backup has its data.
func (s *Survey) UnsearchedVolumes() (findings plan.Findings) {
	for _, owning := range s.kinds {
		removed := slices.DeleteFunc(slices.Clone(owning.Versions), func(version string) bool { return !owning.served.Serves(version) })
		if len(removed) == 0 || !owning.someStay {
			continue
		}
		var kinds, details []string
		for _, u := range s.Unlisted {
			name := strings.TrimPrefix(u.GroupKind.String(), ".")
			if mayHideVolumes(u.GroupKind, owning.served.Namespaced) && !slices.Contains(kinds, name) {
				kinds, details = append(kinds, name), append(details, u.String())
			}
		}
		if len(kinds) == 0 {
			continue
		}
		f := plan.Finding{Severity: plan.Error, Code: code.VolumeData, Ref: meta.CRDRef(owning.Kind.CRDName()), Details: details,
			Summary: fmt.Sprintf("would stop serving %s, and %s cannot be searched for owner references to it; "+
				"the garbage collector may delete a volume that has one", strings.Join(removed, ", "), strings.Join(kinds, ", "))}
		f = remedy.Offer(f, remedy.Do("Use an account that may list them, or keep the version served"),
			remedy.PermitNamed("If its custom resources own no volume", f.Code, owning.Kind.CRDName()))
		if permit.Covers(s.move.Allow, code.VolumeData, f.Ref) {
			f = remedy.Accepted(f)
		}
		findings = append(findings, f)
	}
	return findings
}
