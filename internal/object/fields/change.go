package fields

import (
	"crypto/hmac"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"reflect"
	"strings"
	"unicode/utf8"

	"k8s.io/apimachinery/pkg/types"

	"dunnage.dev/dunnage/internal/object/redact"
	"dunnage.dev/dunnage/plan"
)

// Change is one field that differs. Its values may be secrets, so they come out only through Show.
type Change struct {
	Field         string
	before, after side
	// uid is that of the live object, or empty if the old form has never been in a cluster.
	uid types.UID
	// list is the outermost list that the field is in, or else the field itself.
	list *Change
	// keys are those of the list items in Field.
	keys []string
	// isRules is set for the rules of a role.
	isRules bool
}

// side is the old or the new value of a field, which is nil where the field is absent.
type side struct {
	value any
	at    redact.Place
}

// HadValue reports whether the field was there before.
func (c Change) HadValue() bool { return c.before.value != nil }

// ShownField returns Field with its secrets hidden. The key of a list's item is one of its values, such as the path of
// an Ingress rule, so it is hidden as a value is.
func (c Change) ShownField(r *redact.Redactor) string {
	field := c.Field
	for _, key := range c.keys {
		if shown, _ := r.Value(redact.Place{}, key).(string); shown != key {
			field = strings.Replace(field, "["+key+"]", "["+shown+"]", 1)
		}
	}
	return r.Key(field)
}

// Show returns changes as a plan has them: whole, and with their secrets hidden.
func Show(changes []Change, r *redact.Redactor) (shown []plan.Change) {
	for _, c := range changes {
		shown = append(shown, c.Show(r))
	}
	return shown
}

// Show returns the change as a plan has it.
func (c Change) Show(r *redact.Redactor) plan.Change {
	before, after := r.Value(c.before.at, c.before.value), r.Value(c.after.at, c.after.value)
	shown := plan.Change{Field: c.ShownField(r), Before: displayBeside(before, after), After: displayBeside(after, before)}
	if !reflect.DeepEqual(before, c.before.value) {
		shown.BeforeDigest = c.beforeDigest()
	}
	isLong := max(len(shown.Before), len(shown.After)) > maxInline
	switch {
	case c.isRules:
		shown.Diff = c.ruleDiff(before, after)
	case hasLines(before, isLong), hasLines(after, isLong):
		shown.Diff = c.lineDiff(before, after)
	}
	return shown
}

// Excerpts returns changes for a finding or a table: with their secrets hidden, and then cut to a line.
func Excerpts(changes []Change, r *redact.Redactor) (shown []plan.Change) {
	for _, c := range changes {
		was, is := r.Value(c.before.at, c.before.value), r.Value(c.after.at, c.after.value)
		before, after := shorten(displayBeside(was, is), displayBeside(is, was))
		shown = append(shown, plan.Change{Field: c.ShownField(r), Before: before, After: after})
	}
	return shown
}

// beforeDigest is keyed with the object's UID, which no plan prints. So whoever may read the object
// can tell that the old value is still the same, and nobody else can test a guess at it.
func (c Change) beforeDigest() string {
	if c.uid == "" {
		return ""
	}
	mac := hmac.New(sha256.New, []byte(c.uid))
	mac.Write(fmt.Appendf(nil, "%q %s", c.Field, display(c.before.value)))
	return fmt.Sprintf("%.16x", mac.Sum(nil))
}

// Replaces reports whether the change replaces the value that an earlier plan showed, whether or not that plan hid secrets.
func (c Change) Replaces(shown plan.Change) bool {
	if shown.BeforeDigest != "" {
		return shown.BeforeDigest == c.beforeDigest()
	}
	// A hidden value has no digest in a saved plan of format 1, nor if its object did not exist when a stack was planned.
	wasHidden := shown.Before == redact.Hidden && c.HadValue()
	return wasHidden || shown.Before == display(c.before.value) || shown.Before == displayBeside(c.before.value, c.after.value)
}

// displayBeside quotes a string that reads like a value of another type, if the other side has another type: 8080 -> "8080".
func displayBeside(v, other any) string {
	text, isText := v.(string)
	_, otherIsText := other.(string)
	if isText && other != nil && !otherIsText && json.Valid([]byte(text)) {
		quoted, _ := json.Marshal(text) // Every string has a form in JSON.
		return string(quoted)
	}
	return display(v)
}

func display(v any) string {
	if v == nil {
		return ""
	}
	if text, ok := v.(string); ok && text != "" && !strings.ContainsAny(text, "\n\t") {
		return text
	}
	data, _ := json.Marshal(v) // The value was parsed from JSON.
	return string(data)
}

// maxLength bounds an excerpt. Saved plans of format 1 were cut to it, so it cannot change.
const maxLength = 120

// shorten cuts two long values down to the place where they first differ.
func shorten(before, after string) (string, string) {
	a, b := []rune(before), []rune(after)
	start := 0
	if max(len(a), len(b)) > maxLength {
		for start < min(len(a), len(b)) && a[start] == b[start] {
			start++
		}
		if before == after { // They differ only in what is hidden.
			start = utf8.RuneCountInString(before[:max(0, strings.Index(before, redact.Hidden))])
		}
		start = max(0, start-maxLength/4)
	}
	cut := func(text []rune) string {
		end := min(len(text), start+maxLength)
		short := string(text[start:end])
		if start > 0 {
			short = "..." + short
		}
		if end < len(text) {
			short += "..."
		}
		return short
	}
	return cut(a), cut(b)
}
