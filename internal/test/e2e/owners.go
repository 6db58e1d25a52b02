package e2e

import (
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// WithDependent installs a CRD of two versions and a custom resource, which owns a ConfigMap through the older version.
func WithDependent(t *testing.T) (s *Scene, child Object) {
	s = NewScene(t)
	owner := s.ThingAt("v1alpha1", "owner", "size: 1")
	s.Apply(s.Things(Sized, "v1alpha1", "v1"), owner)
	child = s.OwnedBy(s.Settings("child", "1"), owner)
	s.Kube.Apply(child)
	return s, child
}

// DropAlpha tries to upgrade the release of WithDependent to a CRD without the older version.
func (s *Scene) DropAlpha() Ending { return s.Try(s.Things(Sized), s.Thing("owner", "size: 1")) }

// OwnerVersions is a JSONPath template for the API versions of an object's owner references.
const OwnerVersions = "{.metadata.ownerReferences[*].apiVersion}"

// OwnedBy returns an object with references to the owners, in the versions that they are given in.
func (s *Scene) OwnedBy(o Object, owners ...Object) Object {
	var refs []metav1.OwnerReference
	for _, owner := range owners {
		refs = append(refs, metav1.OwnerReference{
			APIVersion: owner.GetAPIVersion(), Kind: owner.GetKind(), Name: owner.GetName(), UID: s.UID(owner), BlockOwnerDeletion: new(true),
		})
	}
	return With(o, "metadata/ownerReferences", refs)
}
