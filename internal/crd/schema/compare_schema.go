package schema

import (
	"fmt"
	"slices"
)

// comparison gathers the differences between two schemas.
type comparison struct {
	keywords []keyword
	changes  []Change
	reworded int
}

// site is one path in both schemas. a is the old schema there, and b the new one.
type site struct {
	*comparison
	a, b node
	path string
	// rules are the CEL rules of b that can see this place.
	rules []string
	// watched says that something above checks a value as a whole, so that a new
	// default here could fail the check.
	watched bool
}

func compareSchemas(a, b node) Diff {
	c := &comparison{keywords: keywords()}
	site{comparison: c, a: a, b: b}.compare()
	// A new generator rewords thousands of descriptions, so they make one change.
	switch {
	case c.reworded == 1:
		c.changes = append(c.changes, Change{Effect: Cosmetic, Text: "documentation of 1 field", Minor: true})
	case c.reworded > 1:
		c.changes = append(c.changes, Change{Effect: Cosmetic, Text: fmt.Sprintf("documentation of %d fields", c.reworded), Minor: true})
	}
	return Diff{Changes: c.changes}
}

func (s site) report(effect Effect, text string) {
	if s.path != "" {
		text = s.path + ": " + text
	}
	s.changes = append(s.changes, Change{Field: s.path, Effect: effect, Text: text, Minor: effect == Cosmetic})
}

// caution reports a change that is worth a scan even where it is tolerable.
func (s site) caution(tolerable bool, text string) {
	s.report(Narrows, text)
	s.changes[len(s.changes)-1].tolerable = tolerable
}

func (s site) compare() {
	if s.a.implied && s.b.implied && s.a.kind() == s.b.kind() && s.a.unpruned == s.b.unpruned {
		return
	}
	s.rules = slices.Clip(s.rules)
	for _, r := range s.b.XValidations {
		s.rules = append(s.rules, r.Rule)
	}
	if !includes(s.a.kind(), s.b.kind()) && !includes(s.b.kind(), s.a.kind()) {
		compareType(s) // The other keywords describe different things.
		return
	}
	for _, k := range s.keywords {
		k.compare(s)
	}
}

// below returns the site of a field or of the items.
func (s site) below(path string, a, b node) site {
	watched := s.watched || len(s.b.Enum) > 0 || s.b.MaxProperties != nil || s.b.listType() == "set" || hasJunctors(s.b.props)
	return site{comparison: s.comparison, a: a, b: b, path: path, rules: s.rules, watched: watched}
}

func compareFields(s site) {
	if !s.a.canBe("object") || !s.b.canBe("object") {
		return
	}
	for _, name := range fieldNames(s.a, s.b) {
		s.below(join(s.path, name), s.a.field(name), s.b.field(name)).compareField(name)
	}
	others := s.below(join(s.path, "*"), s.a.others(), s.b.others())
	others.compareField("")
	x, y := s.a.AdditionalProperties, s.b.AdditionalProperties
	keepsNoOthers := !others.a.exists() && !others.b.exists()
	if keepsNoOthers && (x == nil) != (y == nil) {
		// Unknown fields go from being pruned to being rejected, or back.
		s.report(widensIf(y == nil), sign(y != nil)+"additionalProperties: false")
	}
}

func (s site) compareField(name string) {
	switch {
	case s.a.exists() && s.b.exists():
		s.compare()
	case s.a.exists():
		s.changes = append(s.changes, Change{Field: s.path, Effect: Narrows, Text: "- " + s.path, Removes: true})
	case s.b.exists():
		change := Change{Field: s.path, Effect: Widens, Text: "+ " + s.path, Minor: true}
		if value := canonical(s.b.Default); value != "" && name != "" {
			change.Effect, change.Minor = Narrows, false
			change.Text += ", default " + oneLine(value)
			change.tolerable = !s.watched && !slices.ContainsFunc(s.rules, func(rule string) bool { return mentions(rule, name) })
		}
		s.changes = append(s.changes, change)
	}
}

func compareItems(s site) {
	// The items of two implied schemas are those schemas again, without end.
	if s.a.canBe("array") && s.b.canBe("array") && !(s.a.implied && s.b.implied) {
		s.below(s.path+"[*]", s.a.items(), s.b.items()).compare()
	}
}
