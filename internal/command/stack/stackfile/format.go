package stackfile

import (
	"dunnage.dev/dunnage/internal/source/fetch"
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
	// repositories are those of the release's helmfile, with their logins.
	repositories []fetch.Repository
}

type environment struct {
	Context  string              `json:"context,omitempty"`
	Releases map[string]override `json:"releases,omitempty"`
}

// override is what an environment changes in a release. Its own chartOverride is for the release's only chart.
type override struct {
	Enabled *bool `json:"enabled"`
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

func (e *entry) isEnabled() bool { return !isFalse(e.Enabled) }

func isFalse(setting *bool) bool { return setting != nil && !*setting }

func isTrue(setting *bool) bool { return setting != nil && *setting }
