package observe

import (
	"context"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	"dunnage.dev/dunnage/bundle"
	"dunnage.dev/dunnage/internal/kube"
	"dunnage.dev/dunnage/internal/object/meta"
	"dunnage.dev/dunnage/internal/release/record"
)

// GoneClaims returns those of the PersistentVolumeClaims that have been deleted. One that cannot be read may still be there.
func GoneClaims(ctx context.Context, c *kube.Cluster, claims []record.LeftClaim) (sets.Set[bundle.Ref], error) {
	isGone, err := kube.Map(ctx, claims, func(claim record.LeftClaim) (bool, error) {
		live, err := c.Metadata.Resource(meta.Core("persistentvolumeclaims")).Namespace(claim.Ref.Namespace).
			Get(ctx, claim.Ref.Name, metav1.GetOptions{})
		if err != nil {
			return apierrors.IsNotFound(err), context.Cause(ctx)
		}
		return live.DeletionTimestamp != nil, nil
	})
	gone := sets.New[bundle.Ref]()
	for i := range isGone {
		if isGone[i] {
			gone.Insert(claims[i].Ref)
		}
	}
	return gone, err
}
