package record

import (
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"dunnage.dev/dunnage/bundle"
)

// Key names an encryption key after the namespace whose objects it protects. The empty Key means no encryption.
type Key string

const (
	// AdminKey protects what only administrators may read, such as cluster-scoped custom resources.
	AdminKey Key = metav1.NamespaceSystem
	// SystemNamespace is Dunnage's own. Like kube-system, it is for administrators alone.
	SystemNamespace = "dunnage-system"
)

// KeyFor returns the key with which an object is encrypted when it is stored in the Secrets of a namespace.
// The reference of a cluster-scoped object must have no namespace.
func KeyFor(storedIn string, object bundle.Ref) Key {
	onlyAdminsRead := storedIn == metav1.NamespaceSystem || storedIn == SystemNamespace
	switch {
	case onlyAdminsRead, object.Namespace == storedIn, describesCluster(object):
		return ""
	case object.Namespace == "":
		return AdminKey
	}
	return Key(object.Namespace)
}

// describesCluster reports whether an object only declares APIs, permissions or classes. Nearly every operator ships such objects,
// and their kinds have no field for credentials or data. PersistentVolumes and StorageClasses do, and so are not among them.
func describesCluster(object bundle.Ref) bool {
	switch object.Group {
	case "apiextensions.k8s.io", "apiregistration.k8s.io", "admissionregistration.k8s.io", "rbac.authorization.k8s.io",
		"flowcontrol.apiserver.k8s.io", "scheduling.k8s.io", "node.k8s.io":
		return true
	}
	return slices.Contains([]string{"Namespace", "IngressClass.networking.k8s.io", "CSIDriver.storage.k8s.io"}, object.GroupKind().String())
}

// Key returns the key with which a blob is encrypted, or the last one if there are several. It is the end of the name HASH-COUNT-KEY.
func (b Blob) Key() Key {
	_, afterHash, _ := strings.Cut(string(b), "-")
	_, key, _ := strings.Cut(afterHash, "-")
	return Key(key)
}

// KeysOf returns the keys of some blobs, each once and in order.
func KeysOf(blobs ...Blob) []Key {
	var keys []Key
	for _, blob := range blobs {
		if blob.Key() != "" {
			keys = append(keys, blob.Key())
		}
	}
	slices.Sort(keys)
	return slices.Compact(keys)
}
