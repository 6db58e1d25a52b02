package provenance

import (
	"encoding/json"
	"path"
	"slices"
	"strings"

	"dunnage.dev/dunnage/bundle"
	"dunnage.dev/dunnage/internal/object/meta"
)

// Charts is what the charts of a bundle made, and from which values.
type Charts []chart

type chart struct {
	Made      []string `json:"made"`
	Overrides any      `json:"overrides"`
}

// ChartsOf reads the charts' parts of a memo.
func ChartsOf(memo []byte) (charts Charts) {
	var parts map[string]chart
	_ = json.Unmarshal(memo, &parts) // A bundle of plain files has none.
	for key, part := range parts {
		if strings.HasPrefix(key, ChartKey) {
			charts = append(charts, part)
		}
	}
	return charts
}

// MayHaveGenerated reports whether a chart put a value into a Secret that the user did not give. The draws of the
// last run cannot tell: a chart that finds its old value with lookup draws none. The namespace is the release's.
func (charts Charts) MayHaveGenerated(secret bundle.Ref, namespace, value string) bool {
	if secret.Namespace == namespace {
		secret.Namespace = ""
	}
	name := path.Join(secret.Kind+"."+secret.Group, secret.Namespace, secret.Name)
	madeUnasked := func(c chart) bool { return slices.Contains(c.Made, name) && !meta.HasValue(c.Overrides, value) }
	return value != "" && slices.ContainsFunc(charts, madeUnasked)
}
