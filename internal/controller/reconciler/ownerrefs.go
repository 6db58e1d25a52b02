package reconciler

import (
	"context"
	"fmt"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"

	"dunnage.dev/dunnage/internal/crd/ownerrefs"
	"dunnage.dev/dunnage/internal/object/catalog"
)

// removeOwnerReferences removes the owner references to a BundleDeployment from the objects that it has adopted. Rukpak sets
// them. If they stayed, deleting the BundleDeployment would make the garbage collector delete its CRDs, and every custom resource.
func (r *reconciliation) removeOwnerReferences(ctx context.Context) error {
	clusterScoped := r.key.Namespace == ""
	if !r.spec.Options.Adopt || !clusterScoped || !r.controlsRelease() || r.triggers == drifted {
		return nil
	}
	editor := ownerrefs.NewEditor(r.cluster, nil)
	withoutOwner := ownerrefs.Without(func(owner types.UID) bool { return owner == r.uid })
	for selection := range inventoryTargets(r.spec.Release, r.record) {
		err := r.cluster.ListMetadata(ctx, selection, func(live *metav1.PartialObjectMetadata) error {
			if len(withoutOwner(slices.Clone(live.OwnerReferences))) == len(live.OwnerReferences) {
				return nil
			}
			return editor.Edit(ctx, r.recordedKind(selection.Resource), live, withoutOwner)
		})
		if err != nil {
			return fmt.Errorf("remove the owner references from the adopted %s: %w", selection.Resource.Resource, err)
		}
	}
	return nil
}

// recordedKind returns the kind of one of the resources in the inventory.
func (r *reconciliation) recordedKind(resource schema.GroupVersionResource) catalog.Kind {
	kind := catalog.Kind{Plural: resource.Resource, Versions: []string{resource.Version}}
	for _, entry := range r.record.Inventory {
		if entry.Ref.Group == resource.Group && entry.Resource == resource.Resource {
			kind.GroupKind = entry.Ref.GroupKind()
		}
	}
	return kind
}
