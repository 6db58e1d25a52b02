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

// disown takes the references to the object off what was adopted. Rukpak sets
// them, and with them the garbage collector would delete a CRD and everyone's instances.
func (p *pass) disown(ctx context.Context) error {
	if !p.Options.Adopt || p.key.Namespace != "" || !p.ours() || p.causes == drifted {
		return nil
	}
	editor := ownerrefs.NewEditor(p.cluster, nil)
	disowned := ownerrefs.Without(func(owner types.UID) bool { return owner == p.uid })
	for selection := range targetsOf(p.Release, p.rec) {
		err := p.cluster.ListMetadata(ctx, selection, func(live *metav1.PartialObjectMetadata) error {
			if len(disowned(slices.Clone(live.OwnerReferences))) == len(live.OwnerReferences) {
				return nil
			}
			return editor.Edit(ctx, p.recordedKind(selection.Resource), live, disowned)
		})
		if err != nil {
			return fmt.Errorf("take the owner references off the adopted %s: %w", selection.Resource.Resource, err)
		}
	}
	return nil
}

// recordedKind returns the kind of one of the resources in the inventory.
func (p *pass) recordedKind(resource schema.GroupVersionResource) catalog.Kind {
	kind := catalog.Kind{Plural: resource.Resource, Versions: []string{resource.Version}}
	for _, e := range p.rec.Inventory {
		if e.Ref.Group == resource.Group && e.Resource == resource.Resource {
			kind.GroupKind = e.Ref.GroupKind()
		}
	}
	return kind
}
