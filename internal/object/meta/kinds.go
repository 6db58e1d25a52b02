package meta

import (
	"slices"

	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/kubernetes/scheme"

	"dunnage.dev/dunnage/bundle"
)

// The built-in API groups that have rules of their own.
const (
	Admission     = "admissionregistration.k8s.io"
	Aggregation   = "apiregistration.k8s.io"
	Extensions    = "apiextensions.k8s.io"
	RBAC          = "rbac.authorization.k8s.io"
	crdKind       = "CustomResourceDefinition"
	namespaceKind = "Namespace"
)

// Snapshots is the API group of volume snapshots, which CRDs provide.
const Snapshots = "snapshot.storage.k8s.io"

// Is reports whether an object is of one of a group's kinds.
func Is(ref bundle.Ref, group string, kinds ...string) bool {
	return ref.Group == group && slices.Contains(kinds, ref.Kind)
}

// IsCRD reports whether an object is a CustomResourceDefinition.
func IsCRD(ref bundle.Ref) bool { return Is(ref, Extensions, crdKind) }

// IsNamespace reports whether an object is a Namespace.
func IsNamespace(ref bundle.Ref) bool { return Is(ref, "", namespaceKind) }

// IsSecret reports whether an object is a Secret.
func IsSecret(ref bundle.Ref) bool { return Is(ref, "", "Secret") }

// IsAPIService reports whether an object is an APIService.
func IsAPIService(ref bundle.Ref) bool { return Is(ref, Aggregation, "APIService") }

// IsVolume reports whether deleting an object may delete the data on a disk, or a snapshot of it.
func IsVolume(ref bundle.Ref) bool {
	return Is(ref, "", "PersistentVolumeClaim", "PersistentVolume") || Is(ref, Snapshots, "VolumeSnapshot", "VolumeSnapshotContent")
}

// IsPVC reports whether an object is a PersistentVolumeClaim.
func IsPVC(ref bundle.Ref) bool { return Is(ref, "", "PersistentVolumeClaim") }

// IsStatefulSet reports whether an object is a StatefulSet.
func IsStatefulSet(ref bundle.Ref) bool { return Is(ref, "apps", "StatefulSet") }

// ContainsValues reports whether an object is one in which people and programs keep data: a Secret, a ConfigMap or a custom resource.
func ContainsValues(ref bundle.Ref) bool {
	return Is(ref, "", "Secret", "ConfigMap") || IsCustomResource(ref)
}

// IsWebhookConfiguration reports whether an object registers admission webhooks.
func IsWebhookConfiguration(ref bundle.Ref) bool {
	return Is(ref, Admission, "MutatingWebhookConfiguration", "ValidatingWebhookConfiguration")
}

// IsWorkload reports whether an object runs Pods, or is one.
func IsWorkload(ref bundle.Ref) bool {
	return Is(ref, "apps", "Deployment", "StatefulSet", "DaemonSet", "ReplicaSet") ||
		Is(ref, "batch", "Job", "CronJob") || Is(ref, "", "Pod", "ReplicationController")
}

// HasReadiness reports whether a built-in object takes time to become ready.
// A PVC is left out, because one that waits for its first consumer may never be bound.
func HasReadiness(ref bundle.Ref) bool {
	startsPodsAtOnce := IsWorkload(ref) && ref.Kind != "CronJob"
	return startsPodsAtOnce || IsCRD(ref) || IsAPIService(ref)
}

// ContainsData reports whether deleting a built-in object deletes more than the object.
func ContainsData(ref bundle.Ref) bool { return IsVolume(ref) || IsNamespace(ref) || IsCRD(ref) }

// IsCustomResource reports whether an object is of a kind that Kubernetes does not ship.
// That includes the objects of an aggregated API.
func IsCustomResource(ref bundle.Ref) bool { return !BuiltIn(ref.Group) }

// BuiltIn reports whether Kubernetes ships an API group.
func BuiltIn(group string) bool {
	return group == Extensions || group == Aggregation || scheme.Scheme.IsGroupRegistered(group)
}

// CRDRef returns the reference to a CRD.
func CRDRef(name string) bundle.Ref { return bundle.Ref{Group: Extensions, Kind: crdKind, Name: name} }

// NamespaceRef returns the reference to a Namespace.
func NamespaceRef(name string) bundle.Ref { return bundle.Ref{Kind: namespaceKind, Name: name} }

// CRDs returns the resource of CustomResourceDefinitions.
func CRDs() schema.GroupVersionResource {
	return schema.GroupVersionResource{Group: Extensions, Version: "v1", Resource: "customresourcedefinitions"}
}

// Core returns a resource of the core group.
func Core(plural string) schema.GroupVersionResource {
	return schema.GroupVersionResource{Version: "v1", Resource: plural}
}

// ClusterScoped reports whether a built-in kind has no namespace. It is for
// commands that have no cluster to ask.
func ClusterScoped(ref bundle.Ref) bool {
	switch ref.Group {
	case Admission, Aggregation, Extensions, "flowcontrol.apiserver.k8s.io", "node.k8s.io":
		return true
	}
	return BuiltIn(ref.Group) && slices.Contains([]string{
		namespaceKind, "Node", "PersistentVolume", "ClusterRole", "ClusterRoleBinding", "PriorityClass",
		"StorageClass", "CSIDriver", "CSINode", "VolumeAttachment", "VolumeAttributesClass", "IngressClass", "IPAddress",
		"ServiceCIDR", "CertificateSigningRequest", "ClusterTrustBundle", "DeviceClass", "ResourceSlice",
	}, ref.Kind)
}

// IsOutside reports whether an object would outlive the deletion of a namespace.
func IsOutside(ref bundle.Ref, namespace string) bool {
	return ref.Namespace != namespace && ref != NamespaceRef(namespace)
}
