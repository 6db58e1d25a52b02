package manifest

import (
	"dunnage.dev/dunnage/bundle"
	"dunnage.dev/dunnage/internal/finding/code"
	"dunnage.dev/dunnage/plan"
)

// Settings is one document of a file that contains no objects, such as a chart's values.
type Settings struct {
	Fields map[string]any
	// Locate returns the place of a field, as in bundle.Object.
	Locate func(field string) bundle.Origin
}

// ParseSettings returns the documents of a file, each of which must be a map.
func ParseSettings(file File) ([]Settings, plan.Findings) {
	documents, findings := ParseValues(file)
	var all []Settings
	for _, d := range documents {
		if fields, isMap := d.Content.(map[string]any); isMap {
			all = append(all, Settings{fields, d.Locate})
			continue
		}
		findings = append(findings, plan.Finding{
			Severity: plan.Error, Code: code.InvalidSyntax, Origin: d.Locate(""),
			Summary: "is " + describe(d.Content) + ", and must be a map", Hint: `Write it as lines of "key: value".`,
		})
	}
	return all, findings
}
