package v1

// Patch changes objects of the sources, as an entry of "patches" does in a kustomization. It cannot name a file.
type Patch struct {
	// Patch is the text of a strategic merge patch, of several, or of a JSON patch.
	// +kubebuilder:validation:MinLength=1
	// +kubebuilder:validation:MaxLength=262144
	Patch string `json:"patch"`
	// Target selects the objects. A strategic merge patch needs none if it has its object's kind and name.
	// +optional
	Target *PatchTarget `json:"target,omitempty"`
	// Options let a strategic merge patch with a target give its own name or kind to the object.
	// +optional
	Options *PatchOptions `json:"options,omitempty"`
}

// PatchTarget selects objects. A field that is left out matches any.
type PatchTarget struct {
	// Group is a regular expression for the whole API group.
	// +kubebuilder:validation:MaxLength=1024
	// +optional
	Group string `json:"group,omitempty"`
	// Version is a regular expression for the whole API version, without its group.
	// +kubebuilder:validation:MaxLength=1024
	// +optional
	Version string `json:"version,omitempty"`
	// Kind is a regular expression for the whole kind.
	// +kubebuilder:validation:MaxLength=1024
	// +optional
	Kind string `json:"kind,omitempty"`
	// Name is a regular expression for the whole name.
	// +kubebuilder:validation:MaxLength=1024
	// +optional
	Name string `json:"name,omitempty"`
	// Namespace is a regular expression for the whole namespace. An object that names none is in the Release's.
	// +kubebuilder:validation:MaxLength=1024
	// +optional
	Namespace string `json:"namespace,omitempty"`
	// LabelSelector is a selector such as "app=web,tier!=db".
	// +kubebuilder:validation:MaxLength=1024
	// +optional
	LabelSelector string `json:"labelSelector,omitempty"`
	// AnnotationSelector is a selector in the same form, for annotations.
	// +kubebuilder:validation:MaxLength=1024
	// +optional
	AnnotationSelector string `json:"annotationSelector,omitempty"`
}

// PatchOptions say what a strategic merge patch may change of an object's identity.
type PatchOptions struct {
	// AllowNameChange gives the patch's name to the object.
	// +optional
	AllowNameChange bool `json:"allowNameChange,omitempty"`
	// AllowKindChange gives the patch's kind to the object.
	// +optional
	AllowKindChange bool `json:"allowKindChange,omitempty"`
}
