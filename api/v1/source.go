package v1

import apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"

// Source is one place that objects come from.
//
// +kubebuilder:validation:XValidation:rule="has(self.location) != has(self.configMap)",message="give either location or configMap"
// +kubebuilder:validation:XValidation:rule="!has(self.secretRef) || has(self.location)",message="secretRef needs a location"
type Source struct {
	// Location is a URL (https://, oci://, git), or the name of a chart in chart.repo.
	// +kubebuilder:validation:MinLength=1
	// +kubebuilder:validation:MaxLength=2048
	// +kubebuilder:validation:XValidation:rule="!self.matches('^(git::)?[a-zA-Z+]+://[^/@]*:[^/@]*@')",message="a password belongs in the Secret that secretRef names"
	// +optional
	Location string `json:"location,omitempty"`
	// SecretRef names the Secret with the credentials for the location.
	// +optional
	SecretRef *LocalReference `json:"secretRef,omitempty"`
	// PlainHTTP lets an OCI registry, its token server and its storage be reached without TLS, and a login be sent to an http:// location.
	// It covers the source's dependencies and bases too.
	// +optional
	PlainHTTP bool `json:"plainHTTP,omitempty"`
	// ConfigMap names a ConfigMap whose keys are read as the files of a folder.
	// +optional
	ConfigMap *LocalReference `json:"configMap,omitempty"`
	// Chart is for a source that is a Helm chart.
	// +optional
	Chart *Chart `json:"chart,omitempty"`
	// WatchNamespaces are those that the operator of an OLM bundle serves.
	// +kubebuilder:validation:MaxItems=256
	// +kubebuilder:validation:items:MaxLength=63
	// +kubebuilder:validation:items:Pattern=`^[a-z0-9]([-a-z0-9]*[a-z0-9])?$`
	// +listType=set
	// +optional
	WatchNamespaces []string `json:"watchNamespaces,omitempty"`
}

// Chart holds the settings of a Helm chart.
type Chart struct {
	// Repo is the URL of the repository in which a location is a chart's name.
	// +kubebuilder:validation:MaxLength=2048
	// +kubebuilder:validation:XValidation:rule="!self.matches('^(git::)?[a-zA-Z+]+://[^/@]*:[^/@]*@')",message="a password belongs in the Secret that secretRef names"
	// +optional
	Repo string `json:"repo,omitempty"`
	// Version is a version or a range.
	// +kubebuilder:validation:MaxLength=256
	// +optional
	Version string `json:"version,omitempty"`
	// ReleaseName is the name that the chart sees, if it is not the Release's.
	// +kubebuilder:validation:MaxLength=53
	// +kubebuilder:validation:Pattern=`^[a-z0-9]([-a-z0-9.]*[a-z0-9])?$`
	// +optional
	ReleaseName string `json:"releaseName,omitempty"`
	// ValuesFrom are values files. A later one wins.
	// +kubebuilder:validation:MaxItems=32
	// +listType=atomic
	// +optional
	ValuesFrom []KeyReference `json:"valuesFrom,omitempty"`
	// Values win over ValuesFrom.
	// +kubebuilder:validation:Type=object
	// +optional
	Values *apiextensionsv1.JSON `json:"values,omitempty"`
	// Regenerate names the Secrets, each as NAME or NAME/KEY, whose generated values are drawn anew. An entry acts once, when it is added.
	// +kubebuilder:validation:MaxItems=64
	// +kubebuilder:validation:items:MinLength=1
	// +kubebuilder:validation:items:MaxLength=507
	// +listType=set
	// +optional
	Regenerate []string `json:"regenerate,omitempty"`
}

// LocalReference names an object in the Release's namespace.
type LocalReference struct {
	// +kubebuilder:validation:MaxLength=253
	// +kubebuilder:validation:Pattern=`^[a-z0-9]([-a-z0-9.]*[a-z0-9])?$`
	Name string `json:"name"`
}

// KeyReference names one key of a ConfigMap or Secret in the Release's namespace.
type KeyReference struct {
	// +kubebuilder:validation:Enum=ConfigMap;Secret
	Kind string `json:"kind"`
	// +kubebuilder:validation:MaxLength=253
	// +kubebuilder:validation:Pattern=`^[a-z0-9]([-a-z0-9.]*[a-z0-9])?$`
	Name string `json:"name"`
	// +kubebuilder:validation:MinLength=1
	// +kubebuilder:validation:MaxLength=253
	Key string `json:"key"`
}
