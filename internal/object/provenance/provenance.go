// Package provenance tells which Helm charts and OLM bundles a bundle was rendered from.
//
// The loaders store their state in bundle.Bundle.Memo, a JSON object with one section for each such source. This package
// defines that layout, and decodes the few fields that code outside the loaders needs.
package provenance

import (
	"path"
	"slices"

	"dunnage.dev/dunnage/bundle"
	"dunnage.dev/dunnage/internal/object/meta"
)

// Provenance lists the sources that a bundle was rendered from. It is empty for plain manifests and kustomizations.
type Provenance struct {
	Charts    []Chart
	Operators []Operator
}

// Chart describes one rendered Helm chart.
type Chart struct {
	// Release is the name of the release that the chart was loaded for.
	Release string `json:"release"`
	// Overrides are the values that came from the command line. They may contain secrets, and must never be shown.
	Overrides map[string]any `json:"overrides"`
	// Encrypted are the values that SOPS had encrypted, in plain text. In a list, nil stands for an item that was not.
	Encrypted map[string]any `json:"encrypted"`
	// LookedUp are the values that the chart has copied out of Secrets which are not its own, in base64.
	LookedUp []string `json:"lookedUp"`
	// Objects has the ObjectName of each object that the chart rendered.
	Objects []string `json:"made"`
}

// Operator describes one rendered OLM bundle.
type Operator struct {
	Kinds []KindName `json:"kinds"`
}

// KindName is what a ClusterServiceVersion calls a kind that it owns.
type KindName struct {
	Group       string `json:"group"`
	Kind        string `json:"kind"`
	DisplayName string `json:"displayName,omitempty"`
	Description string `json:"description,omitempty"`
}

// Parse reads a bundle's memo. It skips the sections of forms that it does not know, and whatever is damaged.
func Parse(stored []byte) Provenance {
	memo, _ := DecodeMemo(stored) // The next load reports a memo that is damaged.
	return Provenance{Charts: Sections[Chart](memo, HelmChart), Operators: Sections[Operator](memo, OLMBundle)}
}

// FromChart reports whether any source of the bundle is a Helm chart.
func (p Provenance) FromChart() bool { return len(p.Charts) > 0 }

// HelmRelease returns the release that the bundle's charts were loaded for, or "" if it has no chart.
func (p Provenance) HelmRelease() string {
	if !p.FromChart() {
		return ""
	}
	return p.Charts[0].Release
}

// KindNames returns the display names that the bundle's operators give to their kinds.
func (p Provenance) KindNames() []KindName {
	var names []KindName
	for _, operator := range p.Operators {
		names = append(names, operator.Kinds...)
	}
	return names
}

// ChartValues returns the Overrides of each chart, so that the secrets among them can be redacted.
func (p Provenance) ChartValues() []map[string]any {
	var values []map[string]any
	for _, chart := range p.Charts {
		values = append(values, chart.Overrides)
	}
	return values
}

// MayHaveGenerated reports whether a chart put a value into a Secret although the user did not give that value.
// The chart's cached random values cannot answer this: a chart that reads its old password back with lookup has none.
func (p Provenance) MayHaveGenerated(secret bundle.Ref, releaseNamespace, value string) bool {
	name := ObjectName(secret, releaseNamespace)
	return value != "" && slices.ContainsFunc(p.Charts, func(chart Chart) bool {
		return slices.Contains(chart.Objects, name) && !meta.HasValue(chart.Overrides, value)
	})
}

// ObjectName identifies an object in a chart's section. It is the same whether or not the object spells out the release's namespace.
func ObjectName(ref bundle.Ref, releaseNamespace string) string {
	if ref.Namespace == releaseNamespace {
		ref.Namespace = ""
	}
	return path.Join(ref.Kind+"."+ref.Group, ref.Namespace, ref.Name)
}
