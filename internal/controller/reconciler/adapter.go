package reconciler

import (
	"context"
	"time"

	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"dunnage.dev/dunnage"
	v1 "dunnage.dev/dunnage/api/v1"
	"dunnage.dev/dunnage/bundle"
	"dunnage.dev/dunnage/internal/controller/origin"
	"dunnage.dev/dunnage/internal/kube"
	"dunnage.dev/dunnage/plan"
)

// Adapter translates between the Reconciler and one kind of object that describes a release, such as Release or BundleDeployment.
type Adapter interface {
	// SpecOf returns what an object asks for.
	SpecOf(client.Object) Spec
	// SetStatus writes a Status into an object's status or annotations. The Reconciler patches whatever has changed.
	SetStatus(client.Object, Status)
}

// Filter is implemented by an Adapter that shares its kind with other controllers.
type Filter interface {
	// Handles reports whether this controller is responsible for an object.
	Handles(client.Object) bool
}

// Mapper is implemented by an Adapter whose objects depend on one another.
type Mapper interface {
	// Related returns the objects whose Spec.Precondition must be checked again, because this one was changed or deleted.
	Related(context.Context, client.Object) []types.NamespacedName
}

// Spec is what one object asks for, in a form that does not depend on the object's kind.
type Spec struct {
	// SettingsPath is the prefix of the object's settings, such as "spec.". Messages use it to name a field.
	SettingsPath string
	Release      plan.Release
	// ServiceAccount is impersonated for every request about the release. It is in the release's namespace.
	ServiceAccount string
	// AsController makes the requests with the controller's own identity, instead of a ServiceAccount's.
	AsController bool

	// Inputs are the ConfigMaps and Secrets that the bundle is made from. Credentials are the Secrets that only give access to a source.
	Inputs, Credentials []bundle.Ref
	// Request describes the sources, given the data of Inputs and Credentials. The Reconciler fills in
	// Release, Namespace (unless it is set), Cluster and Previous. An error means that the source is invalid.
	Request func(Data) (origin.Request, error)
	// Precondition, if set, says why the release must not be changed or removed yet, for example because a dependency
	// is not ready. An empty reason lets the work go ahead. The cluster is passed with the release's identity.
	Precondition func(context.Context, *kube.Cluster) (reason, message string)
	// Departing, if set, returns the releases that are waiting to be removed, and that no run will repair any more.
	Departing func(context.Context) []plan.Release

	// Interval and RetryInterval default to ten minutes.
	Interval, RetryInterval time.Duration
	Suspended               bool
	// Options are passed to each run. The Reconciler sets Confirm and OnEvent.
	Options  dunnage.Options
	Deletion v1.Deletion

	// Failure and Outside are read back from the object, where SetStatus has stored them.
	Failure *v1.Failure
	Outside Outside
}

// Data contains the keys and values of ConfigMaps and Secrets.
type Data map[bundle.Ref]map[string][]byte

// Status is the state of a release, in a form that does not depend on the object's kind.
type Status struct {
	// Reason is one of the reasons in api/v1. Succeeded, Progressing, NotReady, Refused, WentBack and Failed imply that the bundle is valid.
	Reason string
	// Message explains the reason. If Findings has errors, it includes the summary of the first.
	Message string
	// Stalled is set when nothing will change until a user acts or a back-off ends.
	Stalled bool
	// Unchanged is set when nothing was done. Findings then says less than the findings of the last real run, which should be kept.
	Unchanged bool
	Findings  plan.Findings
	// Failure must be stored in the object, or removed from it if nil, so that a back-off survives a restart of the controller.
	Failure *v1.Failure
	// Outside must be stored in the object, if the object is namespaced.
	Outside Outside

	// Record is nil if the release's record could not be read.
	Record *Record
	// Sources is set after a successful run.
	Sources []bundle.Source
	// APIs is nil if the APIs were not looked up.
	APIs []plan.API
}

// Record summarizes the release's record. It is zero if the release has none.
type Record struct {
	Revision int
	// Installed is set once a revision has succeeded.
	Installed bool
}
