package planner

import (
	"slices"

	"dunnage.dev/dunnage/bundle"
	"dunnage.dev/dunnage/internal/engine/model"
	"dunnage.dev/dunnage/internal/finding/code"
	"dunnage.dev/dunnage/internal/object/meta"
	"dunnage.dev/dunnage/plan"
)

// IsTest reports whether an object is a hook that a test run creates. "test-success" is the event's name in Helm 2.
func IsTest(object bundle.Object) bool {
	hints, _ := meta.HintsOf(object) // Resolve reports a bad hint.
	return hints.Hook != nil && slices.ContainsFunc(hints.Hook.Phases, func(phase string) bool {
		return phase == "test" || phase == "test-success"
	})
}

// ResolveTests is Resolve for a request whose bundle has only test hooks. The release's other objects are left alone.
// The tests become the pre hooks of a run that writes nothing else, and so get the same checks, order and delete policies.
func ResolveTests(request model.Request, cluster model.Cluster) *model.Desired {
	d := Resolve(request, cluster)
	d.HookEvent = string(plan.OpTest)
	for _, item := range d.Items {
		isOrdinaryObject := item.Entry != nil && !item.Entry.Hook
		if item.IsHook() && isOrdinaryObject {
			// Helm would delete the object to create the hook. The tests can use a ServiceAccount, say, as the release has it.
			if meta.IsWorkload(item.Ref) {
				d.Findings = append(d.Findings, item.Finding(plan.Error, code.DuplicateConflict,
					"is a test hook, and would replace the release's object of the same name", "Rename the test"))
			}
			item.Desired, item.Hooks = nil, nil
		}
		item.LeftAlone = item.Desired == nil
		if item.IsHook() {
			item.Hooks = item.Hooks[:1]
			item.Hooks[0].Hook.Phases = []string{"pre-" + d.HookEvent}
		}
	}
	return d
}

// keepTestLeftovers keeps the objects that tests have left from making an unchanged release look changed. They are the
// only hooks that the record has and the latest bundle lacks. The next change removes them, and so does a delete.
func (r *resolver) keepTestLeftovers() {
	if !r.Recorded || r.Uninstalls || r.EndsRelease || r.DiffersFromLatest() {
		return
	}
	for _, item := range r.Items {
		if item.Leaving() && item.Entry != nil && item.Entry.Hook {
			item.LeftAlone = true
		}
	}
}
