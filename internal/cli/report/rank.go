package report

import (
	"cmp"
	"slices"

	"dunnage.dev/dunnage/bundle"
	"dunnage.dev/dunnage/internal/object/meta"
	"dunnage.dev/dunnage/plan"
)

// consequence orders the details of a plan, from the most consequential.
type consequence int

const (
	destroys consequence = iota
	changesAccess
	changesPods
	rewritesData
	tightensCRD
	changesObject
	changesConfigMap
	// createsOrRuns is for the rest, which stay in the order of the run.
	createsOrRuns
)

// importanceOf says when an entry gets room in a comment. A new webhook or NetworkPolicy comes late in the details, but is never
// left out for the sake of a long ConfigMap.
func importanceOf(e entry, c consequence) importance {
	ref := e.steps[0].Ref
	if c <= tightensCRD || controlsAccess(ref) || meta.IsSecret(ref) || meta.IsWorkload(ref) {
		return dangerous
	}
	return ordinary
}

// ranking returns a function that gives each entry of a plan its consequence.
func ranking(summary *plan.Effects) func(entry) consequence {
	known := map[bundle.Ref]consequence{}
	if summary != nil {
		for _, change := range summary.CRDs {
			known[meta.CRDRef(change.CRD)] = tightensCRD
		}
		for _, rewrite := range summary.Rewrites {
			if !meta.Is(rewrite.Ref, "", "ConfigMap") {
				known[rewrite.Ref] = rewritesData
			}
		}
		for _, rollout := range summary.Workloads {
			known[rollout.Ref] = changesPods
		}
	}
	return func(e entry) consequence {
		action, ref := e.action(), e.steps[0].Ref
		takesObjects := action != plan.RunHook && len(e.steps[0].Takes) > 0
		switch {
		case takesObjects, slices.Contains([]plan.Action{plan.Backup, plan.Delete, plan.Orphan, plan.Recreate}, action):
			return destroys
		case !slices.Contains([]plan.Action{plan.Update, plan.Adopt, plan.Restore}, action):
			return createsOrRuns
		case controlsAccess(ref):
			return changesAccess
		case meta.Is(ref, "", "ConfigMap"):
			return changesConfigMap
		}
		return cmp.Or(known[ref], changesObject)
	}
}

// controlsAccess reports whether an object decides who may do or reach something. A Namespace does so by its labels.
func controlsAccess(ref bundle.Ref) bool {
	return ref.Group == meta.RBAC || ref.Group == meta.Admission || meta.IsAPIService(ref) ||
		meta.Is(ref, "", "ServiceAccount", "Namespace") || meta.Is(ref, "networking.k8s.io", "NetworkPolicy")
}
