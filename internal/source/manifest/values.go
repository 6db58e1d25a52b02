package manifest

import (
	"sync/atomic"

	"dunnage.dev/dunnage/bundle"
	"dunnage.dev/dunnage/internal/source/limit"
	"dunnage.dev/dunnage/plan"
)

// Value is one document of any type, such as the list of a JSON patch.
type Value struct {
	Content any
	// Locate returns the place of a field, as in bundle.Object.
	Locate func(field string) bundle.Origin
}

// ParseValues returns the documents of a file that are not empty.
func ParseValues(file File) (all []Value, findings plan.Findings) {
	var budget atomic.Int64
	budget.Store(limit.AliasBytes + limit.AliasFactor*int64(len(file.Data)))
	for _, d := range split(&file, limit.Documents) {
		content, ok := d.decode(&budget)
		if ok && content != nil {
			all = append(all, Value{content, func(field string) bundle.Origin { return d.origin(d.locate(field)) }})
		}
		findings = append(findings, d.findings...)
	}
	return all, findings
}
