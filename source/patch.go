package source

import "dunnage.dev/dunnage/internal/source/patch"

// Patch is a strategic merge patch or a JSON patch, as in the "patches" of a kustomization.
type Patch struct {
	// Exactly one of these is set: the file or URL that has the patch, or its text.
	Path, Patch string
	// Target selects the objects. A strategic merge patch needs none if it has its object's kind and name.
	Target *PatchTarget
	// These let a strategic merge patch with a target give its own name or kind to the object.
	AllowNameChange, AllowKindChange bool
}

// PatchTarget selects objects. An empty field matches any.
type PatchTarget struct {
	// These are regular expressions for the whole value. An object without a namespace is in Options.Namespace.
	Group, Version, Kind, Name, Namespace string
	// These are selectors such as "app=web,tier!=db".
	LabelSelector, AnnotationSelector string
}

func specsOf(patches []Patch) (specs []patch.Spec) {
	for _, p := range patches {
		options := &patch.Options{AllowNameChange: p.AllowNameChange, AllowKindChange: p.AllowKindChange}
		specs = append(specs, patch.Spec{Path: p.Path, Patch: p.Patch, Target: (*patch.Target)(p.Target), Options: options})
	}
	return specs
}
