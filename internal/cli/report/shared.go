package report

import (
	"fmt"
	"slices"
	"strings"

	"dunnage.dev/dunnage/plan"
)

// sharedChanges are changes to labels and annotations that are the same in one set of objects.
type sharedChanges struct {
	title   string
	changes []plan.Change
}

// extractShared removes from the entries, and returns, the changes to labels and annotations that all changed objects
// have, or all but a few, which the title names. Otherwise a label with the chart's version, which changes on every
// object, would bury the changes that matter.
func extractShared(entries []entry) (shared []sharedChanges) {
	var changed []entry
	var common []plan.Change
	counts := map[plan.Change]int{}
	for _, e := range entries {
		changes := e.changes()
		if len(changes) > 0 {
			changed = append(changed, e)
		}
		for i, c := range changes {
			if isLabelOrAnnotation(c) && slices.Index(changes, c) == i {
				counts[c]++
				if counts[c] == minFolded {
					common = append(common, c)
				}
			}
		}
	}
	common = slices.DeleteFunc(common, func(c plan.Change) bool { return len(changed)-counts[c] > foldedShown })
	for _, c := range common {
		title := sharedTitle(changed, c)
		i := slices.IndexFunc(shared, func(s sharedChanges) bool { return s.title == title })
		if i < 0 {
			i, shared = len(shared), append(shared, sharedChanges{title: title})
		}
		shared[i].changes = append(shared[i].changes, c)
	}
	for _, e := range changed {
		for i, s := range e.steps {
			e.steps[i].Changes = slices.DeleteFunc(slices.Clone(s.Changes), func(c plan.Change) bool { return slices.Contains(common, c) })
		}
	}
	return shared
}

func isLabelOrAnnotation(c plan.Change) bool {
	return strings.HasPrefix(c.Field, "metadata.labels") || strings.HasPrefix(c.Field, "metadata.annotations")
}

func (e entry) changes() (all []plan.Change) {
	for _, s := range e.steps {
		all = append(all, s.Changes...)
	}
	return all
}

func sharedTitle(changed []entry, c plan.Change) string {
	var lacking []string
	for _, e := range changed {
		if !slices.Contains(e.changes(), c) {
			lacking = append(lacking, e.subject())
		}
	}
	title := fmt.Sprintf("In all %d objects whose fields change", len(changed))
	if len(lacking) > 0 {
		title += ", but for " + strings.Join(lacking, ", ")
	}
	return title + ":"
}
