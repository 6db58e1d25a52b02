package redact

import (
	"strings"
	"unicode"
)

// AddEncrypted learns values that the user keeps encrypted. That is a surer sign than any name, so even a value
// that is too short or too common to search for is hidden where it is the whole of a field, and a PIN is searched for.
func (r *Redactor) AddEncrypted(values map[string]any) {
	r.AddSecretValues(values)
	r.learnEncrypted(values)
}

func (r *Redactor) learnEncrypted(value any) {
	switch value := value.(type) {
	case map[string]any:
		for _, item := range value {
			r.learnEncrypted(item)
		}
	case []any:
		for _, item := range value {
			r.learnEncrypted(item)
		}
	default:
		text := scalarText(value)
		r.addWhole(text)
		if len(text) >= minLength && onlyOf(text, unicode.IsDigit) {
			r.known.add(text)
		}
		for line := range strings.Lines(text) {
			line = strings.TrimSpace(line) // A template indents each line of a file.
			if len(line) >= minWordLength && !strings.HasPrefix(line, "-----") {
				r.search(line)
			}
		}
	}
}

func (r *Redactor) addWhole(value string) {
	if r.whole == nil {
		r.whole = map[string]bool{}
	}
	r.whole[value] = true
}

// isEncrypted reports whether a field's text is an encrypted value. The names of objects are always shown.
// So are booleans and short numbers: to hide each field that is true, or 3, would itself tell the value.
func (r *Redactor) isEncrypted(value any) bool {
	text, _ := value.(string)
	return text != "" && r.whole[text] && !r.names[text]
}

// Values returns a copy of a chart's values with their secrets hidden. encrypted is the part of them that came
// from encrypted files. It is hidden by its paths, since a boolean or a small number cannot be searched for.
func (r *Redactor) Values(values, encrypted map[string]any) map[string]any {
	shown, _ := r.Value(Place{}, values).(map[string]any)
	if r == nil || !r.showAll {
		hideAt(encrypted, shown)
	}
	return shown
}

// hideAt replaces, in shown, each value whose place has one in encrypted.
func hideAt(encrypted, shown any) any {
	switch encrypted := encrypted.(type) {
	case nil:
	case map[string]any:
		fields, _ := shown.(map[string]any)
		for key, value := range fields {
			fields[key] = hideAt(encrypted[key], value)
		}
	case []any:
		items, _ := shown.([]any)
		for i := range min(len(items), len(encrypted)) {
			items[i] = hideAt(encrypted[i], items[i])
		}
	default:
		return Hidden
	}
	return shown
}
