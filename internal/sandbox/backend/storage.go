package backend

import (
	"context"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/client-go/tools/cache"
	"k8s.io/utils/ptr"
)

// bindClaim binds a claim to the volume that it names, or else to a new one, whatever its class.
func (b *Backends) bindClaim(ctx context.Context, key string) error {
	object, exists, err := b.shared.Core().V1().PersistentVolumeClaims().Informer().GetStore().GetByKey(key)
	if !exists {
		return err
	}
	claim := object.(*corev1.PersistentVolumeClaim).DeepCopy()
	if claim.Status.Phase == corev1.ClaimBound || claim.DeletionTimestamp != nil {
		return nil
	}
	claims, volumes := b.core.CoreV1().PersistentVolumeClaims(claim.Namespace), b.core.CoreV1().PersistentVolumes()
	if claim.Spec.VolumeName == "" {
		volume := newVolume(claim)
		if _, err := volumes.Create(ctx, volume, metav1.CreateOptions{}); err != nil && !apierrors.IsAlreadyExists(err) {
			return err
		}
		claim.Spec.VolumeName = volume.Name
		if claim, err = claims.Update(ctx, claim, metav1.UpdateOptions{}); err != nil {
			return err
		}
	}
	volume, err := volumes.Get(ctx, claim.Spec.VolumeName, metav1.GetOptions{})
	if err != nil {
		return err
	}
	if ref := volume.Spec.ClaimRef; ref == nil || ref.UID == "" {
		volume.Spec.ClaimRef = reference(claim)
		if _, err := volumes.Update(ctx, volume, metav1.UpdateOptions{}); err != nil {
			return err
		}
	} else if ref.UID != claim.UID {
		return nil
	}
	claim.Status = corev1.PersistentVolumeClaimStatus{Phase: corev1.ClaimBound, AccessModes: volume.Spec.AccessModes, Capacity: volume.Spec.Capacity}
	_, err = claims.UpdateStatus(ctx, claim, metav1.UpdateOptions{})
	return err
}

func newVolume(claim *corev1.PersistentVolumeClaim) *corev1.PersistentVolume {
	name := "pvc-" + string(claim.UID)
	return &corev1.PersistentVolume{
		ObjectMeta: metav1.ObjectMeta{Name: name},
		Spec: corev1.PersistentVolumeSpec{
			AccessModes:                   claim.Spec.AccessModes,
			Capacity:                      corev1.ResourceList{corev1.ResourceStorage: *claim.Spec.Resources.Requests.Storage()},
			ClaimRef:                      reference(claim),
			PersistentVolumeReclaimPolicy: corev1.PersistentVolumeReclaimDelete,
			PersistentVolumeSource:        corev1.PersistentVolumeSource{CSI: &corev1.CSIPersistentVolumeSource{Driver: FieldManager, VolumeHandle: name}},
			StorageClassName:              ptr.Deref(claim.Spec.StorageClassName, ""),
			VolumeMode:                    claim.Spec.VolumeMode,
		},
	}
}

func reference(claim *corev1.PersistentVolumeClaim) *corev1.ObjectReference {
	return &corev1.ObjectReference{APIVersion: "v1", Kind: "PersistentVolumeClaim", Namespace: claim.Namespace, Name: claim.Name, UID: claim.UID}
}

// syncVolume sets a volume's phase, and reclaims it once its claim has gone.
func (b *Backends) syncVolume(ctx context.Context, name string) error {
	volume, err := b.shared.Core().V1().PersistentVolumes().Lister().Get(name)
	if apierrors.IsNotFound(err) {
		return nil
	} else if err != nil {
		return err
	}
	phase := corev1.VolumeAvailable
	if ref := volume.Spec.ClaimRef; ref != nil && ref.UID != "" {
		claim, err := b.core.CoreV1().PersistentVolumeClaims(ref.Namespace).Get(ctx, ref.Name, metav1.GetOptions{})
		if err != nil && !apierrors.IsNotFound(err) {
			return err
		}
		if phase = corev1.VolumeReleased; err == nil && claim.UID == ref.UID {
			phase = corev1.VolumeBound
		}
	}
	volumes := b.core.CoreV1().PersistentVolumes()
	if volume.Status.Phase != phase {
		volume = volume.DeepCopy()
		volume.Status.Phase = phase
		_, err := volumes.UpdateStatus(ctx, volume, metav1.UpdateOptions{})
		return err
	}
	if phase == corev1.VolumeReleased && volume.DeletionTimestamp == nil && volume.Spec.PersistentVolumeReclaimPolicy == corev1.PersistentVolumeReclaimDelete {
		return volumes.Delete(ctx, name, *metav1.NewPreconditionDeleteOptions(string(volume.UID)))
	}
	return nil
}

// volumesOf calls found with the name of each volume that is bound to the claim.
func (b *Backends) volumesOf(claim cache.ObjectName, found func(string)) {
	volumes, _ := b.shared.Core().V1().PersistentVolumes().Lister().List(labels.Everything())
	for _, volume := range volumes {
		if ref := volume.Spec.ClaimRef; ref != nil && cache.NewObjectName(ref.Namespace, ref.Name) == claim {
			found(volume.Name)
		}
	}
}
