package plan

import "dunnage.dev/dunnage/bundle"

// Provider says what puts a kind into a cluster.
type Provider string

// The providers of a kind. Later versions may add more.
const (
	ByBundle     Provider = "bundle"     // The release's bundle has its CRD or APIService.
	ByController Provider = "controller" // A workload of the release registers it at run time.
	ByRelease    Provider = "release"    // Another release provides it, by its bundle or by its controller.
	ByOther      Provider = "other"      // No release that could be read provides it.
)

// Presence says whether a cluster serves a kind.
type Presence string

// The values of Presence.
const (
	Installed    Presence = "installed"
	NotInstalled Presence = "not-installed"
	Unavailable  Presence = "unavailable" // Its API group does not answer.
)

// API describes a kind that is not built into Kubernetes, and its state in a cluster.
type API struct {
	Group    string   `json:"group"`
	Kind     string   `json:"kind"` // Empty for the unknown kinds of a group that is Unavailable.
	Presence Presence `json:"presence"`
	Provider Provider `json:"provider"`
	// Releases are all those that provide the kind. Several may share a CRD.
	Releases []Release `json:"releases,omitempty"`
	// Controller is the workload that registers the kind, where that is known.
	Controller bundle.Ref `json:"controller,omitzero"`
	// Optional is set for a kind that the bundle declares, and that a run does not wait for.
	Optional bool `json:"optional,omitempty"`

	// The remaining fields are set for a kind that is installed. Resource is its plural name.
	Resource   string `json:"resource,omitempty"`
	Namespaced bool   `json:"namespaced,omitempty"`
	// Versions are those that are served, the preferred one first.
	Versions []string `json:"versions,omitempty"`
	// StorageVersion is empty if the kind has no CRD that could be read.
	StorageVersion string `json:"storageVersion,omitempty"`
	// Unmigrated are the other versions that status.storedVersions lists, in which objects may still be stored.
	Unmigrated []string `json:"unmigrated,omitempty"`
	// Terminating is set while the kind's CRD is being deleted.
	Terminating bool `json:"terminating,omitempty"`
	// Instances is the number of objects of the kind, in all namespaces. It is nil if they could not be counted.
	Instances *int `json:"instances,omitempty"`
	// NotStored is set for a kind whose objects are computed on request, as metrics are. They are not counted.
	NotStored bool `json:"-"`
	// Message says why a field above could not be filled in.
	Message string `json:"message,omitempty"`
}
