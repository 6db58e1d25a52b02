package planner

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"dunnage.dev/dunnage/bundle"
	"dunnage.dev/dunnage/internal/engine/impact"
	"dunnage.dev/dunnage/internal/engine/model"
	"dunnage.dev/dunnage/internal/finding/code"
	"dunnage.dev/dunnage/internal/object/catalog"
	"dunnage.dev/dunnage/internal/object/meta"
	"dunnage.dev/dunnage/internal/object/topology"
	"dunnage.dev/dunnage/plan"
)

// pendingKinds groups the items that are to be written and whose kind is not served yet.
func pendingKinds(d *model.Decisions) [][]*model.Item {
	return impact.GroupBy(d.Items, func(item *model.Item) (schema.GroupVersionKind, bool) {
		if !item.KindPending {
			return schema.GroupVersionKind{}, false
		}
		isWritten := !item.IsHook() || len(d.HookForms(item)) > 0
		return item.Desired.GroupVersionKind(), isWritten
	})
}

// checkPendingKinds gives one finding for each kind that is not served: a warning if
// something may yet register it, and an error otherwise.
func checkPendingKinds(d *model.Decisions) {
	for _, items := range pendingKinds(d) {
		first := items[0]
		if first.Provider != nil {
			continue
		}
		f, worthReporting := pendingKindFinding(d, first)
		if f.Severity == plan.Error {
			for _, item := range items {
				item.Action = plan.None
			}
		}
		if !worthReporting || hasUnusableCRD(d, first.Ref) {
			continue
		}
		f.Origin, f.Affected = first.Desired.OriginOf("kind"), refsAfterFirst(items)
		report(d, f)
	}
}

// hasUnusableCRD reports whether the bundle defines an object's kind in a CRD that has a finding of its own.
func hasUnusableCRD(d *model.Decisions, ref bundle.Ref) bool {
	return slices.ContainsFunc(d.Items, func(item *model.Item) bool {
		if !meta.IsCRD(item.Ref) || item.Desired == nil || item.FinalCRD != nil {
			return false
		}
		kind, _, _ := unstructured.NestedString(item.Desired.Unstructured.Object, "spec", "names", "kind")
		return kind == ref.Kind && strings.HasSuffix(item.Ref.Name, "."+ref.Group)
	})
}

// pendingKindFinding says whether anything may register an item's kind. A warning is not worth reporting if the bundle declares the kind.
func pendingKindFinding(d *model.Decisions, item *model.Item) (f plan.Finding, worthReporting bool) {
	gvk := item.Desired.GroupVersionKind()
	if err := d.Catalog.Down[gvk.Group]; err != nil {
		return item.Finding(plan.Error, code.Unreadable, fmt.Sprintf("the API group %s does not answer: %v", gvk.Group, err),
			"Repair the APIService of that group, and run again"), true
	}
	if meta.BuiltIn(gvk.Group) {
		return builtInNotServed(d, item), true
	}
	missing := fmt.Sprintf("neither the cluster nor the bundle has the kind %s in %s", gvk.Kind, gvk.GroupVersion())
	hint := "Add its CRD to the sources. If a controller registers it at start-up, dunnage capture writes it to a file" + suggestKind(d, gvk)
	declared := d.Declares(gvk.GroupKind())
	registrars, definers := d.TopologyAfter.Registrars(), d.TopologyAfter.Definers(gvk.Kind)
	// A rehearsal has only the bundle's controllers. Any other cluster may have one of another release, such as Gatekeeper.
	othersMayRegister := len(registrars) == 0 && !d.Runtime.Unattended
	if declared && len(registrars) == 0 {
		registrars = d.TopologyAfter.Workloads
	}
	switch {
	case othersMayRegister && declared, slices.Contains(d.Expected.RuntimeKinds, gvk.GroupKind()):
		return plan.Finding{Severity: plan.Warning}, false
	case othersMayRegister && len(definers) > 0:
		summary := fmt.Sprintf("%s; the controller of %s may register it, so the run will wait for that", missing, definers[0])
		return item.Finding(plan.Warning, code.RuntimeKind, summary, "Declare the kind under runtimeKinds in dunnage.yaml"), true
	case othersMayRegister:
		hint = "Add its CRD to the sources. If a controller registers it, declare it under runtimeKinds in dunnage.yaml, " +
			"or have dunnage capture write it to a file" + suggestKind(d, gvk)
		return item.Finding(plan.Error, code.UnknownKind, missing, hint), true
	case len(registrars) == 0:
		return item.Finding(plan.Error, code.UnknownKind, missing, hint), true
	case topology.AllScaledToZero(registrars):
		summary := fmt.Sprintf("%s, and %s, which could register it, has no replicas", missing, registrars[0].Ref)
		return item.Finding(plan.Error, code.UnknownKind, summary, hint), true
	case d.Runtime.NeverRuns(registrars):
		summary := fmt.Sprintf("%s, and %s, which could register it, does not really run here", missing, registrars[0].Ref)
		return item.Finding(plan.Error, code.UnknownKind, summary, d.Runtime.HowToRun+". Or: "+hint), true
	}
	return item.Finding(plan.Warning, code.RuntimeKind,
		fmt.Sprintf("%s; %s may register it, so the run will wait for that", missing, registrars[0].Ref), hint), !declared
}

