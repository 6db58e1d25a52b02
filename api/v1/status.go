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
	ReasonSucceeded          = "Succeeded"          // The live objects match the bundle.
	ReasonProgressing        = "Progressing"        // A run is in progress.
	ReasonNotReady           = "NotReady"           // Nothing is left to change, and an object is not ready.
	ReasonSuspended          = "Suspended"          // Nothing is done until spec.suspend is unset.
	ReasonDependencyNotReady = "DependencyNotReady" // A dependency is missing, unreadable or not ready.
	ReasonDependencyCycle    = "DependencyCycle"    // The release depends on itself through other Releases.
	ReasonSourceUnavailable  = "SourceUnavailable"  // A source could not be read.
	ReasonSourceInvalid      = "SourceInvalid"      // A source was read, but is not a valid bundle.
	ReasonRefused            = "Refused"            // The plan has a finding that is an error. Nothing was changed.
	ReasonError              = "Error"              // No plan could be made. Nothing was changed.
	ReasonWentBack           = "WentBack"           // The run failed, and was rolled back.
	ReasonFailed             = "Failed"             // The run failed, and was not rolled back.
	ReasonDeleting           = "Deleting"           // The release is being removed.
	ReasonDeletionBlocked    = "DeletionBlocked"    // The removal waits for something that the message names.
	ReasonObjectsRemain      = "ObjectsRemain"      // Only in an event: the namespace was deleted, and objects outside it stay.
)

// ReleaseStatus is the state that the controller last observed. It does not change while the release is in a steady state.
type ReleaseStatus struct {
	// ObservedGeneration is the generation that the conditions refer to.
	// +kubebuilder:default=-1
	// +optional
	ObservedGeneration int64 `json:"observedGeneration,omitempty"`
	// ObservedReconcile is the value of the annotation dunnage.dev/reconcile that the conditions refer to.
	// +optional
	ObservedReconcile string `json:"observedReconcile,omitempty"`
	// +listType=map
	// +listMapKey=type
	// +optional
	Conditions []metav1.Condition `json:"conditions,omitempty"`
	// Revision is the number of the latest revision in the release's history.
	// +optional
	Revision int64 `json:"revision,omitempty"`
	// Sources are those of the last revision that succeeded.
	// +listType=atomic
	// +optional
	Sources []ResolvedSource `json:"sources,omitempty"`
	// Findings lists the findings of the last run, the most severe first. Their number and length are limited.
	// +listType=atomic
	// +optional
	Findings []Finding `json:"findings,omitempty"`
	// OmittedFindings is the number of findings that did not fit in the list.
	// +optional
	OmittedFindings int64 `json:"omittedFindings,omitempty"`
	// APIs lists the kinds that the release provides, controls or has custom resources of. The list's length is limited.
	// +listType=atomic
	// +optional
	APIs []API `json:"apis,omitempty"`
	// OmittedAPIs is the number of kinds that did not fit in the list.
	// +optional
	OmittedAPIs int64 `json:"omittedAPIs,omitempty"`
	// Outside lists the release's objects that are cluster-scoped or in other namespaces. The list's length is limited.
	// If the Release's namespace is deleted, and the release's record with it, the controller finds them by this list.
	// +listType=atomic
	// +optional
	Outside []ObjectReference `json:"outside,omitempty"`
	// OmittedOutside is the number of objects that did not fit in the list.
	// +optional
	OmittedOutside int64 `json:"omittedOutside,omitempty"`
	// Services lists the release's Services in its own namespace, if it has objects outside that namespace. If the namespace
	// is deleted, the controller uses them to find the webhooks that an operator registered and that can no longer be called.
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

// ResolvedSource is a location, and the digest or commit that it resolved to.
type ResolvedSource struct {
	Location string `json:"location"`
	// +optional
	Resolved string `json:"resolved,omitempty"`
}

// Finding is a problem or a notice about the release. docs/reference/findings.md lists the codes.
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
	// Hint says what to do next.
	// +optional
	Hint string `json:"hint,omitempty"`
}

// API is a kind that is not built into Kubernetes.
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

// Failure records a failed run, so that the back-off survives a restart of the controller.
type Failure struct {
	// Attempt identifies the spec and the sources that were tried. A change to either is tried at once.
	Attempt string `json:"attempt"`
	// Count is how often this attempt has failed.
	Count int64 `json:"count"`
	// RetryAt is when the attempt is retried.
	RetryAt metav1.Time `json:"retryAt"`
	// Reason and Message are those of the Ready condition after the run.
	Reason  string `json:"reason"`
	Message string `json:"message"`
}
