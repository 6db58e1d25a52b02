package manifest

import (
	"sync/atomic"

	"dunnage.dev/dunnage/bundle"
	"dunnage.dev/dunnage/internal/finding/code"
	"dunnage.dev/dunnage/internal/source/limit"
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
	var budget atomic.Int64
	budget.Store(limit.AliasBytes + limit.AliasFactor*int64(len(file.Data)))
	var all []Settings
	var findings plan.Findings
	for _, d := range split(&file, limit.Documents) {
		value, ok := d.decode(&budget)
		if fields, isMap := value.(map[string]any); isMap {
			all = append(all, Settings{fields, func(field string) bundle.Origin { return d.origin(d.locate(field)) }})
		} else if ok && value != nil {
			d.report(d.start, plan.Finding{
				Code: code.InvalidSyntax, Summary: "is " + describe(value) + ", and must be a map", Hint: `Write it as lines of "key: value".`,
			})
		}
		findings = append(findings, d.findings...)
	}
	return all, findings
}
