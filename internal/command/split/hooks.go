package split

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"dunnage.dev/dunnage/internal/engine/model"
	"dunnage.dev/dunnage/internal/finding/code"
	"dunnage.dev/dunnage/internal/finding/tally"
	"dunnage.dev/dunnage/plan"
)

// withoutHooks returns the objects to write. A hook that Helm creates during an
// install stays, since the rest may need what it makes. Any other hook would run at
// the wrong time: a pre-delete hook, for example, would clean up a release that is just being installed.
func withoutHooks(items []*model.DesiredItem, none bool) (objects []*model.DesiredObject, _ plan.Findings) {
	var kept, left tally.Objects
	var phases []string
	for _, item := range items {
		desired := item.Desired
		if item.IsHook() {
			desired = cmp.Or(item.HookAt("pre-install"), item.HookAt("post-install"))
		}
		switch {
		case !item.IsHook():
		case none:
			continue
		case desired == nil:
			left.Add(item.Ref, "")
			phases = append(phases, item.Desired.Hook.Phases...)
			continue
		default:
			kept.Add(item.Ref, "")
		}
		objects = append(objects, desired)
	}
	slices.Sort(phases)
	return objects, slices.Concat(
		left.Finding(plan.Finding{Severity: plan.Warning, Code: code.HookLeftOut,
			Summary: fmt.Sprintf("left out %s of Helm's %s hooks, which would run at once outside Helm",
				tally.Of(left.Count(), "object"), strings.Join(slices.Compact(phases), ", ")),
			Hint: "What they do at those times is now up to you"}),
		kept.Finding(plan.Finding{Severity: plan.Warning, Code: code.HookKept,
			Summary: fmt.Sprintf("wrote %s of Helm's install hooks, which kubectl and Flux create with the rest and do not delete",
				tally.Of(kept.Count(), "object")),
			Hint: "A Job among them runs once, and must be deleted before it can change. --no-hooks leaves them out"}),
	)
}
