package stackfile

import (
	"fmt"
	"strings"

	"dunnage.dev/dunnage/internal/source/fetch"
	"dunnage.dev/dunnage/internal/source/patch"
	"dunnage.dev/dunnage/internal/source/project"
	"dunnage.dev/dunnage/plan"
)

// document is a stack file. docs/stack.schema.json describes the same.
type document struct {
	Name         string                 `json:"name,omitempty"`
	Releases     []*entry               `json:"releases"`
	Environments map[string]environment `json:"environments,omitempty"`
}

// entry is one release.
type entry struct {
	Name      string            `json:"name"`
	Namespace string            `json:"namespace,omitempty"`
	Labels    map[string]string `json:"labels,omitempty"`
	Needs     []string          `json:"needs,omitempty"`
	Enabled   *bool             `json:"enabled,omitempty"`
	Timeout   string            `json:"timeout,omitempty"`
	Wait      *bool             `json:"wait,omitempty"`
	Hooks     *bool             `json:"hooks,omitempty"`
	Allow     []string          `json:"allow,omitempty"`
	project.Project

	at place
	// inDefaultNamespace is set if Namespace is not the release's own choice.
	inDefaultNamespace bool
	// namespaceIsOpen is set if neither the file nor the command has named a namespace, so that Namespace is only "default".
	namespaceIsOpen bool
	// patchPlaces has, by their index, the places of patches that are not written in the release's own list.
	patchPlaces map[int]place
	// repositories are those of the release's helmfile, with their logins.
	repositories []fetch.Repository
}

type environment struct {
	Context  string              `json:"context,omitempty"`
	Releases map[string]override `json:"releases,omitempty"`
}

// override is what an environment changes in a release. Its own chartOverride is for the release's only chart.
type override struct {
	Enabled *bool        `json:"enabled"`
	Patches []patch.Spec `json:"patches"`
	chartOverride
	// Sources goes by each source's releaseName or location.
	Sources map[string]chartOverride `json:"sources"`
}

type chartOverride struct {
	Version    string         `json:"version"`
	ValueFiles []string       `json:"valueFiles"`
	Values     map[string]any `json:"values"`
}

func (e *entry) id() plan.Release { return plan.Release{Namespace: e.Namespace, Name: e.Name} }

// addPatch appends a patch of an environment or a helmfile.
func (e *entry) addPatch(spec patch.Spec, at place) {
	if e.patchPlaces == nil {
		e.patchPlaces = map[int]place{}
	}
	e.patchPlaces[len(e.Patches)] = at
	e.Patches = append(e.Patches, spec)
}

// placeOf returns the place of a field of the entry's project.
func (e *entry) placeOf(field string) place {
	for i, at := range e.patchPlaces {
		if rest, ok := strings.CutPrefix(field, fmt.Sprintf("patches[%d]", i)); ok {
			return at.key(strings.TrimPrefix(rest, "."))
		}
	}
	return e.at.key(field)
}

func (e *entry) isEnabled() bool { return !isFalse(e.Enabled) }

func isFalse(setting *bool) bool { return setting != nil && !*setting }

func isTrue(setting *bool) bool { return setting != nil && *setting }
