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
// have, or all but a few, which the title names. Otherwise a label that changes on every
// object would bury the changes that matter.
func extractShared(entries []entry) (shared []sharedChanges) {
	var changed []entry
	var common []plan.Change
	counts := map[plan.Change]int{}
	for _, e := range entries {
		changes := e.changes()
		if len(changes) > 0 {
			changed = append(changed, e)
		}
		for _, c := range changes {
			if isLabelOrAnnotation(c) {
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

// countedChange is a change, and the number of objects that have it.
type countedChange struct {
	plan.Change
	count int
}

// foldVersions takes the changes to version labels out of the entries, if many have them, and drops the entries that then say nothing.
func (f *folding) foldVersions() {
	lacksVersion := func(e entry) bool { return !slices.ContainsFunc(e.changes(), isVersionLabel) }
	if len(slices.DeleteFunc(slices.Clone(f.entries), lacksVersion)) < minFolded {
		return
	}
	var kept []entry
	places := map[plan.Change]int{}
	for _, e := range f.entries {
		hadVersion := !lacksVersion(e)
		for i, s := range e.steps {
			for _, c := range s.Changes {
				if !isVersionLabel(c) {
					continue
				}
				if _, placed := places[c]; !placed {
					places[c], f.versions = len(f.versions), append(f.versions, countedChange{Change: c})
				}
				f.versions[places[c]].count++
			}
			e.steps[i].Changes = slices.DeleteFunc(slices.Clone(s.Changes), isVersionLabel)
		}
		s := e.steps[0]
		if hadVersion && !e.phased() && s.Action == plan.Update && len(s.Changes)+len(s.Notes)+len(s.Takes) == 0 {
			f.onlyVersions++
		} else {
			kept = append(kept, e)
		}
	}
	f.entries, f.hides = kept, true
}

// isVersionLabel reports whether a change gives a new value to a label or annotation that only records a version.
// One in a Pod template does not count, since it restarts the Pods.
func isVersionLabel(c plan.Change) bool {
	key := strings.TrimPrefix(strings.TrimPrefix(c.Field, "metadata.labels."), "metadata.annotations.")
	recordsVersion := slices.Contains([]string{"helm.sh/chart", "chart", "version"}, key) || strings.HasSuffix(key, "/version")
	return isLabelOrAnnotation(c) && recordsVersion && c.Before != "" && c.After != "" && c.Diff == ""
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
