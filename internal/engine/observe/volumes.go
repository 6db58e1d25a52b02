package observe

import (
	"context"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/util/sets"

	"dunnage.dev/dunnage/bundle"
	"dunnage.dev/dunnage/internal/kube"
	"dunnage.dev/dunnage/internal/object/meta"
	"dunnage.dev/dunnage/internal/object/topology"
	"dunnage.dev/dunnage/internal/release/record"
)

// DeletedPVCs returns those of the PersistentVolumeClaims that have been deleted. One that cannot be read may still be there.
func DeletedPVCs(ctx context.Context, c *kube.Cluster, pvcs []record.RetainedPVC) (sets.Set[bundle.Ref], error) {
	isGone, err := kube.Map(ctx, pvcs, func(pvc record.RetainedPVC) (bool, error) {
		live, err := c.Metadata.Resource(meta.Core("persistentvolumeclaims")).Namespace(pvc.Ref.Namespace).
			Get(ctx, pvc.Ref.Name, metav1.GetOptions{})
		if err != nil {
			return apierrors.IsNotFound(err), context.Cause(ctx)
		}
		return live.DeletionTimestamp != nil, nil
	})
	gone := sets.New[bundle.Ref]()
	for i := range isGone {
		if isGone[i] {
			gone.Insert(pvcs[i].Ref)
		}
	}
	return gone, err
}

// MountedPVCs returns the PersistentVolumeClaims that the Pods of some namespaces mount.
func MountedPVCs(ctx context.Context, c *kube.Cluster, namespaces []string) (sets.Set[bundle.Ref], error) {
	mounted := sets.New[bundle.Ref]()
	for _, namespace := range namespaces {
		err := c.Each(ctx, meta.Core("pods"), namespace, func(pod *unstructured.Unstructured) error {
			mounted.Insert(topology.WorkloadOf(pod).Mounts()...)
			return nil
		})
		if err != nil {
			return nil, err
		}
	}
	return mounted, nil
}
