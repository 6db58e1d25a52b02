package generated

import (
	"cmp"
	"encoding/base64"
	"encoding/json"
	"maps"
	"slices"
	"strconv"
	"strings"
	"unicode"
	"unicode/utf8"

	"k8s.io/apimachinery/pkg/util/sets"
)

// minVisible is the length from which a random text does not occur in a value by chance.
const minVisible = 8

// encoding is how a value spells a result.
type encoding int

const (
	verbatim encoding = iota
	inBase64
	// fromBase64 is for randBytes straight in a Secret's data.
	fromBase64
)

func (e encoding) spell(result string) string {
	switch e {
	case inBase64:
		return base64.StdEncoding.EncodeToString([]byte(result))
	case fromBase64:
		decoded, err := base64.StdEncoding.DecodeString(result)
		if err != nil {
			return ""
		}
		return string(decoded)
	}
	return result
}

func (e encoding) read(spelled string) string {
	return map[encoding]encoding{inBase64: fromBase64, fromBase64: inBase64}[e].spell(spelled)
}

// span is the part of a value that comes from one call.
type span struct {
	call       Call
	start, end int
	encoding   encoding
}

func findText(value, result string) (span, bool) {
	for _, e := range []encoding{verbatim, inBase64, fromBase64} {
		spelled := e.spell(result)
		at := strings.Index(value, spelled)
		if len(spelled) >= minVisible && at >= 0 {
			return span{start: at, end: at + len(spelled), encoding: e}, true
		}
	}
	return span{}, false
}

// visibleSpans returns where each value shows the random texts of open calls. It settles the calls that the user wants regenerated.
func (m *matcher) visibleSpans(a *attempt) map[Field][]span {
	spans := map[Field][]span{}
	for _, c := range a.open() {
		if kindOf(c.Func) != randomText {
			continue
		}
		fields := a.showing(c)
		if m.shouldRegenerate(fields...) {
			a.settled.Insert(c.Key)
			continue
		}
		for _, f := range fields {
			s, _ := findText(a.fields[f], textOf(a.results[c.Key]))
			s.call = c
			spans[f] = append(spans[f], s)
		}
	}
	return spans
}

// takeOldTexts gives each call the text that the old value has in the place of its span, and keeps the
// choices with which the templates give that text again. The attempt is nil if there is none.
func (m *matcher) takeOldTexts(a *attempt, spans map[Field][]span) *attempt {
	type proof struct {
		field Field
		text  string
	}
	changes, proofs, taken := Results{}, map[string]proof{}, a.taken()
	// The shortest value first: a key that is a password and nothing else leaves no doubt.
	fields := slices.SortedFunc(maps.Keys(spans), func(x, y Field) int {
		return cmp.Or(m.lastRunFirst(x, y), len(a.fields[x])-len(a.fields[y]), x.compare(y))
	})
	for _, f := range fields {
		for _, found := range align(a.fields[f], m.old(f), spans[f], m.recordedTexts(taken)) {
			text := found.encoding.read(found.old)
			result := resultOf(found.call, text)
			// A user may have set two keys to one value, but a part of a value is not given to two calls.
			isWhole := found.old == m.old(f)
			isFree := len(text) < minVisible || !taken.Has(text)
			isOwn := isFree && !m.isForAnotherItem(found.call, text)
			available := isWhole || isOwn
			if result != nil && available && changes[found.call.Key] == nil {
				changes[found.call.Key], proofs[found.call.Key] = result, proof{f, found.old}
				taken.Insert(text)
			}
		}
	}
	for len(changes) > 0 {
		next := m.renderWith(a, changes)
		if next == nil {
			return nil
		}
		proposed := len(changes)
		maps.DeleteFunc(changes, func(key string, _ json.RawMessage) bool {
			return !strings.Contains(next.fields[proofs[key].field], proofs[key].text)
		})
		if len(changes) == proposed {
			return next
		}
	}
	return nil
}

// resultOf returns a text as the result of a call, or nil if it cannot be one. It refuses line breaks and other
// unprintable characters: in an unquoted template, such a text from the cluster could add fields to an object.
func resultOf(c Call, text string) json.RawMessage {
	if c.Func == "randInt" {
		number, err := strconv.Atoi(text)
		if err != nil {
			return nil
		}
		return encode(number)
	}
	if text == "" || !utf8.ValidString(text) || strings.ContainsFunc(text, func(r rune) bool { return !unicode.IsPrint(r) }) {
		return nil
	}
	return encode(text)
}

// recordedTexts returns the texts that the last run generated, and that no call has yet.
func (m *matcher) recordedTexts(taken sets.Set[string]) []string {
	texts := sets.New[string]()
	for _, result := range m.Last.Results {
		texts.Insert(textOf(result))
	}
	return sets.List(texts.Difference(taken))
}

// sameShape reports whether two texts could be results of one call: keys of one type, or texts of one length.
func sameShape(a, b string) bool {
	headerOfA, _, aIsPEM := strings.Cut(a, "-----\n")
	headerOfB, _, bIsPEM := strings.Cut(b, "-----\n")
	if aIsPEM || bIsPEM {
		return headerOfA == headerOfB
	}
	return len(a) == len(b)
}
