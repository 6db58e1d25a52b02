package v1

import metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

// Release installs a bundle, keeps it up to date and corrects drift. The release has the same name and namespace as this object.
//
// +kubebuilder:object:root=true
// +kubebuilder:subresource:status
// +kubebuilder:printcolumn:name="Ready",type=string,JSONPath=`.status.conditions[?(@.type=="Ready")].status`
// +kubebuilder:printcolumn:name="Reason",type=string,JSONPath=`.status.conditions[?(@.type=="Ready")].reason`
// +kubebuilder:printcolumn:name="Revision",type=integer,JSONPath=`.status.revision`
// +kubebuilder:printcolumn:name="Age",type=date,JSONPath=`.metadata.creationTimestamp`
// +kubebuilder:printcolumn:name="Resolved",type=string,JSONPath=`.status.sources[0].resolved`,priority=1
// +kubebuilder:printcolumn:name="Message",type=string,JSONPath=`.status.conditions[?(@.type=="Ready")].message`,priority=1
// +kubebuilder:validation:XValidation:rule="self.metadata.name.size() <= 53",message="the name of a release has at most 53 characters"
// +kubebuilder:validation:XValidation:rule="!has(self.spec.dependsOn) || self.spec.dependsOn.all(d, has(d.__namespace__) || d.name != self.metadata.name)",message="a release cannot depend on itself"
type Release struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitempty"`

	Spec ReleaseSpec `json:"spec"`
	// +kubebuilder:default={}
	// +optional
	Status ReleaseStatus `json:"status,omitzero"`
}

// ReleaseList is a list of releases.
//
// +kubebuilder:object:root=true
type ReleaseList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata,omitempty"`

	Items []Release `json:"items"`
}

// ReleaseSpec says what to install, with which identity, and how.
type ReleaseSpec struct {
	// ServiceAccountName names a ServiceAccount in this namespace. The controller impersonates it for everything that it reads and writes.
	// +kubebuilder:validation:MaxLength=253
	// +kubebuilder:validation:Pattern=`^[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*$`
	ServiceAccountName string `json:"serviceAccountName"`

	// Sources are loaded and combined into one bundle.
	// +kubebuilder:validation:MinItems=1
	// +kubebuilder:validation:MaxItems=32
	// +listType=atomic
	Sources []Source `json:"sources"`
	// Patches change the objects of the sources, in order. Each must match an object.
	// +kubebuilder:validation:MaxItems=256
	// +listType=atomic
	// +optional
	Patches []Patch `json:"patches,omitempty"`
	// VerifyKey refers to a public key in PEM format. If it is set, every download
	// must be an OCI artifact that was signed by cosign with the matching private key.
	// +optional
	VerifyKey *KeyReference `json:"verifyKey,omitempty"`

	// Interval is how often the sources are checked for changes. Drift is corrected at once, regardless of it.
	// +kubebuilder:default="10m"
	// +kubebuilder:validation:Type=string
	// +kubebuilder:validation:MaxLength=32
	// +kubebuilder:validation:XValidation:rule="duration(self) >= duration('1s') && duration(self) <= duration('8760h')",message="must be a duration from 1s to 8760h, such as 10m"
	// +optional
	Interval *metav1.Duration `json:"interval,omitempty"`
	// RetryInterval is the delay before a failed run is retried. It doubles with each further failure, up to 64 times this value.
	// +kubebuilder:default="10m"
	// +kubebuilder:validation:Type=string
	// +kubebuilder:validation:MaxLength=32
	// +kubebuilder:validation:XValidation:rule="duration(self) >= duration('1s') && duration(self) <= duration('8760h')",message="must be a duration from 1s to 8760h, such as 10m"
	// +optional
	RetryInterval *metav1.Duration `json:"retryInterval,omitempty"`
	// Timeout is the longest time that a run may go without progress.
	// +kubebuilder:default="5m"
	// +kubebuilder:validation:Type=string
	// +kubebuilder:validation:MaxLength=32
	// +kubebuilder:validation:XValidation:rule="duration(self) >= duration('1s') && duration(self) <= duration('8760h')",message="must be a duration from 1s to 8760h, such as 5m"
	// +optional
	Timeout *metav1.Duration `json:"timeout,omitempty"`
	// Suspend stops all reconciliation and interrupts a run in progress. While it is set, the command line may change the release.
	// +optional
	Suspend bool `json:"suspend,omitempty"`
	// DependsOn lists the Releases that must be ready before this one is installed or upgraded.
	// +kubebuilder:validation:MaxItems=32
	// +listType=atomic
	// +optional
	DependsOn []Dependency `json:"dependsOn,omitempty"`

	// Allow accepts findings that would otherwise refuse a run. Each entry accepts one finding code on one object.
	// +kubebuilder:validation:MaxItems=256
	// +listType=atomic
	// +optional
	Allow []Permit `json:"allow,omitempty"`
	// Adopt takes over objects that already exist and belong to no release.
	// +optional
	Adopt bool `json:"adopt,omitempty"`
	// NoWait skips waiting for objects to become ready, except for those that a later step depends on.
	// +optional
	NoWait bool `json:"noWait,omitempty"`
	// NoRollback turns off the automatic rollback, and leaves a failed run where it stopped.
	// +optional
	NoRollback bool `json:"noRollback,omitempty"`
	// NoHooks skips the bundle's Helm hooks.
	// +optional
	NoHooks bool `json:"noHooks,omitempty"`
	// Instances says what happens to custom resources that the release does not manage, when
	// an upgrade removes their CRD or their controller. If it is unset, such an upgrade is refused.
	// +optional
	Instances Instances `json:"instances,omitempty"`
	// KeepVolumes keeps the volumes that an upgrade or a removal would delete along with their owners.
	// Without it, such a run is refused, unless allow accepts volume-data for them.
	// +optional
	KeepVolumes bool `json:"keepVolumes,omitempty"`

	// Deletion says what happens when the Release is deleted.
	// +optional
	Deletion Deletion `json:"deletion,omitzero"`
}

