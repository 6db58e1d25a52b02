// Package impact works out what else goes when a run destroys something. It follows owner references as the
// garbage collector does, and adds what Kubernetes removes with an object. It has no I/O: package observe lists
// the objects, the planner words the result, and package gate lets the rollout destroy nothing else.
package impact

import (
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"

	"dunnage.dev/dunnage/bundle"
	"dunnage.dev/dunnage/internal/object/catalog"
	"dunnage.dev/dunnage/internal/object/meta"
)

// Object is the part of a live object's metadata that decides whether it goes.
type Object struct {
	Kind            catalog.Kind
	Namespace, Name string
	UID             types.UID
	ResourceVersion string
	Owners          []metav1.OwnerReference
	Terminating     bool
	// IsBackupKey is set for the Secret with a backup's encryption key.
	IsBackupKey bool
}

// ObjectOf returns the Object for a live object of a kind.
func ObjectOf(kind catalog.Kind, live metav1.Object) Object {
	labels := live.GetLabels()
	return Object{
		Kind: kind, Namespace: live.GetNamespace(), Name: live.GetName(), UID: live.GetUID(), ResourceVersion: live.GetResourceVersion(),
		Owners: live.GetOwnerReferences(), Terminating: live.GetDeletionTimestamp() != nil,
		IsBackupKey: labels[meta.StoreLabel] == string(meta.StoreBackup) && labels[meta.StorePartLabel] == meta.PartKey,
	}
}

// Ref returns the object's identity.
func (o Object) Ref() bundle.Ref {
	return bundle.Ref{Group: o.Kind.Group, Kind: o.Kind.Kind, Namespace: o.Namespace, Name: o.Name}
}

// IsContainer reports whether deleting the object deletes others that have no owner reference to it.
func (o Object) IsContainer() bool { return meta.IsNamespace(o.Ref()) || meta.IsCRD(o.Ref()) }

// Class says what is lost when an object goes with its owner.
type Class int

// The classes of an object.
const (
	// Remade objects lose nothing, since a controller makes them again from their owner.
	Remade Class = iota
	// Data is lost unless the object is backed up.
	Data
	// Volume data is lost even with a backup, which has the object and not the disk.
	Volume
)

// Class returns what is lost when the object goes with its owner.
func (o Object) Class() Class {
	ref := o.Ref()
	controller, controlled := o.controller()
	switch {
	case meta.IsPVC(ref) && controller.Kind == "Pod" && strings.HasPrefix(o.Name, controller.Name+"-"):
		return Remade // This is a generic ephemeral volume, which lasts only as long as its Pod.
	case meta.IsVolume(ref):
		return Volume
	case meta.IsCustomResource(ref) && o.belongsToPods():
		return Remade // A network plugin's record of a Pod, such as a CiliumEndpoint, goes at each restart.
	case meta.ContainsValues(ref), o.IsContainer():
		return Data
	case controlled:
		return Remade
	}
	return Data
}

func (o Object) controller() (metav1.OwnerReference, bool) {
	for _, owner := range o.Owners {
		if owner.Controller != nil && *owner.Controller {
			return owner, true
		}
	}
	return metav1.OwnerReference{}, false
}

func (o Object) belongsToPods() bool {
	notAPod := func(owner metav1.OwnerReference) bool { return owner.APIVersion != "v1" || owner.Kind != "Pod" }
	return len(o.Owners) > 0 && !slices.ContainsFunc(o.Owners, notAPod)
}

// IsBound reports whether a PersistentVolumeClaim has a volume, or is about to get one for a Pod.
// A nil PVC was not read, and counts as bound.
func IsBound(pvc *unstructured.Unstructured) bool {
	if pvc == nil {
		return true
	}
	volume, _, _ := unstructured.NestedString(pvc.Object, "spec", "volumeName")
	return volume != "" || pvc.GetAnnotations()["volume.kubernetes.io/selected-node"] != ""
}
