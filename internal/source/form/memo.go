package form

import (
	"encoding/json"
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
