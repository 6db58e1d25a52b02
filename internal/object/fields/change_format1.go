package fields

import (
	"slices"
	"strings"

	"dunnage.dev/dunnage/plan"
)

// A saved plan of format 1 has no digests. It cuts long values, and pairs the items of a list only by name or by position.

// ShownInFormat1 returns those of an object's changes that such a plan has shown, in its own way. Exact is set if it
// had a dry run.
func ShownInFormat1(changes []Change, saved []plan.Change, exact bool) (shown []Change) {
	isMissing := func(old Change) bool {
		mayBeDefault := !exact && !old.HadValue()
		return !mayBeDefault && !slices.ContainsFunc(saved, func(s plan.Change) bool { return s.Field == old.Field && old.replacesInFormat1(s) })
	}
	// Each outermost list is compared again as it was then, and its changes stand or fall together.
	wasShown := map[*Change]bool{nil: false}
	for _, c := range changes {
		if _, judged := wasShown[c.list]; !judged {
			d := differ{uid: c.uid, asFormat1: true}
			d.compare(c.list.Field, c.list.before, c.list.after)
			wasShown[c.list] = !slices.ContainsFunc(d.changes, isMissing)
		}
		if wasShown[c.list] {
			shown = append(shown, c)
		}
	}
	return shown
}

func (c Change) replacesInFormat1(shown plan.Change) bool {
	if c.Replaces(shown) || shown.BeforeDigest != "" {
		return c.Replaces(shown)
	}
	before, after := display(c.before.value), display(c.after.value)
	cut, _ := shorten(before, after)
	if shown.Before == cut {
		return true
	}
	// The cut is where the two values part. That is elsewhere now if a chart has generated the new value again.
	excerpt := func(cut string) string { return strings.TrimSuffix(strings.TrimPrefix(cut, "..."), "...") }
	wasCut, regenerated := excerpt(shown.Before) != shown.Before, !strings.Contains(after, excerpt(shown.After))
	return wasCut && regenerated && strings.Contains(before, excerpt(shown.Before))
}
