package v1alpha1

// Source is where a bundle is stored. Secrets are read from the controller's system namespace.
type Source struct {
	// Type selects the field that is used: image, git, http, local or configMaps.
	Type string `json:"type"`
	// +optional
	Image *Image `json:"image,omitempty"`
	// +optional
	Git *Git `json:"git,omitempty"`
	// +optional
	HTTP *HTTP `json:"http,omitempty"`
	// +optional
	Local *Local `json:"local,omitempty"`
	// +optional
	ConfigMaps []Folder `json:"configMaps,omitempty"`
	// Upload is not supported.
	// +optional
	Upload *Upload `json:"upload,omitempty"`
}

// Image is a bundle in a registry.
type Image struct {
	Ref string `json:"ref"`
	// PullSecret names a Secret with a Docker configuration.
	// +optional
	PullSecret string `json:"pullSecret,omitempty"`
}

// Git is a bundle in a repository.
type Git struct {
	Repository string `json:"repository"`
	// Directory is the bundle's root. For a plain bundle, it contains the folder "manifests".
	// +optional
	Directory string `json:"directory,omitempty"`
	Ref       GitRef `json:"ref"`
	// +optional
	Auth Auth `json:"auth,omitzero"`
}

// GitRef selects a commit. Exactly one of its fields must be set.
type GitRef struct {
	// +optional
	Branch string `json:"branch,omitempty"`
	// +optional
	Tag string `json:"tag,omitempty"`
	// +optional
	Commit string `json:"commit,omitempty"`
}

// HTTP is a bundle in an archive on a web server.
type HTTP struct {
	URL string `json:"url"`
	// +optional
	Auth Auth `json:"auth,omitzero"`
}

// Auth is how to log in to a server.
type Auth struct {
	// Secret has a username and password, or an ssh-privatekey and ssh-knownhosts.
	// +optional
	Secret Named `json:"secret,omitzero"`
	// InsecureSkipVerify accepts any certificate or host key from the server.
	// +optional
	InsecureSkipVerify bool `json:"insecureSkipVerify,omitempty"`
}

// Named is an object in the controller's system namespace.
type Named struct {
	// +optional
	Name string `json:"name,omitempty"`
}

// Local is a bundle whose manifests are the keys of one ConfigMap.
type Local struct {
	ConfigMap Placed `json:"configMap"`
}

// Placed is an object in any namespace.
type Placed struct {
	Name      string `json:"name"`
	Namespace string `json:"namespace"`
}

// Folder is a ConfigMap whose keys are files of the bundle.
type Folder struct {
	ConfigMap Named `json:"configMap"`
	// Path is the folder of those files, relative to the bundle's root.
	// +optional
	Path string `json:"path,omitempty"`
}

// Upload stands for content that was sent to rukpak's own server.
type Upload struct{}
