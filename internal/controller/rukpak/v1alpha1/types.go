// Package v1alpha1 has the shape of rukpak's BundleDeployment, so that manifests written for rukpak apply as they are.
//
// +kubebuilder:object:generate=true
// +groupName=core.rukpak.io
package v1alpha1

import (
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
)

// AddToScheme registers the types of this package.
func AddToScheme(scheme *runtime.Scheme) {
	version := schema.GroupVersion{Group: "core.rukpak.io", Version: "v1alpha1"}
	scheme.AddKnownTypes(version, &BundleDeployment{}, &BundleDeploymentList{})
	metav1.AddToGroupVersion(scheme, version)
}

// BundleDeployment keeps a bundle installed, with the controller's own permissions.
//
// +kubebuilder:object:root=true
// +kubebuilder:subresource:status
// +kubebuilder:resource:scope=Cluster,shortName=bd;bds
// +kubebuilder:printcolumn:name="Active Bundle",type=string,JSONPath=`.status.activeBundle`
// +kubebuilder:printcolumn:name="Install State",type=string,JSONPath=`.status.conditions[?(@.type=="Installed")].reason`
// +kubebuilder:printcolumn:name="Age",type=date,JSONPath=`.metadata.creationTimestamp`
// +kubebuilder:printcolumn:name="Provisioner",type=string,JSONPath=`.spec.provisionerClassName`,priority=1
type BundleDeployment struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitempty"`

	Spec Spec `json:"spec"`
	// +optional
	Status Status `json:"status,omitzero"`
}

// BundleDeploymentList is a list of BundleDeployments.
//
// +kubebuilder:object:root=true
type BundleDeploymentList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata,omitempty"`

	Items []BundleDeployment `json:"items"`
}

// Spec says what is installed.
type Spec struct {
	// ProvisionerClassName selects the provisioner that reconciles this object.
	// Dunnage handles core-rukpak-io-plain, core-rukpak-io-registry and core-rukpak-io-helm.
	// +kubebuilder:validation:Pattern=`^[a-z0-9]([-a-z0-9]*[a-z0-9])?$`
	ProvisionerClassName string   `json:"provisionerClassName"`
	Template             Template `json:"template"`
	// Config contains a chart's values, and the settings that docs/guides/controller.md lists.
	// +kubebuilder:pruning:PreserveUnknownFields
	// +optional
	Config *runtime.RawExtension `json:"config,omitempty"`
}

// Template describes the bundle.
type Template struct {
	// Metadata has no effect: rukpak puts it on a Bundle object, and Dunnage makes none.
	// +kubebuilder:pruning:PreserveUnknownFields
	// +optional
	Metadata *runtime.RawExtension `json:"metadata,omitempty"`
	Spec     BundleSpec            `json:"spec"`
}

// BundleSpec gives a bundle's format and source.
type BundleSpec struct {
	// ProvisionerClassName is the bundle's format.
	// +kubebuilder:validation:Pattern=`^[a-z0-9]([-a-z0-9]*[a-z0-9])?$`
	ProvisionerClassName string `json:"provisionerClassName"`
	Source               Source `json:"source"`
}

// Status is the state that the controller last observed.
type Status struct {
	// +optional
	ObservedGeneration int64 `json:"observedGeneration,omitempty"`
	// ActiveBundle names the content that was last installed.
	// +optional
	ActiveBundle string `json:"activeBundle,omitempty"`
	// Conditions are HasValidBundle and Installed.
	// +optional
	Conditions []metav1.Condition `json:"conditions,omitempty"`
}
