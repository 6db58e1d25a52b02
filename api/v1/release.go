package v1

import metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

// Release keeps a bundle installed. Its name and namespace are those of the release.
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

// ReleaseSpec says what is installed, as whom, and how.
type ReleaseSpec struct {
	// ServiceAccountName is the account, in this namespace, as which everything is read and written.
	// +kubebuilder:validation:MaxLength=253
	// +kubebuilder:validation:Pattern=`^[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*$`
	ServiceAccountName string `json:"serviceAccountName"`

	// Sources together make the bundle.
	// +kubebuilder:validation:MinItems=1
	// +kubebuilder:validation:MaxItems=32
	// +listType=atomic
	Sources []Source `json:"sources"`
	// VerifyKey holds a public key in PEM. With it, every download must be an OCI artifact that cosign has signed with its pair.
	// +optional
	VerifyKey *KeyReference `json:"verifyKey,omitempty"`

	// Interval is how often the sources are read again. Drift does not wait for it.
	// +kubebuilder:default="10m"
	// +kubebuilder:validation:Type=string
	// +kubebuilder:validation:MaxLength=32
	// +kubebuilder:validation:XValidation:rule="duration(self) >= duration('1s') && duration(self) <= duration('8760h')",message="must be a duration from 1s to 8760h, such as 10m"
	// +optional
	Interval *metav1.Duration `json:"interval,omitempty"`
	// RetryInterval is the pause after a run that failed. It doubles with each further failure, up to 64 times its length.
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
	// Suspend stops all work on the release, a run under way included, and lets the command line change it.
	// +optional
	Suspend bool `json:"suspend,omitempty"`
	// DependsOn lists the Releases that must be ready before this one is installed or upgraded.
	// +kubebuilder:validation:MaxItems=32
	// +listType=atomic
	// +optional
	DependsOn []Dependency `json:"dependsOn,omitempty"`

	// Allow accepts findings that would refuse a run, each on one object.
	// +kubebuilder:validation:MaxItems=256
	// +listType=atomic
	// +optional
	Allow []Permit `json:"allow,omitempty"`
	// Adopt takes over objects that exist and belong to no release.
	// +optional
	Adopt bool `json:"adopt,omitempty"`
	// NoWait waits only for what a later step needs.
	// +optional
	NoWait bool `json:"noWait,omitempty"`
	// NoRollback leaves a failed run where it stopped.
	// +optional
	NoRollback bool `json:"noRollback,omitempty"`
	// NoHooks runs none of the bundle's Helm hooks.
	// +optional
	NoHooks bool `json:"noHooks,omitempty"`
	// Instances says what becomes of others' instances when an upgrade removes their CRD or controller. Without it, such an upgrade is refused.
	// +optional
	Instances Instances `json:"instances,omitempty"`
	// KeepVolumes keeps the volumes that an upgrade or the deletion would delete along with their owners.
	// Without it, such a run is refused, unless allow has volume-data for them.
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
	// Namespace is this Release's if it is absent. In another, the ServiceAccount must be allowed to get that Release.
	// +kubebuilder:validation:MaxLength=63
	// +kubebuilder:validation:Pattern=`^[a-z0-9]([-a-z0-9]*[a-z0-9])?$`
	// +optional
	Namespace string `json:"namespace,omitempty"`
}

// Permit accepts one finding on one object.
type Permit struct {
	// Code is that of the finding.
	// +kubebuilder:validation:Enum=field-in-use;objects-invalid;rewrite-loses;immutable-field;volume-data;volumes-unchecked;suspicious-prune
	Code string `json:"code"`
	// Object is "name", "namespace/name", "Kind/name" or "Kind/namespace/name".
	// +kubebuilder:validation:MinLength=1
	// +kubebuilder:validation:MaxLength=400
	Object string `json:"object"`
}

// Instances says what becomes of the instances that a release did not create, when their CRD or their controller is removed.
//
// +kubebuilder:validation:Enum=Delete;Keep;Orphan
type Instances string

// The choices for instances. Each comes after a backup.
const (
	DeleteInstances Instances = "Delete" // Delete them, and let their controller clean up.
	KeepInstances   Instances = "Keep"   // Leave them and their CRDs.
	OrphanInstances Instances = "Orphan" // Delete them with no clean-up, and leave what they made running.
)

// DeletionPolicy says what becomes of a release when its Release is deleted.
//
// +kubebuilder:validation:Enum=Delete;Keep;Forget
type DeletionPolicy string

// The deletion policies.
const (
	DeleteRelease DeletionPolicy = "Delete" // Remove its objects in order.
	KeepRelease   DeletionPolicy = "Keep"   // Leave its objects and its record to the command line.
	ForgetRelease DeletionPolicy = "Forget" // Leave its objects running, and drop its record and labels.
)

// Deletion says what happens when a Release is deleted.
//
// +kubebuilder:validation:XValidation:rule="!has(self.policy) || self.policy == 'Delete' || !(has(self.crds) && self.crds) && !has(self.instances)",message="crds and instances need the policy Delete"
type Deletion struct {
	// Policy is Delete if it is absent.
	// +optional
	Policy DeletionPolicy `json:"policy,omitempty"`
	// CRDs also removes the CRDs that no other release claims.
	// +optional
	CRDs bool `json:"crds,omitempty"`
	// Instances says what becomes of others' instances. Without it, a removal that would hurt one is refused.
	// +optional
	Instances Instances `json:"instances,omitempty"`
}
