package redact

import (
	"cmp"
	"slices"
	"strconv"
	"strings"
	"unicode"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
)

// secrecy says whether all that lies below a place is secret.
type secrecy int

const (
	notSecret secrecy = iota
	// secretData is a Secret's stringData, and encodedSecretData its data.
	secretData
	encodedSecretData
	// mayCopySecret is hidden, but its values are not searched for elsewhere. Tools copy a whole Secret into an
	// annotation, and other annotations have ordinary words.
	mayCopySecret
)

// Place is the position of a value in an object, as far as that tells whether the value is secret.
// The zero value is the object itself.
type Place struct {
	// name is what the value is called: its key, the name of its environment variable, or the flag before it.
	name    string
	secrecy secrecy
	// inherited is what the names around the value say of it, as in "tls.key". It counts if its own name says nothing.
	inherited marking
	// isItem is set for an item of a list.
	isItem bool
	// ofSecret is set for a Secret's metadata, and for the items of a SecretList, which need not name their kind.
	ofSecret bool
	// inSchema is set in a CRD's schema, where "password" only names a field.
	inSchema bool
}

func isSecret(object map[string]any) bool { return object["kind"] == "Secret" }

// Field returns the place of a key of the map that is at this place.
func (p Place) Field(parent map[string]any, key string) Place {
	if p.secrecy != notSecret {
		return p
	}
	if p.inSchema || key == "openAPIV3Schema" {
		return Place{inSchema: true}
	}
	at := Place{name: key}
	inSecret := p.ofSecret || isSecret(parent)
	switch {
	case strings.EqualFold(key, "stringData"):
		at.secrecy = secretData
	case inSecret && strings.EqualFold(key, "data"), key == "data" && p.isTemplateOfSecret(parent):
		at.secrecy = encodedSecretData
	case inSecret && key == "annotations", key == corev1.LastAppliedConfigAnnotation:
		at.secrecy = mayCopySecret
	case inSecret && key == "metadata", parent["kind"] == "SecretList" && key == "items":
		at.ofSecret = true
	case isEventAboutSecret(parent) && slices.Contains([]string{"message", "note"}, key):
		at.secrecy = mayCopySecret
	case key == "value", isDefaultOfSecret(parent, key):
		at.name, at.inherited = nameOfValue(parent, p.name), p.inherited
	case key == "secretKey" && refersToSecret(parent):
		at.name = "key"
	case key != "name" && hasAnySuffix(strings.ToLower(p.name), "passwords", "tokens", "apikeys") && markingOf(key) == unmarked:
		at.name = p.name // Its keys are the names of users.
	default:
		at.inherited = p.markingOfField(parent, key)
	}
	return at
}

// isTemplateOfSecret reports whether a map describes a Secret without naming its kind.
func (p Place) isTemplateOfSecret(fields map[string]any) bool {
	_, hasData := fields["data"].(map[string]any)
	return hasData && hasAnySuffix(strings.ToLower(p.name), "secret", "secrettemplate", "secretspec")
}

func (p Place) marking() marking { return cmp.Or(markingOf(p.name), p.inherited) }

// markingOfField returns what the name of a map says of one of its fields, as in "license.key" or "password.admin".
func (p Place) markingOfField(fields map[string]any, key string) marking {
	mark := p.marking()
	if key == "key" {
		words := wordsOf(p.name)
		namesAKey := len(words) > 0 && isOneOf(words[len(words)-1], secretKeyWords)
		switch {
		case !namesAKey && mark == unmarked:
			return unmarked
		case !namesAKey, p.name == "secret", fields["name"] != nil, fields["secret"] != nil, refersToSecret(fields):
			return markedIfRandom // It may select a key of a Secret.
		}
		return markedToken
	}
	listsSecrets := p.name == "secrets" && !p.isItem
	if mark == unmarked && !listsSecrets {
		return unmarked
	}
	words := wordsOf(key)
	switch {
	case hasOneOf(words, aboutWords), hasOneOf(words, " username uid existing "):
		return unmarked
	case listsSecrets:
		return markedSecretOrName
	case markingOf(p.name) == markedPassword:
		return markedPassword
	case key == "user":
		return unmarked
	}
	return markedIfRandom
}

