// Package patch changes the objects of any source with patches in kustomize's forms, or with a post-renderer.
//
// It merges with kustomize's own code, one object at a time. It selects the objects itself, so that an object which
// no patch names is never converted, and so that an object without a namespace is in the release's.
package patch

import (
	"errors"
	"fmt"

	"k8s.io/apimachinery/pkg/labels"
	"sigs.k8s.io/kustomize/api/types"
	"sigs.k8s.io/kustomize/kyaml/resid"
)

// Spec is an entry of "patches", as in a kustomization.
type Spec struct {
	// Exactly one of Path and Patch is set.
	Path    string   `json:"path,omitempty"`
	Patch   string   `json:"patch,omitempty"`
	Target  *Target  `json:"target,omitempty"`
	Options *Options `json:"options,omitempty"`
}

// Target selects objects. All but the two selectors are regular expressions for the whole value, and an empty one matches any.
type Target struct {
	Group              string `json:"group,omitempty"`
	Version            string `json:"version,omitempty"`
	Kind               string `json:"kind,omitempty"`
	Name               string `json:"name,omitempty"`
	Namespace          string `json:"namespace,omitempty"`
	LabelSelector      string `json:"labelSelector,omitempty"`
	AnnotationSelector string `json:"annotationSelector,omitempty"`
}

// Options let a strategic merge patch with a target give its own name or kind to the object.
type Options struct {
	AllowNameChange bool `json:"allowNameChange,omitempty"`
	AllowKindChange bool `json:"allowKindChange,omitempty"`
}

// Check returns what is wrong with an entry, apart from the text of its patch.
func (s Spec) Check() error {
	if (s.Path == "") == (s.Patch == "") {
		return errors.New("a patch needs either path or patch, and not both")
	}
	_, err := s.Target.compile()
	return err
}

type selector struct {
	Target
	identity            *types.SelectorRegex
	labels, annotations labels.Selector
}

// compile returns nil if there is no target.
func (t *Target) compile() (s *selector, err error) {
	if t == nil {
		return nil, nil
	}
	s = &selector{Target: *t}
	id := resid.ResId{Gvk: resid.Gvk{Group: t.Group, Version: t.Version, Kind: t.Kind}, Name: t.Name, Namespace: t.Namespace}
	if s.identity, err = types.NewSelectorRegex(&types.Selector{ResId: id}); err != nil {
		return nil, fmt.Errorf("the target's names are regular expressions, in which .* matches any text: %w", err)
	}
	if s.labels, err = labels.Parse(t.LabelSelector); err != nil {
		return nil, fmt.Errorf("the target's labelSelector is not valid: %w", err)
	}
	if s.annotations, err = labels.Parse(t.AnnotationSelector); err != nil {
		return nil, fmt.Errorf("the target's annotationSelector is not valid: %w", err)
	}
	return s, nil
}
