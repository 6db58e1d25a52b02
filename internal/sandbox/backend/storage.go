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

// bindPVC binds a PVC to the volume that it names, or else to a new one, whatever its class.
func (b *Backends) bindPVC(ctx context.Context, key string) error {
	object, exists, err := b.shared.Core().V1().PersistentVolumeClaims().Informer().GetStore().GetByKey(key)
	if !exists {
		return err
	}
	pvc := object.(*corev1.PersistentVolumeClaim).DeepCopy()
	if pvc.Status.Phase == corev1.ClaimBound || pvc.DeletionTimestamp != nil {
		return nil
	}
	pvcs, volumes := b.core.CoreV1().PersistentVolumeClaims(pvc.Namespace), b.core.CoreV1().PersistentVolumes()
	if pvc.Spec.VolumeName == "" {
		volume := newVolume(pvc)
		if _, err := volumes.Create(ctx, volume, metav1.CreateOptions{}); err != nil && !apierrors.IsAlreadyExists(err) {
			return err
		}
		pvc.Spec.VolumeName = volume.Name
		if pvc, err = pvcs.Update(ctx, pvc, metav1.UpdateOptions{}); err != nil {
			return err
		}
	}
	volume, err := volumes.Get(ctx, pvc.Spec.VolumeName, metav1.GetOptions{})
	if err != nil {
		return err
	}
	if ref := volume.Spec.ClaimRef; ref == nil || ref.UID == "" {
		volume.Spec.ClaimRef = reference(pvc)
		if _, err := volumes.Update(ctx, volume, metav1.UpdateOptions{}); err != nil {
			return err
		}
	} else if ref.UID != pvc.UID {
		return nil
	}
	pvc.Status = corev1.PersistentVolumeClaimStatus{
		Phase: corev1.ClaimBound, AccessModes: volume.Spec.AccessModes, Capacity: volume.Spec.Capacity,
	}
	_, err = pvcs.UpdateStatus(ctx, pvc, metav1.UpdateOptions{})
	return err
}

func newVolume(pvc *corev1.PersistentVolumeClaim) *corev1.PersistentVolume {
	name := "pvc-" + string(pvc.UID)
	driver := &corev1.CSIPersistentVolumeSource{Driver: FieldManager, VolumeHandle: name}
	return &corev1.PersistentVolume{
		ObjectMeta: metav1.ObjectMeta{Name: name},
		Spec: corev1.PersistentVolumeSpec{
			AccessModes:                   pvc.Spec.AccessModes,
			Capacity:                      corev1.ResourceList{corev1.ResourceStorage: *pvc.Spec.Resources.Requests.Storage()},
			ClaimRef:                      reference(pvc),
			PersistentVolumeReclaimPolicy: corev1.PersistentVolumeReclaimDelete,
			PersistentVolumeSource:        corev1.PersistentVolumeSource{CSI: driver},
			StorageClassName:              ptr.Deref(pvc.Spec.StorageClassName, ""),
			VolumeMode:                    pvc.Spec.VolumeMode,
		},
	}
}

func reference(pvc *corev1.PersistentVolumeClaim) *corev1.ObjectReference {
	return &corev1.ObjectReference{APIVersion: "v1", Kind: "PersistentVolumeClaim", Namespace: pvc.Namespace, Name: pvc.Name, UID: pvc.UID}
}

// syncVolume sets a volume's phase, and reclaims it once its PVC has gone.
func (b *Backends) syncVolume(ctx context.Context, name string) error {
	volume, err := b.shared.Core().V1().PersistentVolumes().Lister().Get(name)
	if apierrors.IsNotFound(err) {
		return nil
	} else if err != nil {
		return err
	}
	phase := corev1.VolumeAvailable
	if ref := volume.Spec.ClaimRef; ref != nil && ref.UID != "" {
		pvc, err := b.core.CoreV1().PersistentVolumeClaims(ref.Namespace).Get(ctx, ref.Name, metav1.GetOptions{})
		if err != nil && !apierrors.IsNotFound(err) {
			return err
		}
		phase = corev1.VolumeReleased
		if err == nil && pvc.UID == ref.UID {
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
	reclaimByDeleting := volume.Spec.PersistentVolumeReclaimPolicy == corev1.PersistentVolumeReclaimDelete
	if phase == corev1.VolumeReleased && volume.DeletionTimestamp == nil && reclaimByDeleting {
		return volumes.Delete(ctx, name, *metav1.NewPreconditionDeleteOptions(string(volume.UID)))
	}
	return nil
}

// volumesOf calls found with the name of each volume that is bound to the PVC.
func (b *Backends) volumesOf(pvc cache.ObjectName, found func(string)) {
	volumes, _ := b.shared.Core().V1().PersistentVolumes().Lister().List(labels.Everything())
	for _, volume := range volumes {
		if ref := volume.Spec.ClaimRef; ref != nil && cache.NewObjectName(ref.Namespace, ref.Name) == pvc {
			found(volume.Name)
		}
	}
}
