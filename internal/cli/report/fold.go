package report

import (
	"fmt"
	"slices"
	"strings"

	"dunnage.dev/dunnage/bundle"
	"dunnage.dev/dunnage/internal/finding/tally"
	"dunnage.dev/dunnage/internal/object/meta"
	"dunnage.dev/dunnage/plan"
)

const (
	// longList is the number of objects up to which each has a line of its own.
	longList = 50
	// minFolded is the least number of objects that are folded into one entry.
	minFolded = 6
	// foldedShown is how many names or lines may stand where the rest are folded.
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

// folding is a plan's entries, and what has been taken out of them.
type folding struct {
	entries []entry
	shared  []sharedChanges
	// versions are the changes to version labels, and onlyVersions counts the objects that have no other.
	versions     []countedChange
	onlyVersions int
	// plumbing counts the ServiceAccounts, roles and bindings that are hooks. The summary has what they grant.
	plumbing int
	// hides is set if --unfold would show more.
	hides bool
}

// fold takes out of the entries what is harmless, and says once what many have in common.
func fold(entries []entry, unfold bool) folding {
	f := folding{entries: entries}
	if unfold {
		return f
	}
	f.foldVersions()
	f.foldPlumbing()
	f.foldMinorNotes()
	f.shared = extractShared(f.entries)
	f.entries = foldEntries(f.entries)
	f.hides = f.hides || slices.ContainsFunc(f.entries, func(e entry) bool { return e.abridged })
	return f
}

func (f *folding) foldPlumbing() {
	isPlumbing := func(e entry) bool {
		ref := e.steps[0].Ref
		grantsPermissions := ref.Group == meta.RBAC || meta.Is(ref, "", "ServiceAccount")
		return e.action() == plan.RunHook && grantsPermissions && len(e.steps[0].Takes) == 0
	}
	rest := slices.DeleteFunc(slices.Clone(f.entries), isPlumbing)
	if len(f.entries)-len(rest) > 1 {
		f.plumbing, f.entries, f.hides = len(f.entries)-len(rest), rest, true
	}
}

func (f *folding) foldMinorNotes() {
	for _, e := range f.entries {
		for i, s := range e.steps {
			if s.MinorNotes > foldedShown && s.MinorNotes <= len(s.Notes) {
				count := fmt.Sprintf("%d new fields and changes to descriptions", s.MinorNotes)
				e.steps[i].Notes, f.hides = append(slices.Clone(s.Notes[:len(s.Notes)-s.MinorNotes]), count), true
			}
		}
	}
}

// folds writes what has been taken out of the entries.
func (p *page) folds(f folding) {
	p.part(ordinary)
	if f.plumbing > 0 {
		p.line(cyan.of(fmt.Sprintf("> %d ServiceAccounts, roles and bindings that are hooks", f.plumbing)))
	}
	if f.onlyVersions > 0 {
		p.line(yellow.of("~ " + tally.Of(f.onlyVersions, "object") + " in which only version labels change"))
	}
	if len(f.versions) > 0 {
		p.gap()
		p.line(plain.of("Version labels:"))
	}
	for _, v := range f.versions {
		line := append([]span{plain.of(indent + v.Field + "  ")}, values(v.Change)...)
		p.prose(indent+indent, append(line, faint.of("  in "+tally.Of(v.count, "object")))...)
	}
	for _, s := range f.shared {
		p.part(dangerous) // It may be a label that selects or aggregates.
		p.gap()
		p.prose(indent, plain.of(s.title))
		p.changes(indent, s.changes)
	}
	if f.hides {
		p.part(essential)
		p.gap()
		p.prose("", faint.of("What is harmless is folded. --unfold and -o json show it."))
	}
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
			first.abridged = first.action() == plan.Create && first.steps[0].Ref.Group != meta.RBAC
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

// members names the objects of a folded entry: all of them, unless they are only created.
func (e entry) members() []string {
	names := make([]string, len(e.alike))
	for i, ref := range e.alike {
		names[i] = strings.TrimPrefix(ref.Namespace+"/"+ref.Name, "/")
	}
	if !e.abridged {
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