// Dependency names another Release.
type Dependency struct {
	// +kubebuilder:validation:MaxLength=53
	// +kubebuilder:validation:Pattern=`^[a-z0-9]([-a-z0-9.]*[a-z0-9])?$`
	Name string `json:"name"`
	// Namespace defaults to this Release's namespace. For another namespace, the ServiceAccount needs permission to get that Release.
	// +kubebuilder:validation:MaxLength=63
	// +kubebuilder:validation:Pattern=`^[a-z0-9]([-a-z0-9]*[a-z0-9])?$`
	// +optional
	Namespace string `json:"namespace,omitempty"`
}

// Permit accepts one finding on one object.
type Permit struct {
	// Code is the code of the finding to accept.
	// +kubebuilder:validation:Enum=field-in-use;objects-invalid;rewrite-loses;immutable-field;volume-data;volumes-unchecked;suspicious-prune;stray-webhook
	Code string `json:"code"`
	// Object is "name", "namespace/name", "Kind/name" or "Kind/namespace/name".
	// +kubebuilder:validation:MinLength=1
	// +kubebuilder:validation:MaxLength=400
	Object string `json:"object"`
}

// Instances says what happens to custom resources that a release does not manage, when their CRD or their controller is removed.
//
// +kubebuilder:validation:Enum=Delete;Keep;Orphan
type Instances string

// The values of Instances. In each case the custom resources are backed up first.
const (
	DeleteInstances Instances = "Delete" // Delete them, and let their controller clean up.
	KeepInstances   Instances = "Keep"   // Leave them and their CRDs.
	OrphanInstances Instances = "Orphan" // Delete them without clean-up, and leave their dependents running.
)

// DeletionPolicy says what happens to a release when its Release is deleted.
//
// +kubebuilder:validation:Enum=Delete;Keep;Forget
type DeletionPolicy string

// The deletion policies.
const (
	DeleteRelease DeletionPolicy = "Delete" // Remove its objects in order.
	KeepRelease   DeletionPolicy = "Keep"   // Leave its objects and its record, for the command line to manage.
	ForgetRelease DeletionPolicy = "Forget" // Leave its objects running, and drop its record and labels.
)

// Deletion says what happens when a Release is deleted.
//
// +kubebuilder:validation:XValidation:rule="!has(self.policy) || self.policy == 'Delete' || !(has(self.crds) && self.crds) && !has(self.instances)",message="crds and instances need the policy Delete"
type Deletion struct {
	// Policy is Delete (the default), which removes the release's objects; Keep, which leaves the release installed for
	// the command line to manage; or Forget, which leaves the objects running and drops the release's record and labels.
	// +optional
	Policy DeletionPolicy `json:"policy,omitempty"`
	// CRDs also deletes the release's CRDs, except those that another release ships too.
	// +optional
	CRDs bool `json:"crds,omitempty"`
	// Instances says what happens to custom resources that the release does not manage. If it is unset, a removal
	// is refused when it would delete such a custom resource, or leave one stuck without its controller.
	// +optional
	Instances Instances `json:"instances,omitempty"`
}
