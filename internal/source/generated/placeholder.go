package generated

import (
	"encoding/base64"
	"maps"
	"reflect"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/util/sets"

	"dunnage.dev/dunnage/bundle"
	"dunnage.dev/dunnage/internal/object/meta"
)

// Placeholder is a result that takes the place of an old one which cannot be recovered, because its Secret has only a hash
// of it. The templates turn the placeholder into Rendered, and Restore then replaces that with the old hash, Kept.
type Placeholder struct {
	Result   string `json:"draw"`
	Rendered []byte `json:"rendered"`
	Kept     []byte `json:"kept"`
}

func restored(value string, placeholders []Placeholder) string {
	for _, s := range placeholders {
		value = strings.ReplaceAll(value, string(s.Rendered), string(s.Kept))
	}
	return value
}

// Restore puts the kept values into the Secrets among the objects.
func Restore(objects []bundle.Object, placeholders []Placeholder) {
	for _, o := range objects {
		if len(placeholders) == 0 || !meta.IsSecret(o.Ref()) {
			continue
		}
		for _, section := range secretSections {
			values, _ := o.Object[section].(map[string]any)
			for key, value := range values {
				text := decoded(section, value)
				switch kept := restored(text, placeholders); {
				case kept == text:
				case section == "data":
					values[key] = base64.StdEncoding.EncodeToString([]byte(kept))
				default:
					values[key] = kept
				}
			}
		}
	}
}

// placeholdersOf returns the placeholders among an attempt's results, each once.
func (m *matcher) placeholdersOf(a *attempt) []Placeholder {
	byResult, texts := map[string]Placeholder{}, sets.New[string]()
	for _, result := range a.results {
		texts.Insert(textOf(result))
	}
	for _, s := range m.placeholders {
		if texts.Has(s.Result) {
			byResult[s.Result] = s
		}
	}
	var used []Placeholder
	for _, result := range slices.Sorted(maps.Keys(byResult)) {
		used = append(used, byResult[result])
	}
	return used
}

// keepUnmatched keeps the old values that open calls would replace, where a call reaches nothing but that value.
// It returns the fields for which that cannot be done.
func (m *matcher) keepUnmatched(a *attempt, uses []use) (lost []Field) {
	unmatched := slices.DeleteFunc(slices.Clone(uses), func(u use) bool { return len(m.lost(a, u)) == 0 })
	unmatched = append(unmatched, m.outdatedPlaceholders(a)...)
	spans := map[Field][]span{}
	for _, u := range unmatched {
		if u.isConfined(a) {
			spans[u.fields[0]] = append(spans[u.fields[0]], u.tokenIn(a, u.fields[0]))
		}
	}
	for _, u := range unmatched {
		if s, ok := m.placeholderFor(a, u, spans); ok {
			m.placeholders = append(m.placeholders, s)
			a.settled.Insert(u.call.Key)
		} else if a.settled.Has(u.call.Key) {
			lost = append(lost, u.fields...)
		} else {
			lost = append(lost, m.lost(a, u)...)
		}
	}
	slices.SortFunc(lost, Field.compare)
	return slices.Compact(lost)
}

// outdatedPlaceholders returns the uses of the placeholders that a changed chart uses elsewhere too, or hashes in another way.
func (m *matcher) outdatedPlaceholders(a *attempt) (outdated []use) {
	for _, s := range m.placeholdersOf(a) {
		calls := slices.DeleteFunc(slices.Clone(a.Calls), func(c Call) bool {
			return m.Settled.Has(c.Key) || textOf(a.results[c.Key]) != s.Result
		})
		for _, u := range m.probe(a, calls) {
			if !u.isConfined(a) || !strings.Contains(a.fields[u.fields[0]], string(s.Kept)) {
				outdated = append(outdated, u)
			}
		}
	}
	return outdated
}

func (m *matcher) placeholderFor(a *attempt, u use, spans map[Field][]span) (Placeholder, bool) {
	if !u.isConfined(a) {
		return Placeholder{}, false
	}
	f := u.fields[0]
	own := u.tokenIn(a, f)
	rendered := a.fields[f][own.start:own.end]
	if len(rendered) < minVisible || strings.Contains(rendered, "\n") {
		return Placeholder{}, false
	}
	for _, found := range align(a.fields[f], m.old(f), spans[f], nil) {
		if found.start == own.start && found.end == own.end {
			return Placeholder{Result: textOf(a.results[u.call.Key]), Rendered: []byte(rendered), Kept: []byte(found.old)}, true
		}
	}
	return Placeholder{}, false
}

// tokenIn widens the part of a field that changes with the result to a whole hash, since two hashes may begin or end alike.
func (u use) tokenIn(a *attempt, f Field) span {
	const alphabet = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789"
	s, value := u.spanIn(a, f), a.fields[f]
	for _, at := range bcryptHash.FindAllStringIndex(value, -1) {
		if at[0] <= s.start && s.end <= at[1] {
			s.start, s.end = at[0], at[1]
		}
	}
	s.start = len(strings.TrimRight(value[:s.start], alphabet+"+/"))
	s.end = len(value) - len(strings.TrimLeft(value[s.end:], alphabet+"+/="))
	return s
}

// isConfined reports whether a random text affects exactly one field and nothing else, and that field does not show it.
func (u use) isConfined(a *attempt) bool {
	isHidden := kindOf(u.call.Func) == randomText && len(a.showing(u.call)) == 0
	if !isHidden || len(u.fields) != 1 || u.other == nil || u.other.Notes != a.Notes {
		return false
	}
	return slices.EqualFunc(a.Objects, u.other.Objects, func(x, y bundle.Object) bool {
		return reflect.DeepEqual(x.Object, y.Object) || reflect.DeepEqual(withoutSecretValues(x), withoutSecretValues(y))
	})
}

// withoutSecretValues also leaves out the checksums of a Pod template, which only restart the Pods when a Secret changes.
func withoutSecretValues(o bundle.Object) map[string]any {
	content := o.DeepCopy().Object
	if meta.IsSecret(o.Ref()) {
		maps.DeleteFunc(content, func(section string, _ any) bool { return slices.Contains(secretSections, section) })
	}
	field, _, _ := unstructured.NestedFieldNoCopy(content, "spec", "template", "metadata", "annotations")
	annotations, _ := field.(map[string]any)
	maps.DeleteFunc(annotations, func(name string, _ any) bool { return strings.Contains(strings.ToLower(name), "checksum") })
	return content
}