func builtInNotServed(d *model.Decisions, item *model.Item) plan.Finding {
	gvk := item.Desired.GroupVersionKind()
	summary := fmt.Sprintf("the server does not serve %s in %s", gvk.Kind, gvk.GroupVersion())
	replacement, ok := d.Catalog.Kinds[gvk.GroupKind()]
	for _, kind := range d.Catalog.Stored() {
		if !ok && kind.Kind == gvk.Kind && meta.BuiltIn(kind.Group) {
			replacement, ok = kind, true
		}
	}
	if ok {
		return item.Finding(plan.Error, code.RemovedAPI, summary, "Rewrite it for "+replacement.Resource().GroupVersion().String())
	}
	return item.Finding(plan.Error, code.UnknownKind, summary, "Correct or remove the object"+suggestKind(d, gvk))
}

// suggestKind returns the end of a hint that names the known kind most like this one, or "" if none is close.
func suggestKind(d *model.Decisions, gvk schema.GroupVersionKind) string {
	kinds := slices.Collect(maps.Values(d.Catalog.Kinds))
	for _, item := range d.Items {
		if item.FinalCRD != nil {
			kinds = append(kinds, catalog.OfCRD(item.FinalCRD))
		}
	}
	slices.SortFunc(kinds, func(a, b catalog.Kind) int { return strings.Compare(a.String(), b.String()) })
	// A typo in the kind's name outweighs any difference in the group, which only breaks ties.
	const kindWeight = 4
	var best catalog.Kind
	bestScore := -1
	for _, kind := range kinds {
		kindDistance := distance(strings.ToLower(kind.Kind), strings.ToLower(gvk.Kind))
		score := kindWeight*kindDistance + min(distance(kind.Group, gvk.Group), kindWeight-1)
		if bestScore < 0 || score < bestScore {
			best, bestScore = kind, score
		}
	}
	if bestScore < 0 || bestScore/kindWeight > max(2, len(gvk.Kind)/2) {
		return ""
	}
	return fmt.Sprintf(". The nearest known kind is %s in %s", best.Kind, best.Resource().GroupVersion())
}

// distance is the Levenshtein distance.
func distance(a, b string) int {
	row := make([]int, len(b)+1)
	for j := range row {
		row[j] = j
	}
	for i := range len(a) {
		diagonal := row[0]
		row[0]++
		for j := range len(b) {
			if a[i] != b[j] {
				diagonal++
			}
			diagonal, row[j+1] = row[j+1], min(diagonal, row[j]+1, row[j+1]+1)
		}
	}
	return row[len(b)]
}
