package generated

import (
	"encoding/json"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/util/sets"
)

// matchVisible finds the old draws of the calls whose results can be read in a Secret. It takes
// rounds, since a call has another key once its argument, such as its CA or password, is the old one.
func (m *matcher) matchVisible(a *attempt) *attempt {
	for {
		changes := m.recognise(a)
		if len(changes) > 0 {
			next := m.with(a, changes)
			if next == nil {
				return a
			}
			a = next
			continue
		}
		next := m.adopt(a, m.visibleSpans(a))
		if next == nil {
			return a
		}
		a = next
	}
}

// showing returns the fields in which a call's result can be read.
func (a *attempt) showing(c Call) (fields []Field) {
	for _, f := range a.order {
		if shows(a.fields[f], c, a.draws[c.Key]) {
			fields = append(fields, f)
		}
	}
	return fields
}

func shows(value string, c Call, draw json.RawMessage) bool {
	if kindOf(c.Func) == randomText {
		_, found := findText(value, textOf(draw))
		return found
	}
	return position(unfolded(value), draw) >= 0
}

// position returns where a text has a key, a certificate or a hash, or -1. For PEM it
// looks for a single line, since a configuration file indents the lines or escapes their ends.
func position(text string, draw json.RawMessage) int {
	for _, part := range []string{textOf(draw), pairOf(draw).Key} {
		mark := part
		if lines := strings.Split(strings.TrimSpace(part), "\n"); len(lines) >= 3 {
			mark = lines[max(1, len(lines)-3)] // The last line of full length.
		}
		at := strings.Index(text, mark)
		if len(mark) >= minVisible && at >= 0 {
			return at
		}
	}
	return -1
}

// recognise finds old keys, certificates and hashes. Their form says where they
// are in an old value, and their arguments say whether they are still right.
func (m *matcher) recognise(a *attempt) Draws {
	changes, taken := Draws{}, a.taken()
	open := slices.DeleteFunc(a.open(), func(c Call) bool { return kindOf(c.Func) == randomText })
	for _, c := range open {
		if m.asked(a.showing(c)...) {
			a.settled.Insert(c.Key)
		}
	}
	for _, f := range a.order {
		value := unfolded(a.fields[f])
		at := func(c Call) int { return position(value, a.draws[c.Key]) }
		shown := slices.DeleteFunc(slices.Clone(open), func(c Call) bool { return at(c) < 0 })
		slices.SortStableFunc(shown, func(x, y Call) int { return at(x) - at(y) })
		for _, c := range shown {
			if a.settled.Has(c.Key) || changes[c.Key] != nil {
				continue
			}
			old, spent := m.oldOf(a, c, unfolded(m.old(f)), taken)
			if old != nil {
				changes[c.Key] = old
				taken.Insert(textOf(old))
			} else if spent {
				a.settled.Insert(c.Key)
			}
		}
	}
	return changes
}

// oldOf returns the old draw of a call from an old value. Spent is set if that is a certificate which has to be replaced.
func (m *matcher) oldOf(a *attempt, c Call, old string, taken sets.Set[string]) (draw json.RawMessage, spent bool) {
	switch kindOf(c.Func) {
	case certificate:
		return m.oldCertificate(a, c, old, taken)
	case privateKey:
		return oldKey(textOf(a.draws[c.Key]), old, taken), false
	}
	if len(a.openDrawsIn(c)) > 0 {
		return nil, false // No old hash is that of a text which has only just been drawn.
	}
	return m.oldSalted(c, old, taken), false
}
