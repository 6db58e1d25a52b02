package planner

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"dunnage.dev/dunnage/bundle"
	"dunnage.dev/dunnage/internal/engine/work"
	"dunnage.dev/dunnage/internal/finding/code"
	"dunnage.dev/dunnage/internal/finding/tally"
	"dunnage.dev/dunnage/internal/object/catalog"
	"dunnage.dev/dunnage/internal/object/meta"
	"dunnage.dev/dunnage/internal/object/topology"
	"dunnage.dev/dunnage/plan"
)

// pendingKinds groups the items that are to be written and whose kind is not served yet.
func pendingKinds(s *work.State) [][]*work.Item {
	var groups [][]*work.Item
	index := map[schema.GroupVersionKind]int{}
	for _, item := range s.Items {
		if !item.Pending || item.IsHook() && len(s.Runs(item)) == 0 {
			continue
		}
		gvk := item.Want.GroupVersionKind()
		if _, ok := index[gvk]; !ok {
			index[gvk], groups = len(groups), append(groups, nil)
		}
		groups[index[gvk]] = append(groups[index[gvk]], item)
	}
	return groups
}

// checkPending gives one finding for each kind that is not served: a warning if
// something may yet register it, and an error otherwise.
func checkPending(s *work.State) {
	for _, items := range pendingKinds(s) {
		first := items[0]
		if first.Provider != nil {
			continue
		}
		f, ok := judgePending(s, first)
		if ok && f.Severity == plan.Error {
			for _, item := range items {
				item.Action = plan.None
			}
		}
		if !ok || hasUnusableCRD(s, first.Ref) {
			continue
		}
		f.Origin = first.Want.OriginOf("kind")
		for _, item := range items[1:min(len(items), tally.Max+1)] {
			f.Affected = append(f.Affected, item.Ref)
		}
		s.Report(f)
	}
}

// hasUnusableCRD reports whether the bundle defines an object's kind in a CRD that has a finding of its own.
func hasUnusableCRD(s *work.State, ref bundle.Ref) bool {
	return slices.ContainsFunc(s.Items, func(item *work.Item) bool {
		if !meta.IsCRD(item.Ref) || item.Want == nil || item.Target != nil {
			return false
		}
		kind, _, _ := unstructured.NestedString(item.Want.Unstructured.Object, "spec", "names", "kind")
		return kind == ref.Kind && strings.HasSuffix(item.Ref.Name, "."+ref.Group)
	})
}

func judgePending(s *work.State, item *work.Item) (plan.Finding, bool) {
	gvk := item.Want.GroupVersionKind()
	if err := s.Catalog.Down[gvk.Group]; err != nil {
		return item.Finding(plan.Error, code.Unreadable, fmt.Sprintf("the API group %s does not answer: %v", gvk.Group, err),
			"Repair the APIService of that group, and run again"), true
	}
	if meta.BuiltIn(gvk.Group) {
		return builtInNotServed(s, item), true
	}
	missing := fmt.Sprintf("neither the cluster nor the bundle has the kind %s in %s", gvk.Kind, gvk.GroupVersion())
	hint := "Add its CRD to the sources. If a controller registers it at start-up, dunnage capture writes it to a file" + nearest(s, gvk)
	declared := slices.Contains(s.Bundle.RuntimeKinds, gvk.GroupKind())
	registrars := s.Wanted.Registrars()
	if declared && len(registrars) == 0 {
		registrars = s.Wanted.Workloads
	}
	switch {
	case len(registrars) == 0:
		return item.Finding(plan.Error, code.UnknownKind, missing, hint), true
	case topology.AllOff(registrars):
		return item.Finding(plan.Error, code.UnknownKind, fmt.Sprintf("%s, and %s, which could register it, has no replicas", missing, registrars[0].Ref), hint), true
	case s.Sandbox != nil && s.Sandbox.Rehearsal && !anyRuns(s, registrars):
		return item.Finding(plan.Error, code.UnknownKind,
			fmt.Sprintf("%s, and %s, which could register it, is only stood in for", missing, registrars[0].Ref),
			"Start the real controller with --run IMAGE=COMMAND. Or: "+hint), true
	}
	return item.Finding(plan.Warning, code.RuntimeKind,
		fmt.Sprintf("%s; %s may register it, so the run will wait for that", missing, registrars[0].Ref), hint), !declared
}

// anyRuns reports whether one of the workloads has a real program behind it.
func anyRuns(s *work.State, workloads []*topology.Workload) bool {
	return slices.ContainsFunc(workloads, func(w *topology.Workload) bool {
		for _, container := range w.Containers() {
			if !w.Off && (s.Sandbox == nil || s.Sandbox.Runs(container.Image)) {
				return true
			}
		}
		return false
	})
}

func builtInNotServed(s *work.State, item *work.Item) plan.Finding {
	gvk := item.Want.GroupVersionKind()
	summary := fmt.Sprintf("the server does not serve %s in %s", gvk.Kind, gvk.GroupVersion())
	replacement, ok := s.Catalog.Kinds[gvk.GroupKind()]
	for _, kind := range s.Catalog.Stored() {
		if !ok && kind.Kind == gvk.Kind && meta.BuiltIn(kind.Group) {
			replacement, ok = kind, true
		}
	}
	if ok {
		return item.Finding(plan.Error, code.RemovedAPI, summary, "Rewrite it for "+replacement.Resource().GroupVersion().String())
	}
	return item.Finding(plan.Error, code.UnknownKind, summary, "Correct or remove the object"+nearest(s, gvk))
}

// nearest returns a sentence that names the known kind most like this one, if any is.
func nearest(s *work.State, gvk schema.GroupVersionKind) string {
	kinds := slices.Collect(maps.Values(s.Catalog.Kinds))
	for _, item := range s.Items {
		if item.Target != nil {
			kinds = append(kinds, catalog.OfCRD(item.Target))
		}
	}
	slices.SortFunc(kinds, func(a, b catalog.Kind) int { return strings.Compare(a.String(), b.String()) })
	var best catalog.Kind
	least := -1
	for _, kind := range kinds {
		d := 4*distance(strings.ToLower(kind.Kind), strings.ToLower(gvk.Kind)) + min(distance(kind.Group, gvk.Group), 3)
		if least < 0 || d < least {
			best, least = kind, d
		}
	}
	if least < 0 || least/4 > max(2, len(gvk.Kind)/2) {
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
