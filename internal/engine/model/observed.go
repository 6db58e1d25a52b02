package model

import (
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"dunnage.dev/dunnage/bundle"
	"dunnage.dev/dunnage/internal/object/catalog"
	"dunnage.dev/dunnage/internal/object/meta"
	"dunnage.dev/dunnage/internal/object/topology"
	"dunnage.dev/dunnage/internal/release/record"
	"dunnage.dev/dunnage/plan"
)

// Observed is what the cluster has of the desired items.
type Observed struct {
	// Objects has an observation for each item.
	Objects map[bundle.Ref]Observation
	// CRDs has the live CRDs that were read in full, by name.
	CRDs map[string]*meta.CRD
	// OtherReleases has the records of the other releases that label or claim an item.
	// It has nil for a release that does not exist, and nothing for one whose record could not be read.
	OtherReleases map[plan.Release]*record.Record
	// Helm has the Helm releases that the run may take objects from.
	Helm map[plan.Release]*HelmRelease
	// Reconcilers has what is known of each object of Flux or Argo CD that has applied an item.
	Reconcilers map[bundle.Ref]ReconcilerState
	// ArgoApplications names, by the name of a CRD, the Application that lists the CRD among its resources.
	ArgoApplications map[string]string
	// Earlier has the earlier forms of the items that change, and that other field managers have written to.
	Earlier  map[bundle.Ref]EarlierForms
	Runtime  Runtime
	Findings plan.Findings
}

// Observation is what was read of one object.
type Observation struct {
	// Meta is the live object's metadata, or nil if there is no such object.
	Meta metav1.Object
	// Live is the whole object, where the metadata was not enough.
	Live    *unstructured.Unstructured
	ReadErr error
	// KnownToMatch is set if Meta has been found to match the desired item, so that no later stage hashes its managed fields again.
	KnownToMatch bool
	// Empty is set for a CRD that may narrow at once, and that was found to have no custom resources.
	Empty bool
	// ReadVersion is, for an object that leaves the release, the version through which it could be read.
	ReadVersion string
	// Pods are those of a StatefulSet that may be stuck and, for a status, those of any workload that is not ready.
	Pods []corev1.Pod
}

// Runtime is what is known of the programs that run in a cluster. Its zero value is
// the ordinary case: a workload with replicas runs, and any other controller may.
type Runtime struct {
	// RunsImage, if set, says which images really run. The Pods of any other image are simulated: they turn ready and do nothing.
	RunsImage func(image string) bool
	// NoOtherControllers is set if no controller runs but Kubernetes' own and the release's.
	NoOtherControllers bool
	// Unattended is set if nobody will start a controller by hand while the run waits.
	Unattended bool
	// HowToRun tells the user how to have an image really run.
	HowToRun string
}

// AnyRuns reports whether one of the workloads has a replica with a real program behind it.
func (r Runtime) AnyRuns(workloads []*topology.Workload) bool {
	runs := func(c corev1.Container) bool { return r.RunsImage == nil || r.RunsImage(c.Image) }
	return slices.ContainsFunc(workloads, func(workload *topology.Workload) bool {
		return !workload.ScaledToZero && slices.ContainsFunc(workload.Containers(), runs)
	})
}

// NeverRuns reports whether it is certain that nothing will do the work of these workloads.
func (r Runtime) NeverRuns(workloads []*topology.Workload) bool {
	return r.Unattended && !r.AnyRuns(workloads)
}

// Surroundings is what a run's writes will meet. It is read only for a run that has something to write.
type Surroundings struct {
	// Namespaces has nil for a namespace that does not exist, and nothing for one that could not be read.
	Namespaces map[string]metav1.Object
	// ServiceCallers are the cluster's objects that have the API server call a Service: its
	// webhook configurations and, in a run that removes a Service, its APIServices.
	ServiceCallers []*unstructured.Unstructured
}

// AtStake is what a removal may affect beside the release's own objects.
type AtStake struct {
	// Kinds has the custom resources of each kind that the release provides or controls.
	Kinds []StoredKind
	// ClusterCRDs has the metadata of the cluster's CRDs, if a controller or a custom resource of the release may bear on them.
	ClusterCRDs []metav1.Object
	// APIServices are read only if a Service loses its backends.
	APIServices []*unstructured.Unstructured
	// NamespaceContents has the contents of each namespace that leaves the release.
	NamespaceContents map[string]catalog.Listing
}

// StoredKind is a CRD and its custom resources.
type StoredKind struct {
	Kind catalog.Kind
	CRD  *meta.CRD
	// Provided is set when the kind is certainly the release's, by its CRD or as registered at run time.
	Provided bool
	Objects  []catalog.Object
	// Err is set if they could not all be listed.
	Err error
}
