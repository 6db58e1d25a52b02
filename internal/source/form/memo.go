package form

import (
	"encoding/json"
	"maps"
	"slices"
	"strings"
)

// ChartKey begins the key under which a chart keeps its part of a bundle's memo.
const ChartKey = "chart/"

// FromChart reports whether the bundle with this memo was rendered from a chart.
func FromChart(memo []byte) bool {
	var parts map[string]json.RawMessage
	_ = json.Unmarshal(memo, &parts) // A bundle of plain files has none.
	for key := range parts {
		if strings.HasPrefix(key, ChartKey) {
			return true
		}
	}
	return false
}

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
