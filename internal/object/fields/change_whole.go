package fields

import (
	"dunnage.dev/dunnage/internal/object/redact"
	"dunnage.dev/dunnage/plan"
)

// ShowWhole is Show for changes between stored objects, with no value cut short.
func ShowWhole(changes []Change, r *redact.Redactor) (shown []plan.Change) {
	for _, c := range changes {
		shown = append(shown, plan.Change{
			Field: r.Key(c.Field), Before: display(r.Value(c.before.at, c.before.value)), After: display(r.Value(c.after.at, c.after.value)),
		})
	}
	return shown
}
