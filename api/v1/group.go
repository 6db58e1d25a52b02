// Package v1 holds the types of the API group dunnage.dev, version v1, which
// "dunnage controller" serves. docs/guides/controller.md describes their use.
//
// +kubebuilder:object:generate=true
// +groupName=dunnage.dev
package v1

import (
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
)

// The group and version of these types.
const (
	Group   = "dunnage.dev"
	Version = "v1"
)

const (
	// ShardLabel assigns an object to the controller that runs with that value as its --shard.
	ShardLabel = "dunnage.dev/shard"
	// ReconcileAnnotation triggers a reconciliation whenever its value changes. It also ends a back-off.
	ReconcileAnnotation = "dunnage.dev/reconcile"
	// RemainsLabel marks a ConfigMap that lists what a deleted namespace has left behind. Its value is that namespace.
	RemainsLabel = "dunnage.dev/remains-of"
	// Finalizer keeps an object from being deleted until its release has been removed.
	Finalizer = "dunnage.dev/remove"
)

// AddToScheme registers the types of this package.
func AddToScheme(scheme *runtime.Scheme) error {
	version := schema.GroupVersion{Group: Group, Version: Version}
	scheme.AddKnownTypes(version, &Release{}, &ReleaseList{})
	metav1.AddToGroupVersion(scheme, version)
	return nil
}
