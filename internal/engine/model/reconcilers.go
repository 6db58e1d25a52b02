package model

import (
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"dunnage.dev/dunnage/bundle"
	"dunnage.dev/dunnage/internal/object/meta"
)

// ReconcilerState is what is known of an object of Flux or Argo CD.
type ReconcilerState int

const (
	// MayReconcile is for one that is active, or cannot be read here.
	MayReconcile ReconcilerState = iota
	// ReconcilerSuspended is for one that applies nothing.
	ReconcilerSuspended
	// ReconcilerNotFound is for one that this cluster could have, and does not. It has been deleted, or is in a hub cluster.
	ReconcilerNotFound
)

// ReconcilerOf returns the object of Flux or Argo CD that has applied a live object.
// For a CRD of Argo CD's it has no name, unless an Application in this cluster lists the CRD.
func (o *Observed) ReconcilerOf(ref bundle.Ref, live metav1.Object) (meta.Reconciler, bool) {
	if !meta.IsCRD(ref) || !meta.IsArgosCRD(live) {
		return meta.ReconcilerOf(live)
	}
	kind := meta.ArgoApplications()
	application := bundle.Ref{Group: kind.Group, Kind: kind.Kind, Name: o.ArgoApplications[ref.Name]}
	return meta.Reconciler{Ref: application}, live.GetAnnotations()[meta.ArgoStoppedKey] != "true"
}
