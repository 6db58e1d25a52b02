package meta

import "dunnage.dev/dunnage/bundle"

// IsOutside reports whether an object would outlive the deletion of a namespace.
func IsOutside(ref bundle.Ref, namespace string) bool {
	return ref.Namespace != namespace && ref != NamespaceRef(namespace)
}
