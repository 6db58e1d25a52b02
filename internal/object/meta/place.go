package meta

import (
	"dunnage.dev/dunnage/bundle"
)

// Place gives a reference the namespace that its kind calls for. ClusterScoped is what discovery or a CRD says of the kind.
func Place(ref bundle.Ref, clusterScoped bool, defaultNamespace string) bundle.Ref {
	switch {
	case clusterScoped, ClusterScoped(ref):
		ref.Namespace = ""
	case ref.Namespace == "":
		ref.Namespace = defaultNamespace
	}
	return ref
}
