package helm

import (
	"slices"
	"strings"

	"dunnage.dev/dunnage/bundle"
	"dunnage.dev/dunnage/internal/finding/code"
	"dunnage.dev/dunnage/internal/object/meta"
	"dunnage.dev/dunnage/plan"
)

// dropCopies keeps one form of an object that the chart gives in several, and warns of the others. Helm installs such a chart,
// and the planner would refuse it. Copies that are the same are left for the planner to merge.
func (r *Release) dropCopies(out *rendering) {
	winners := map[string]bundle.Object{}
	for _, o := range out.objects {
		if o.GetName() == "" || hookOf(o) != nil {
			continue
		}
		name := r.nameOf(o.Ref())
		if earlier, seen := winners[name]; !seen || replaces(o, earlier) {
			winners[name] = o
		}
	}
	out.objects = slices.DeleteFunc(out.objects, func(o bundle.Object) bool {
		winner, found := winners[r.nameOf(o.Ref())]
		if !found || winner.Unstructured == o.Unstructured || !standsInFor(winner, o) {
			return false
		}
		out.findings = append(out.findings, plan.Finding{
			Severity: plan.Warning, Code: code.Duplicate, Ref: o.Ref(), Origin: o.Origin,
			Summary: "differs from the copy in " + winner.Origin.String() + ", which is used", Hint: "Keep one.",
		})
		return true
	})
}

// replaces reports whether a later copy wins. Helm applies the templates last. Of the crds/ folders it takes the parent's first.
func replaces(later, earlier bundle.Object) bool {
	depth := func(o bundle.Object) int { return strings.Count(o.Origin.File, "/charts/") }
	return later.ChartFolder == bundle.ChartTemplates || depth(later) < depth(earlier)
}

// standsInFor reports whether an object of the release can take the place of a different copy. That copy may be a hook, such as
// the ServiceAccount that a pre-install Job needs: a hook's Job waits for the release's own objects that it uses.
func standsInFor(winner, other bundle.Object) bool {
	hook := hookOf(other)
	if hook == nil {
		return textOf(winner) != textOf(other)
	}
	return !meta.IsWorkload(other.Ref()) && !slices.Contains(hook.Phases, "post-delete")
}
