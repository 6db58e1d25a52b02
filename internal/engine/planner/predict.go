package planner

import (
	"slices"
	"strings"

	crdschema "dunnage.dev/dunnage/internal/crd/schema"
	"dunnage.dev/dunnage/internal/engine/model"
	"dunnage.dev/dunnage/internal/object/fields"
	"dunnage.dev/dunnage/plan"
)

// predictedChanges returns what an update changes, as far as that is known without a dry run. A value that the server fills in
// or respells, such as the default in a list that the apply replaces, is no change.
func predictedChanges(d *model.Decisions, item *model.Item) []fields.Change {
	predicted := fields.Predict(fields.WithUpgradedManagedFields(item.Live, item.Action == plan.Adopt), item.Body)
	changes := fields.Diff(item.Live, predicted)
	mayBeFalse := func(c fields.Change) bool {
		return !strings.HasPrefix(c.Field, "metadata.labels.") && !strings.HasPrefix(c.Field, "metadata.annotations.")
	}
	if !slices.ContainsFunc(changes, mayBeFalse) {
		return changes
	}
	crd := d.Definition(item)
	if crd != nil {
		return fields.Diff(crdschema.WithDefaults(crd, item.Live), crdschema.WithDefaults(crd, predicted))
	}
	return fields.Diff(fields.AsStored(item.Live), fields.AsStored(predicted))
}
