package fields

import (
	"fmt"
	"slices"
	"strings"

	"dunnage.dev/dunnage/internal/object/redact"
	"dunnage.dev/dunnage/plan"
)

// A saved plan of format 1 has no digests. It cuts long values, hides those of a Secret, pairs the items of a list only
// by name or by position, and counts an object's changes after the thirtieth.

// ShownInFormat1 returns those of an object's changes that such a plan has shown, in its own way. Exact is set if it
// had a dry run.
func ShownInFormat1(changes []Change, saved []plan.Change, exact bool) []Change {
	byField, counted := map[string][]plan.Change{}, 0
	for _, shown := range saved {
		byField[shown.Field] = append(byField[shown.Field], shown)
	}
	if len(saved) > 0 {
		_, _ = fmt.Sscanf(saved[len(saved)-1].Field, "and %d more", &counted) // Any other field counts none.
	}
	// Each outermost list is compared again as it was then, and its changes stand or fall together.
	differs, unlisted, unlistedIn := map[*Change]bool{}, 0, map[*Change]bool{}
	for _, c := range changes {
		if _, judged := differs[c.list]; judged || c.list == nil {
			continue
		}
		d := differ{uid: c.uid, asFormat1: true}
		d.compare(c.list.Field, c.list.before, c.list.after)
		differs[c.list] = false
		for _, old := range d.changes {
			mayBeDefault := !exact && !old.HadValue()
			switch {
			case mayBeDefault, slices.ContainsFunc(byField[old.Field], old.replacesInFormat1):
			case len(byField[old.Field]) == 0:
				unlisted, unlistedIn[c.list] = unlisted+1, true
			default:
				differs[c.list] = true
			}
		}
	}
	return slices.DeleteFunc(slices.Clone(changes), func(c Change) bool {
		isBeyondCount := unlistedIn[c.list] && unlisted > counted
		return c.list == nil || differs[c.list] || isBeyondCount
	})
}

func (c Change) replacesInFormat1(shown plan.Change) bool {
	if c.Replaces(shown) || shown.BeforeDigest != "" {
		return c.Replaces(shown)
	}
	if shown.Before == redact.Hidden {
		return c.HadValue()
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