// Item returns the place of an item of the list that is at this place.
func (p Place) Item(list []any, i int) Place {
	p.isItem = true
	if i == 0 {
		return p
	}
	flag, _ := list[i-1].(string)
	value, _ := list[i].(string)
	if strings.HasPrefix(flag, "-") && !strings.ContainsAny(flag, "= ") && !strings.HasPrefix(value, "--") {
		p.name = flag
		if isOneOf(flag, " -u --user ") && login.MatchString(value) {
			p.inherited = markedPassword
		}
	}
	return p
}

// nameOfValue returns the name that goes with a field "value", as in an environment variable or a JSON patch.
func nameOfValue(parent map[string]any, otherwise string) string {
	for _, key := range []string{"name", "key", "path"} {
		if name, ok := parent[key].(string); ok {
			return name
		}
	}
	return otherwise
}

// isDefaultOfSecret reports whether a key has the default of a parameter such as {name: password, default: x}.
func isDefaultOfSecret(parameter map[string]any, key string) bool {
	if key != "default" && key != "defaultValue" {
		return false
	}
	name, _ := parameter["name"].(string)
	return markingOf(name) != unmarked
}

func refersToSecret(parent map[string]any) bool {
	return parent["secretName"] != nil || parent["existingSecret"] != nil || parent["remoteRef"] != nil
}

func isEventAboutSecret(object map[string]any) bool {
	if object["kind"] != "Event" {
		return false
	}
	involved, _ := object["involvedObject"].(map[string]any)
	regarding, _ := object["regarding"].(map[string]any)
	return isSecret(involved) || isSecret(regarding)
}

// Object returns a copy of an object with its secrets hidden.
func (r *Redactor) Object(object *unstructured.Unstructured) *unstructured.Unstructured {
	content, _ := r.Value(Place{}, object.Object).(map[string]any)
	return &unstructured.Unstructured{Object: content}
}

// Value returns a copy of a part of an object with its secrets hidden. The keys of a Secret's data stay.
func (r *Redactor) Value(at Place, value any) any {
	if r == nil {
		r = &Redactor{}
	}
	switch value := value.(type) {
	case nil:
		return nil
	case map[string]any:
		fields := make(map[string]any, len(value))
		for key, item := range value {
			fields[r.Key(key)] = r.Value(at.Field(value, key), item)
		}
		return fields
	case []any:
		items := make([]any, len(value))
		for i, item := range value {
			items[i] = r.Value(at.Item(value, i), item)
		}
		return items
	}
	if r.showAll {
		return value
	}
	if at.secrecy != notSecret || r.isMarked(at, value) || r.isChecksum(at, value) || r.isEncrypted(value) {
		return Hidden
	}
	if text, ok := value.(string); ok {
		return replace(text, append(r.find(text, asFile, maxEncodings), r.findChecksums(at, text)...))
	}
	if len(r.findKnown(scalarText(value))) > 0 {
		return Hidden
	}
	return value
}

// Key hides the secrets in a key of a map, or in a path of keys. A Secret that contains a word such as
// "replicas" does not hide the field of that name.
func (r *Redactor) Key(key string) string {
	if r == nil || r.showAll {
		return key
	}
	isWord := func(s span) bool { return onlyOf(key[s.start:s.end], unicode.IsLetter) }
	return replace(key, slices.DeleteFunc(r.findKnown(key), isWord))
}

// scalarText spells a string or a number as a template would. It is empty for a boolean.
func scalarText(value any) string {
	switch value := value.(type) {
	case string:
		return value
	case int64:
		return strconv.FormatInt(value, 10)
	case float64:
		return strconv.FormatFloat(value, 'f', -1, 64)
	}
	return ""
}

// isMarked reports whether the name of a place marks its value as a secret.
func (r *Redactor) isMarked(at Place, value any) bool {
	mark, text := at.marking(), scalarText(value)
	namesAnObject := mark == markedSecretOrName && r.names[text]
	return !namesAnObject && mark.isSecretValue(text)
}
