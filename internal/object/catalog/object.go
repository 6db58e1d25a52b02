package catalog

import (
	"fmt"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"dunnage.dev/dunnage/bundle"
)

// Object is a live object's metadata, and its kind.
type Object struct {
	metav1.Object
	Kind Kind
}

// Ref returns the object's identity.
func (o Object) Ref() bundle.Ref {
	return bundle.Ref{Group: o.Kind.Group, Kind: o.Kind.Kind, Namespace: o.GetNamespace(), Name: o.GetName()}
}

// Refs returns the identities of some objects.
func Refs[T interface{ Ref() bundle.Ref }](objects []T) []bundle.Ref {
	refs := make([]bundle.Ref, len(objects))
	for i, object := range objects {
		refs[i] = object.Ref()
	}
	return refs
}

// Listing is the result of listing many kinds.
type Listing struct {
	Objects  []Object
	Unlisted []Unlisted
}

// Unlisted is a kind that could not be listed or, with no kind, an API group that does not answer.
type Unlisted struct {
	schema.GroupKind
	Err error
}

func (u Unlisted) String() string {
	if u.Kind == "" {
		return fmt.Sprintf("the API group %s: %v", u.Group, u.Err)
	}
	return fmt.Sprintf("%s: %v", u.GroupKind, u.Err)
}
