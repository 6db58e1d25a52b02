package trace

import (
	"context"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	"dunnage.dev/dunnage/bundle"
	"dunnage.dev/dunnage/internal/kube"
	"dunnage.dev/dunnage/internal/object/meta"
)

// Kubernetes keeps these finalizers on a PVC that a Pod uses, and on a PersistentVolume that is bound.
const (
	claimProtection  = "kubernetes.io/pvc-protection"
	volumeProtection = "kubernetes.io/pv-protection"
)

// VolumeInUse is a deleted PersistentVolumeClaim that stays, because Pods that nobody has deleted use it.
type VolumeInUse struct {
	PVC     *Deletion
	Pods    []bundle.Ref
	Blocked Blocked
}

// followVolumes finds the Pods for which Kubernetes protects the deleted PVCs.
func (f *follower) followVolumes(ctx context.Context, all []*Deletion) {
	byNamespace := map[string][]*Deletion{}
	for _, d := range all {
		if meta.IsPVC(d.Ref()) && slices.Contains(d.finalizers, claimProtection) {
			byNamespace[d.Namespace] = append(byNamespace[d.Namespace], d)
		}
	}
	for _, namespace := range slices.Sorted(maps.Keys(byNamespace)) {
		users, err := f.listPods(ctx, kube.Selection{Namespace: namespace}, func(pod corev1.Pod) bool {
			return slices.ContainsFunc(byNamespace[namespace], func(pvc *Deletion) bool { return uses(pod, pvc.Name) })
		})
		if err != nil {
			f.noteGap(meta.NamespaceRef(namespace), "which Pods use its deleted PVCs", err)
			continue
		}
		for _, pvc := range byNamespace[namespace] {
			f.followVolume(pvc, where(users, func(pod corev1.Pod) bool { return uses(pod, pvc.Name) }))
		}
	}
	for _, volume := range f.result.VolumesInUse {
		f.addWaiters(volume.Blocked, volume.PVC)
	}
}

func (f *follower) followVolume(pvc *Deletion, users []corev1.Pod) {
	volume := &VolumeInUse{PVC: pvc, Blocked: sets.New[bundle.Ref]()}
	namespaceIsDeleted := f.deletions[meta.NamespaceRef(pvc.Namespace)] != nil
	for _, pod := range users {
		ref := bundle.Ref{Kind: "Pod", Namespace: pod.Namespace, Name: pod.Name}
		f.waiting.Insert(pvc)
		if deleted, ok := f.deletions[ref]; ok {
			f.link(pvc, deleted)
		} else if pod.DeletionTimestamp == nil && !namespaceIsDeleted {
			volume.Pods = append(volume.Pods, ref)
		}
	}
	if len(volume.Pods) > 0 {
		f.result.VolumesInUse = append(f.result.VolumesInUse, volume)
	}
}

// uses reports whether a Pod keeps a PVC from going. One that has finished still does, and one that has no node does not.
func uses(pod corev1.Pod, pvc string) bool {
	return pod.Spec.NodeName != "" && slices.ContainsFunc(pod.Spec.Volumes, func(volume corev1.Volume) bool {
		if volume.Ephemeral != nil {
			return pod.Name+"-"+volume.Name == pvc
		}
		return volume.PersistentVolumeClaim != nil && volume.PersistentVolumeClaim.ClaimName == pvc
	})
}
