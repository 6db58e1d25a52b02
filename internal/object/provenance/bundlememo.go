// Package provenance reads what others than the loaders may know of a bundle's
// memo, which is a JSON object with a part for each chart and OLM bundle.
package provenance

import (
	"bytes"
	"encoding/json"
	"maps"
	"slices"
	"strings"
)

// ChartKey begins the key under which a chart keeps its part of a bundle's memo.
const ChartKey = "chart/"

// HelmRelease returns the release that a bundle's charts were rendered for, or "" if it has none.
func HelmRelease(memo []byte) string {
	var parts map[string]struct {
		Release string `json:"release"`
	}
	_ = json.Unmarshal(memo, &parts) // A bundle of plain files has none.
	for key, part := range parts {
		if strings.HasPrefix(key, ChartKey) {
			return part.Release
		}
	}
	return ""
}

// FromChart reports whether the bundle with this memo was rendered from a chart.
// It is asked for each object, and need not parse: the keys are sorted, and a chart's come first.
func FromChart(memo []byte) bool { return bytes.HasPrefix(memo, []byte(`{"`+ChartKey)) }

// KindName is what a ClusterServiceVersion calls a kind that it owns.
type KindName struct {
	Group       string `json:"group"`
	Kind        string `json:"kind"`
	DisplayName string `json:"displayName,omitempty"`
	Description string `json:"description,omitempty"`
}

// KindNames returns those of the OLM bundles that a memo is from, and nothing else of it.
func KindNames(memo []byte) (names []KindName) {
	var parts map[string]struct {
		Kinds []KindName `json:"kinds"`
	}
	_ = json.Unmarshal(memo, &parts) // A bundle of plain files has none.
	for _, key := range slices.Sorted(maps.Keys(parts)) {
		names = append(names, parts[key].Kinds...)
	}
	return names
}

// ChartValues returns the values that the command line gave to each chart. They are for finding secrets, and never to be shown.
func ChartValues(memo []byte) (values []map[string]any) {
	var parts map[string]struct {
		Overrides map[string]any `json:"overrides"`
	}
	_ = json.Unmarshal(memo, &parts) // A bundle of plain files has none.
	for _, part := range parts {
		values = append(values, part.Overrides)
	}
	return values
}
