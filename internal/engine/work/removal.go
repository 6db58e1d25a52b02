package work

import (
	"fmt"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

	"dunnage.dev/dunnage/bundle"
	"dunnage.dev/dunnage/internal/object/catalog"
	"dunnage.dev/dunnage/internal/object/meta"
)

// Removal is what a run needs to know, and has decided, in order to take things away.
type Removal struct {
	// Populations has the stored objects of each kind that the removal bears on.
	Populations []*Population
	// CRDs has the metadata of the cluster's CRDs, if a controller or a custom resource of the release may bear on them.
	CRDs []metav1.Object
	// Residents has the contents of each namespace that is leaving.
	Residents map[string]Residents
	// Going holds the UIDs of the objects that the run deletes.
	Going sets.Set[types.UID]
	// Services are those that will have nothing behind them.
	Services sets.Set[bundle.Ref]
	// Strays are others' webhook configurations and APIServices that call those.
	Strays []Resident
	// ControllerStays is set when an orphan's controller is not the release's to stop.
	ControllerStays bool
	// HelmRecords are the Secrets of the Helm releases that the run takes over.
	HelmRecords []Resident
}

// Resident is an object in the cluster, by its metadata.
type Resident struct {
	metav1.Object
	Kind catalog.Kind
}

// Ref returns the object's identity.
func (r Resident) Ref() bundle.Ref {
	return bundle.Ref{Group: r.Kind.Group, Kind: r.Kind.Kind, Namespace: r.GetNamespace(), Name: r.GetName()}
}

// Residents is the contents of a namespace.
type Residents struct {
	Objects  []Resident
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

// Population is the stored objects of a kind that the release provides or controls.
type Population struct {
	Kind catalog.Kind
	CRD  *meta.CRD
	// Item is the release's CRD for the kind, if it has one.
	Item *Item
	// Provided is set when the kind is certainly the release's, by its CRD or as registered at run time.
	Provided bool
	Objects  []Resident
	Err      error

	// Dependants go with an owner that the run deletes. Doomed are others' that the user said may go.
	Dependants, Doomed []Resident
	// Kept are those that the user said must stay, although they lose their controller or converter.
	Kept []Resident
	// Remaining counts those that are left after the run.
	Remaining int
	Detach    bool
}

// Finalizers returns those of an object's finalizers that wait for some
// controller other than Kubernetes' own.
func Finalizers(object metav1.Object) []string {
	return slices.DeleteFunc(slices.Clone(object.GetFinalizers()), func(name string) bool {
		return slices.Contains([]string{
			metav1.FinalizerDeleteDependents, metav1.FinalizerOrphanDependents,
			"kubernetes.io/pvc-protection", "kubernetes.io/pv-protection",
			"batch.kubernetes.io/job-tracking", "customresourcecleanup.apiextensions.k8s.io",
		}, name)
	})
}
