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

// Kind translates between the loop and one kind of object that stands for a release.
type Kind interface {
	// Describe says what an object asks for.
	Describe(client.Object) Subject
	// Show writes a state into an object's status or annotations. The loop sends what has changed, if anything.
	Show(client.Object, State)
}

// Chooser is a Kind of which some objects are another controller's.
type Chooser interface {
	// Serves reports whether the loop may touch an object at all.
	Serves(client.Object) bool
}

// Relater is a Kind whose objects wait for one another.
type Relater interface {
	// Related returns the objects whose Hold may give another answer, now that this one has changed or gone.
	Related(context.Context, client.Object) []types.NamespacedName
}

// Subject is what one object asks for.
type Subject struct {
	// SettingsPath is where the object has its settings, such as "spec.".
	SettingsPath string
	Release      plan.Release
	// Account is the ServiceAccount, in the release's namespace, as which everything is read and written.
	Account string
	// OwnIdentity acts as the controller itself, in place of an Account.
	OwnIdentity bool

	// Inputs are the ConfigMaps and Secrets that the bundle is made from, and Logins those that only give access to it.
	Inputs, Logins []bundle.Ref
	// Request describes the sources, given the data of those. The loop fills in Release,
	// Namespace (unless it is set), Cluster and Previous. An error means that the source is invalid.
	Request func(Data) (origin.Request, error)
	// Hold, if set, says why the release must not yet be changed or removed, or returns "" as the reason.
	// It gets the cluster as the subject's identity.
	Hold func(context.Context, *kube.Cluster) (reason, message string)

	// Zero means ten minutes for each.
	Interval, RetryInterval time.Duration
	Suspended               bool
	// Options are those of each run. The loop sets Confirm and OnEvent.
	Options  dunnage.Options
	Deletion v1.Deletion
	// Failure and Outside are those that were last shown.
	Failure *v1.Failure
	Outside Outside
}

// Data has the keys of ConfigMaps and Secrets.
type Data map[bundle.Ref]map[string][]byte

// State is how a release stands.
type State struct {
	// Reason is one of api/v1. Any but Suspended, the two for dependencies, the
	// two for sources, the two for deletion and Error means that the bundle is valid.
	Reason, Message string
	// Stalled is set when nothing will change before someone acts or a back-off ends.
	Stalled bool
	// Unchanged is set when nothing was done, so that the findings say less than those of the run that led here.
	Unchanged bool
	Findings  plan.Findings
	// Failure must be kept in the object, or dropped if it is nil, so that a back-off outlasts a restart.
	Failure *v1.Failure
	// Outside must be kept in an object that has a namespace.
	Outside Outside

	// Record is nil if the release's record could not be read.
	Record *Record
	// Sources are set after a success. APIs is nil if they were not looked up.
	Sources []bundle.Source
	APIs    []plan.API
}

// Record is what the release's record says. It is zero if there is none.
type Record struct {
	Revision int
	// Installed is set once a revision has succeeded.
	Installed bool
}
