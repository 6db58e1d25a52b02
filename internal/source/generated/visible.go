package generated

import (
	"encoding/json"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/util/sets"
)

// matchVisible finds the old results of the calls whose results can be read in a Secret. It takes
// rounds, since a call has another key once its argument, such as its CA or password, is the old one.
func (m *matcher) matchVisible(a *attempt) *attempt {
	for {
		changes := m.recognise(a)
		if len(changes) > 0 {
			next := m.renderWith(a, changes)
			if next == nil {
				return a
			}
			a = next
			continue
		}
		next := m.takeOldTexts(a, m.visibleSpans(a))
		if next == nil {
			return a
		}
		a = next
	}
}

// showing returns the fields in which a call's result can be read.
func (a *attempt) showing(c Call) (fields []Field) {
	for _, f := range a.order {
		if shows(a.fields[f], c, a.results[c.Key]) {
			fields = append(fields, f)
		}
	}
	return fields
}

func shows(value string, c Call, result json.RawMessage) bool {
	if kindOf(c.Func) == randomText {
		_, found := findText(value, textOf(result))
		return found
	}
	return position(withBase64Decoded(value), result) >= 0
}

// position returns where a text has a key, a certificate or a hash, or -1. For PEM it
// looks for a single line, since a configuration file indents the lines or escapes their ends.
func position(text string, result json.RawMessage) int {
	for _, part := range []string{textOf(result), pairOf(result).Key} {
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
func (m *matcher) recognise(a *attempt) Results {
	changes, taken := Results{}, a.taken()
	open := slices.DeleteFunc(a.open(), func(c Call) bool { return kindOf(c.Func) == randomText })
	for _, c := range open {
		if m.shouldRegenerate(a.showing(c)...) {
			a.settled.Insert(c.Key)
		}
	}
	for _, f := range a.order {
		value := withBase64Decoded(a.fields[f])
		at := func(c Call) int { return position(value, a.results[c.Key]) }
		shown := slices.DeleteFunc(slices.Clone(open), func(c Call) bool { return at(c) < 0 })
		slices.SortStableFunc(shown, func(x, y Call) int { return at(x) - at(y) })
		for _, c := range shown {
			if a.settled.Has(c.Key) || changes[c.Key] != nil {
				continue
			}
			old, obsolete := m.oldOf(a, c, withBase64Decoded(m.old(f)), taken)
			if old != nil {
				changes[c.Key] = old
				taken.Insert(textOf(old))
			} else if obsolete {
				a.settled.Insert(c.Key)
			}
		}
	}
	return changes
}

// oldOf returns the old result of a call from an old value. obsolete is set if that is a certificate which has to be replaced.
func (m *matcher) oldOf(a *attempt, c Call, old string, taken sets.Set[string]) (result json.RawMessage, obsolete bool) {
	switch kindOf(c.Func) {
	case certificate:
		return m.oldCertificate(a, c, old, taken)
	case privateKey:
		return oldKey(textOf(a.results[c.Key]), old, taken), false
	}
	if len(a.openResultsIn(c)) > 0 {
		return nil, false // No old hash is that of a text which has only just been generated.
	}
	return m.oldSalted(c, old, taken), false
}
