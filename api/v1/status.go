package v1

import metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

// The types of a Release's conditions, as kstatus reads them. The last two are present only while true.
const (
	Ready       = "Ready"
	Reconciling = "Reconciling"
	Stalled     = "Stalled"
)

// The reasons of a Release's conditions and events. Later versions may add more.
const (
	ReasonSucceeded          = "Succeeded"          // The cluster holds the bundle.
	ReasonProgressing        = "Progressing"        // A run is under way.
	ReasonNotReady           = "NotReady"           // Nothing is left to change, and an object is not ready.
	ReasonSuspended          = "Suspended"          // Nothing is done until spec.suspend is taken away.
	ReasonDependencyNotReady = "DependencyNotReady" // A dependency is missing, unreadable or not ready.
	ReasonDependencyCycle    = "DependencyCycle"    // The release depends on itself through others.
	ReasonSourceUnavailable  = "SourceUnavailable"  // A source could not be read.
	ReasonSourceInvalid      = "SourceInvalid"      // A source was read, and is no valid bundle.
	ReasonRefused            = "Refused"            // The plan has a finding that is an error. Nothing was changed.
	ReasonError              = "Error"              // No plan could be made. Nothing was changed.
	ReasonWentBack           = "WentBack"           // The run failed, and returned to what was there before.
	ReasonFailed             = "Failed"             // The run failed, and did not go back.
	ReasonDeleting           = "Deleting"           // The release is being removed.
	ReasonDeletionBlocked    = "DeletionBlocked"    // The removal waits for something that the message names.
	ReasonObjectsRemain      = "ObjectsRemain"      // Only in an event: the namespace was deleted, and objects outside it stay.
)

// ReleaseStatus is what the controller last found. It does not change while the release is steady.
type ReleaseStatus struct {
	// ObservedGeneration is the generation that the conditions speak of.
	// +kubebuilder:default=-1
	// +optional
	ObservedGeneration int64 `json:"observedGeneration,omitempty"`
	// ObservedReconcile is the value of the annotation dunnage.dev/reconcile that the conditions speak of.
	// +optional
	ObservedReconcile string `json:"observedReconcile,omitempty"`
	// +listType=map
	// +listMapKey=type
	// +optional
	Conditions []metav1.Condition `json:"conditions,omitempty"`
	// Revision is the latest in the release's history.
	// +optional
	Revision int64 `json:"revision,omitempty"`
	// Sources are those of the last revision that succeeded.
	// +listType=atomic
	// +optional
	Sources []ResolvedSource `json:"sources,omitempty"`
	// Findings are those of the last run, the worst first. Their number and length are bounded.
	// +listType=atomic
	// +optional
	Findings []Finding `json:"findings,omitempty"`
	// OmittedFindings counts those that did not fit.
	// +optional
	OmittedFindings int64 `json:"omittedFindings,omitempty"`
	// APIs are the kinds that the release provides, controls or has instances of. Their number is bounded.
	// +listType=atomic
	// +optional
	APIs []API `json:"apis,omitempty"`
	// OmittedAPIs counts those that did not fit.
	// +optional
	OmittedAPIs int64 `json:"omittedAPIs,omitempty"`
	// Outside lists the release's objects that are cluster-scoped or in other namespaces. Their number is bounded.
	// If the Release's namespace is deleted, and the release's record with it, the controller finds them by this list.
	// +listType=atomic
	// +optional
	Outside []ObjectReference `json:"outside,omitempty"`
	// OmittedOutside counts those that did not fit.
	// +optional
	OmittedOutside int64 `json:"omittedOutside,omitempty"`
	// Services names the release's Services in its own namespace, if it has objects outside. The controller
	// finds by them the webhooks that an operator has registered, and that would be dead without the namespace.
	// +listType=atomic
	// +optional
	Services []string `json:"services,omitempty"`
	// Failure is set while the controller backs off from a run that failed.
	// +optional
	Failure *Failure `json:"failure,omitempty"`
}

// ObjectReference names one of a release's objects.
type ObjectReference struct {
	// +optional
	Group string `json:"group,omitempty"`
	Kind  string `json:"kind"`
	// +optional
	Namespace string `json:"namespace,omitempty"`
	Name      string `json:"name"`
}

// ResolvedSource is a location, and the digest or commit that it stood for.
type ResolvedSource struct {
	Location string `json:"location"`
	// +optional
	Resolved string `json:"resolved,omitempty"`
}

// Finding is one thing that the Release's owner should know. docs/findings.md lists the codes.
type Finding struct {
	// Severity is error, warning, accepted or unchecked.
	Severity string `json:"severity"`
	Code     string `json:"code"`
	// Object is "Kind namespace/name", or "Kind name".
	// +optional
	Object string `json:"object,omitempty"`
	// Origin is the object's file and line.
	// +optional
	Origin  string `json:"origin,omitempty"`
	Summary string `json:"summary"`
	// Details are further lines, and the other objects that the finding is about.
	// +listType=atomic
	// +optional
	Details []string `json:"details,omitempty"`
	// Hint is the next move.
	// +optional
	Hint string `json:"hint,omitempty"`
}

// API is a kind that Kubernetes does not ship.
type API struct {
	Group string `json:"group"`
	// +optional
	Kind string `json:"kind,omitempty"`
	// Presence is installed, not-installed or unavailable.
	Presence string `json:"presence"`
	// Provider is bundle, controller, release or other.
	Provider string `json:"provider"`
	// Versions are those that are served, the preferred one first.
	// +listType=atomic
	// +optional
	Versions []string `json:"versions,omitempty"`
	// +optional
	StorageVersion string `json:"storageVersion,omitempty"`
}

// Failure is the controller's memory of a run that failed.
type Failure struct {
	// Attempt identifies the spec and the sources that were tried. Any other attempt is made at once.
	Attempt string `json:"attempt"`
	// Count is how often it has failed.
	Count int64 `json:"count"`
	// RetryAt is when it is tried again.
	RetryAt metav1.Time `json:"retryAt"`
	// Reason and Message are those of the Ready condition after the run.
	Reason  string `json:"reason"`
	Message string `json:"message"`
}
