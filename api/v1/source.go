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
	// PlainHTTP allows connections without TLS to an OCI registry, its token server and its storage, and allows
	// sending credentials to an http:// location. It also applies to the source's chart dependencies and kustomize bases.
	// +optional
	PlainHTTP bool `json:"plainHTTP,omitempty"`
	// ConfigMap names a ConfigMap whose keys are read as the files of a folder.
	// +optional
	ConfigMap *LocalReference `json:"configMap,omitempty"`
	// Chart contains the settings for a source that is a Helm chart.
	// +optional
	Chart *Chart `json:"chart,omitempty"`
	// WatchNamespaces lists the namespaces that the operator of an OLM bundle watches.
	// +kubebuilder:validation:MaxItems=256
	// +kubebuilder:validation:items:MaxLength=63
	// +kubebuilder:validation:items:Pattern=`^[a-z0-9]([-a-z0-9]*[a-z0-9])?$`
	// +listType=set
	// +optional
	WatchNamespaces []string `json:"watchNamespaces,omitempty"`
}

// Chart contains the settings of a Helm chart.
type Chart struct {
	// Repo is the URL of a chart repository. If it is set, location is the name of a chart in that repository.
	// +kubebuilder:validation:MaxLength=2048
	// +kubebuilder:validation:XValidation:rule="!self.matches('^(git::)?[a-zA-Z+]+://[^/@]*:[^/@]*@')",message="a password belongs in the Secret that secretRef names"
	// +optional
	Repo string `json:"repo,omitempty"`
	// Version is a chart version, or a range of versions.
	// +kubebuilder:validation:MaxLength=256
	// +optional
	Version string `json:"version,omitempty"`
	// ReleaseName is the release name that the chart's templates see. It defaults to the Release's name.
	// +kubebuilder:validation:MaxLength=53
	// +kubebuilder:validation:Pattern=`^[a-z0-9]([-a-z0-9.]*[a-z0-9])?$`
	// +optional
	ReleaseName string `json:"releaseName,omitempty"`
	// ValuesFrom lists values files in ConfigMaps and Secrets. Later files override earlier ones.
	// +kubebuilder:validation:MaxItems=32
	// +listType=atomic
	// +optional
	ValuesFrom []KeyReference `json:"valuesFrom,omitempty"`
	// Values are inline values. They override valuesFrom.
	// +kubebuilder:validation:Type=object
	// +optional
	Values *apiextensionsv1.JSON `json:"values,omitempty"`
	// Regenerate lists Secrets, each as NAME or NAME/KEY, whose random values are generated again.
	// An entry takes effect once, when it is added.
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
