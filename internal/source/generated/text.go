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

// encoding is how a value spells a draw.
type encoding int

const (
	verbatim encoding = iota
	inBase64
	// fromBase64 is for randBytes straight in a Secret's data.
	fromBase64
)

func (e encoding) spell(draw string) string {
	switch e {
	case inBase64:
		return base64.StdEncoding.EncodeToString([]byte(draw))
	case fromBase64:
		decoded, err := base64.StdEncoding.DecodeString(draw)
		if err != nil {
			return ""
		}
		return string(decoded)
	}
	return draw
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

func findText(value, draw string) (span, bool) {
	for _, e := range []encoding{verbatim, inBase64, fromBase64} {
		spelled := e.spell(draw)
		at := strings.Index(value, spelled)
		if len(spelled) >= minVisible && at >= 0 {
			return span{start: at, end: at + len(spelled), encoding: e}, true
		}
	}
	return span{}, false
}

// visibleSpans returns where each value shows the open draws of random text. It settles those that the user wants anew.
func (m *matcher) visibleSpans(a *attempt) map[Field][]span {
	spans := map[Field][]span{}
	for _, c := range a.open() {
		if kindOf(c.Func) != randomText {
			continue
		}
		fields := a.showing(c)
		if m.asked(fields...) {
			a.settled.Insert(c.Key)
			continue
		}
		for _, f := range fields {
			s, _ := findText(a.fields[f], textOf(a.draws[c.Key]))
			s.call = c
			spans[f] = append(spans[f], s)
		}
	}
	return spans
}

// adopt gives each call the text that the old value has in the place of its span, and keeps the
// choices with which the templates give that text again. The attempt is nil if there is none.
func (m *matcher) adopt(a *attempt, spans map[Field][]span) *attempt {
	type proof struct {
		field Field
		text  string
	}
	changes, proofs, taken := Draws{}, map[string]proof{}, a.taken()
	// The shortest value first: a key that is a password and nothing else leaves no doubt.
	fields := slices.SortedFunc(maps.Keys(spans), func(x, y Field) int {
		return cmp.Or(m.lastRunFirst(x, y), len(a.fields[x])-len(a.fields[y]), x.compare(y))
	})
	for _, f := range fields {
		for _, found := range align(a.fields[f], m.old(f), spans[f], m.recordedTexts(taken)) {
			text := found.encoding.read(found.old)
			draw := drawOf(found.call, text)
			// Two keys may well have had one value by hand, but a part of a value is not given to two calls.
			isWhole := found.old == m.old(f)
			isFree := len(text) < minVisible || !taken.Has(text)
			isOwn := isFree && !m.isForAnotherItem(found.call, text)
			available := isWhole || isOwn
			if draw != nil && available && changes[found.call.Key] == nil {
				changes[found.call.Key], proofs[found.call.Key] = draw, proof{f, found.old}
				taken.Insert(text)
			}
		}
	}
	for len(changes) > 0 {
		next := m.with(a, changes)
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

// drawOf returns a text as the result of a call, or nil if it cannot be one. A text
// from the cluster has no line break, with which it could add to an unquoted template.
func drawOf(c Call, text string) json.RawMessage {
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

// recordedTexts returns the texts that the last run drew, and that no call has yet.
func (m *matcher) recordedTexts(taken sets.Set[string]) []string {
	texts := sets.New[string]()
	for _, draw := range m.Last.Draws {
		texts.Insert(textOf(draw))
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
