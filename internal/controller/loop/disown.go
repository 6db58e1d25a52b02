package loop

import (
	"context"
	"fmt"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"dunnage.dev/dunnage/internal/cluster"
)

// disown takes the references to the object off what was adopted. Rukpak sets
// them, and with them the garbage collector would delete a CRD and everyone's instances.
func (p *pass) disown(ctx context.Context) error {
	if !p.Options.Adopt || p.key.Namespace != "" || !p.ours() || p.causes == drifted {
		return nil
	}
	for selection := range targetsOf(p.Release, p.rec) {
		err := p.cluster.ListMetadata(ctx, selection, func(live *metav1.PartialObjectMetadata) (err error) {
			kept := slices.DeleteFunc(slices.Clone(live.OwnerReferences), func(o metav1.OwnerReference) bool { return o.UID == p.uid })
			if len(kept) < len(live.OwnerReferences) {
				_, err = p.cluster.PatchMetadata(ctx, selection.Resource, live, cluster.MetadataPatch{OwnerReferences: &kept}, cluster.Write{Manager: "dunnage-controller"})
			}
			return err
		})
		if err != nil {
			return fmt.Errorf("take the owner references off the adopted %s: %w", selection.Resource.Resource, err)
		}
	}
	return nil
}
