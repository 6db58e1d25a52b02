package rehearse

import (
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"dunnage.dev/dunnage/bundle"
	"dunnage.dev/dunnage/internal/finding/code"
	"dunnage.dev/dunnage/internal/object/meta"
	"dunnage.dev/dunnage/plan"
)

// garbageCollected reports the copies whose originals the garbage collector would delete after a plan, because the plan
// deletes all their owners. It stops watching those copies.
func (r *rehearsal) garbageCollected(p *plan.Plan) (findings plan.Findings) {
	gone := map[bundle.Ref]bool{}
	for _, s := range p.Steps {
		// A StatefulSet is recreated without deleting its dependents.
		cascades := s.Action == plan.Recreate && !meta.Is(s.Ref, "apps", "StatefulSet")
		if s.Action == plan.Delete || cascades {
			gone[s.Ref] = true
		}
	}
	for more := true; more; {
		before := len(r.witnesses)
		r.witnesses = slices.DeleteFunc(r.witnesses, func(w *witness) bool {
			f, collected := w.collected(gone)
			if collected {
				gone[w.ref], findings = true, append(findings, f)
			}
			return collected
		})
		more = len(r.witnesses) < before
	}
	return findings
}

func (w *witness) collected(gone map[bundle.Ref]bool) (f plan.Finding, _ bool) {
	f = plan.Finding{
		Severity: plan.Error, Code: code.ObjectLost, Ref: w.ref,
		Summary: "the cluster would delete it with its owner, which the upgrade deletes",
		Hint:    "Keep the owner in the bundle, or remove the owner reference first.",
	}
	for _, owner := range w.owners {
		ref := bundle.Ref{Group: schema.FromAPIVersionAndKind(owner.APIVersion, owner.Kind).Group, Kind: owner.Kind, Name: owner.Name}
		// A reference does not say whether the owner has a namespace.
		if !gone[ref] {
			ref.Namespace = w.ref.Namespace
		}
		if !gone[ref] {
			return plan.Finding{}, false
		}
		f.Affected = append(f.Affected, ref)
	}
	if slices.ContainsFunc(w.owners, func(o metav1.OwnerReference) bool { return o.Controller != nil && *o.Controller }) {
		f.Severity, f.Hint = plan.Warning, "A controller made it for that owner, so this may be meant."
	}
	return f, len(w.owners) > 0
}
