package helm

import (
	"slices"
	"strconv"
	"strings"

	"k8s.io/apimachinery/pkg/util/validation"

	"dunnage.dev/dunnage/bundle"
	"dunnage.dev/dunnage/internal/finding/code"
	"dunnage.dev/dunnage/internal/object/meta"
	"dunnage.dev/dunnage/plan"
)

// numberHooks gives a name of its own to a hook's Job or Pod that has the name of a different one. Helm runs both,
// since it deletes the first to create the second. The number also keeps their order.
func (r *Release) numberHooks(out *rendering) {
	named := map[string][]bundle.Object{}
	for _, o := range out.objects {
		if hookOf(o) == nil {
			named[r.nameOf(o.Ref())] = append(named[r.nameOf(o.Ref())], o)
		}
	}
	for _, o := range out.objects {
		hook, given := hookOf(o), o.GetName()
		runsOnce := meta.Is(o.Ref(), "batch", "Job") || meta.Is(o.Ref(), "", "Pod")
		if hook == nil || given == "" || !runsOnce {
			continue
		}
		isOwnPhase := func(phase string) bool { return slices.Contains(hook.Phases, phase) }
		clashes := func(other bundle.Object) bool {
			competes := hookOf(other) == nil || slices.ContainsFunc(hookOf(other).Phases, isOwnPhase)
			return competes && contentOf(other) != contentOf(o)
		}
		for number := 2; slices.ContainsFunc(named[r.nameOf(o.Ref())], clashes); number++ {
			suffix := "-" + strconv.Itoa(number)
			// A Job's name becomes a label value.
			o.SetName(given[:min(len(given), validation.DNS1123LabelMaxLength-len(suffix))] + suffix)
		}
		named[r.nameOf(o.Ref())] = append(named[r.nameOf(o.Ref())], o)
		if o.GetName() != given {
			out.findings = append(out.findings, plan.Finding{
				Severity: plan.Warning, Code: code.Duplicate, Ref: o.Ref(), Origin: o.Origin,
				Summary: "is a hook that has the name of another " + o.GetKind() + ", " + given + ", and so runs as " + o.GetName(),
				Hint:    "Give each its own name.",
			})
		}
	}
}

// dropCopies keeps one form of an object that the chart gives in several, and warns of the others. Helm installs such a chart,
// and the planner would refuse it. Copies that are the same are left for the planner to merge.
func (r *Release) dropCopies(out *rendering) {
	// A hook competes with the hooks of the same events.
	slotOf := func(o bundle.Object) string {
		if hook := hookOf(o); hook != nil {
			return r.nameOf(o.Ref()) + " " + strings.Join(hook.Phases, ",")
		}
		return r.nameOf(o.Ref())
	}
	winners := map[string]bundle.Object{}
	for _, o := range out.objects {
		if earlier, seen := winners[slotOf(o)]; !seen || replaces(o, earlier) {
			winners[slotOf(o)] = o
		}
	}
	out.objects = slices.DeleteFunc(out.objects, func(o bundle.Object) bool {
		winner, isInRelease := winners[r.nameOf(o.Ref())]
		if !isInRelease {
			winner = winners[slotOf(o)]
		}
		if o.GetName() == "" || winner.Unstructured == o.Unstructured || !standsInFor(winner, o) {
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

// standsInFor reports whether an object can take the place of a different copy. That copy may be a hook, such as
// the ServiceAccount that a pre-install Job needs: a hook's Job waits for the release's own objects that it uses.
func standsInFor(winner, other bundle.Object) bool {
	hook := hookOf(other)
	switch {
	case contentOf(winner) == contentOf(other):
		return false
	case hook == nil:
		return true
	case meta.IsWorkload(other.Ref()):
		return false // Helm would run both, so leaving one out could skip a migration.
	}
	return hookOf(winner) != nil || !slices.Contains(hook.Phases, "post-delete")
}
