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

// StandIn is a draw that takes the place of one which is lost, because its Secret shows only a hash of it.
// The templates make Rendered of it, and the Secret gets Kept instead.
type StandIn struct {
	Draw     string `json:"draw"`
	Rendered []byte `json:"rendered"`
	Kept     []byte `json:"kept"`
}

func restored(value string, standIns []StandIn) string {
	for _, s := range standIns {
		value = strings.ReplaceAll(value, string(s.Rendered), string(s.Kept))
	}
	return value
}

// Restore puts the kept values into the Secrets among the objects.
func Restore(objects []bundle.Object, standIns []StandIn) {
	for _, o := range objects {
		if len(standIns) == 0 || !meta.IsSecret(o.Ref()) {
			continue
		}
		for _, section := range secretSections {
			values, _ := o.Object[section].(map[string]any)
			for key, value := range values {
				text := decoded(section, value)
				switch kept := restored(text, standIns); {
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

// standInsOf returns the stand-ins whose draws an attempt has, each once.
func (m *matcher) standInsOf(a *attempt) []StandIn {
	byDraw, texts := map[string]StandIn{}, sets.New[string]()
	for _, draw := range a.draws {
		texts.Insert(textOf(draw))
	}
	for _, s := range m.standIns {
		if texts.Has(s.Draw) {
			byDraw[s.Draw] = s
		}
	}
	var used []StandIn
	for _, draw := range slices.Sorted(maps.Keys(byDraw)) {
		used = append(used, byDraw[draw])
	}
	return used
}

// keepUnmatched keeps the old values that open calls would replace, where a call reaches nothing but that value.
// It returns the fields for which that cannot be done.
func (m *matcher) keepUnmatched(a *attempt, uses []use) (lost []Field) {
	unmatched := slices.DeleteFunc(slices.Clone(uses), func(u use) bool { return len(m.lost(a, u)) == 0 })
	unmatched = append(unmatched, m.outdatedStandIns(a)...)
	spans := map[Field][]span{}
	for _, u := range unmatched {
		if u.isConfined(a) {
			spans[u.fields[0]] = append(spans[u.fields[0]], u.tokenIn(a, u.fields[0]))
		}
	}
	for _, u := range unmatched {
		if s, ok := m.standInFor(a, u, spans); ok {
			m.standIns = append(m.standIns, s)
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

// outdatedStandIns returns the uses of the stand-ins that a changed chart uses elsewhere too, or hashes in another way.
func (m *matcher) outdatedStandIns(a *attempt) (outdated []use) {
	for _, s := range m.standInsOf(a) {
		calls := slices.DeleteFunc(slices.Clone(a.Calls), func(c Call) bool {
			return m.Settled.Has(c.Key) || textOf(a.draws[c.Key]) != s.Draw
		})
		for _, u := range m.probe(a, calls) {
			if !u.isConfined(a) || !strings.Contains(a.fields[u.fields[0]], string(s.Kept)) {
				outdated = append(outdated, u)
			}
		}
	}
	return outdated
}

func (m *matcher) standInFor(a *attempt, u use, spans map[Field][]span) (StandIn, bool) {
	if !u.isConfined(a) {
		return StandIn{}, false
	}
	f := u.fields[0]
	own := u.tokenIn(a, f)
	rendered := a.fields[f][own.start:own.end]
	if len(rendered) < minVisible || strings.Contains(rendered, "\n") {
		return StandIn{}, false
	}
	for _, found := range align(a.fields[f], m.old(f), spans[f], nil) {
		if found.start == own.start && found.end == own.end {
			return StandIn{Draw: textOf(a.draws[u.call.Key]), Rendered: []byte(rendered), Kept: []byte(found.old)}, true
		}
	}
	return StandIn{}, false
}

// tokenIn widens the part of a field that changes with the draw to a whole hash, since two hashes may begin or end alike.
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

// isConfined reports whether a random text reaches one key of one Secret, which does not show it, and nothing else.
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
