package report

import (
	"fmt"
	"slices"
	"strings"

	"dunnage.dev/dunnage/bundle"
	"dunnage.dev/dunnage/internal/finding/tally"
	"dunnage.dev/dunnage/plan"
)

const (
	// longList is the number of objects up to which each has a line of its own.
	longList = 50
	// minFolded is the least number of objects that are folded into one entry.
	minFolded = 6
	// foldedShown is how many objects a folded entry names, unless it removes them.
	foldedShown = 3
)

// groupBy groups the items that have the same key, and puts each group in the place of its first item. Items stay on
// their own if their key is empty, or if their group would be smaller than least says.
func groupBy[T any](items []T, least func(T) int, key func(T) string) [][]T {
	keys := make([]string, len(items))
	members := map[string][]T{}
	for i, item := range items {
		keys[i] = key(item)
		members[keys[i]] = append(members[keys[i]], item)
	}
	var groups [][]T
	placed := map[string]bool{}
	for i, item := range items {
		switch k := keys[i]; {
		case k == "" || len(members[k]) < least(item):
			groups = append(groups, []T{item})
		case !placed[k]:
			groups, placed[k] = append(groups, members[k]), true
		}
	}
	return groups
}

// foldEntries makes one entry of the objects of a long plan that would read the
// same but for their names. No change to a field is left out.
func foldEntries(entries []entry) []entry {
	if len(entries) <= longList {
		return entries
	}
	var folded []entry
	for _, group := range groupBy(entries, func(entry) int { return minFolded }, entry.foldKey) {
		first := group[0]
		if len(group) > 1 {
			for _, e := range group {
				first.alike = append(first.alike, e.steps[0].Ref)
			}
		}
		folded = append(folded, first)
	}
	return folded
}

// foldKey is equal for entries that would be printed alike, apart from their names. It is empty for one that is never folded.
func (e entry) foldKey() string {
	s := e.steps[0]
	if e.phased() || s.Ref.Name == "" {
		return ""
	}
	return fmt.Sprintf("%q %q %q %q %q %v", s.Action, s.Ref.GroupKind(), e.remark(), s.Notes, s.Changes, s.Takes)
}

// members names the objects of a folded entry: all of them, if they are to be removed.
func (e entry) members() []string {
	names := make([]string, len(e.alike))
	for i, ref := range e.alike {
		names[i] = strings.TrimPrefix(ref.Namespace+"/"+ref.Name, "/")
	}
	if slices.Contains([]plan.Action{plan.Delete, plan.Orphan, plan.Recreate}, e.action()) {
		return names
	}
	return abridged(names, foldedShown)
}

// foldFindings puts together the findings that say the same of different objects.
func foldFindings(findings plan.Findings) [][]plan.Finding {
	return groupBy(findings, func(f plan.Finding) int {
		if f.Severity == plan.Unchecked {
			return 2
		}
		return minFolded
	}, func(f plan.Finding) string {
		if f.Ref == (bundle.Ref{}) || len(f.Affected) > 0 {
			return ""
		}
		return fmt.Sprintf("%q %q %q %q %q", f.Severity, f.Code, f.Summary, f.Details, f.Hint)
	})
}

// folded writes findings that differ only in their objects. An error keeps
// each object's place, since that is where the reader has to go.
func (p *page) folded(group []plan.Finding) {
	first := group[0]
	p.prose(indent, label(first), plain.of(" each of "), bold.of(tally.Of(len(group), "object")), plain.of(": "+first.Summary))
	for _, detail := range first.Details {
		p.block(indent, plain, detail)
	}
	names := make([]string, len(group))
	for i, f := range group {
		names[i] = name(f.Ref)
		if f.Severity == plan.Error && f.Origin.File != "" {
			names[i] = f.Origin.String() + ": " + names[i]
		}
	}
	if first.Severity == plan.Unchecked {
		p.list(indent, abridged(names, foldedShown))
	} else {
		for _, line := range abridged(names, tally.Max) {
			p.line(plain.of(indent + line))
		}
	}
	p.block(indent, cyan, first.Hint)
}
