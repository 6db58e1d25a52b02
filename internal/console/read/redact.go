package read

import (
	"regexp"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
)

const hidden = "(hidden)"

// redacted returns a copy of an object with no value of a Secret, be it the
// object itself or one that it embeds, and no copy of what was last applied.
func redacted(object *unstructured.Unstructured) *unstructured.Unstructured {
	object = object.DeepCopy()
	unstructured.RemoveNestedField(object.Object, "metadata", "managedFields")
	redact(object.Object)
	return object
}

// redact works in place, but for a string.
func redact(value any) any {
	switch value := value.(type) {
	case string:
		return redactedText(value)
	case []any:
		for i := range value {
			value[i] = redact(value[i])
		}
	case map[string]any:
		switch {
		case value["kind"] == "Secret":
			hideSecret(value)
		case value["kind"] == "SecretList": // Its items need not name their kind.
			for _, item := range mapsAt(value, "items") {
				hideSecret(item)
			}
		case tellsOfSecret(value):
			hideValues(value, "message")
			hideValues(value, "note")
		}
		for key := range value {
			if value[key] = redact(value[key]); key == corev1.LastAppliedConfigAnnotation {
				value[key] = hidden
			}
		}
	}
	return value
}

func hideSecret(secret map[string]any) {
	metadata, _ := secret["metadata"].(map[string]any)
	hideValues(secret, "data")
	hideValues(secret, "stringData")
	hideValues(metadata, "annotations") // Other tools copy the whole of a Secret there.
}

func hideValues(parent map[string]any, section string) {
	values, isMap := parent[section].(map[string]any)
	for key := range values {
		values[key] = hidden
	}
	if !isMap && parent[section] != nil {
		parent[section] = hidden
	}
}

// The text is not parsed: a template or a message that quotes a manifest is no YAML, and aliases can blow a short text up.
var (
	secretKind    = regexp.MustCompile(`kind[\\"']*\s*:\s*[^\n,]{0,20}?\bSecret(List)?\b`)
	secretSection = regexp.MustCompile(`(\b|\\n)(data|stringData|annotations)[\\"']*\s*:`)
)

// holdsSecret reports whether text seems to have a Secret's manifest in it.
func holdsSecret(text string) bool {
	return strings.Contains(text, "Secret") && secretKind.MatchString(text) && secretSection.MatchString(text)
}

// redactedText is redact for a message.
func redactedText(text string) string {
	if holdsSecret(text) {
		return hidden
	}
	return text
}

// tellsOfSecret reports whether an object is an Event about a Secret, whose message may quote a value.
func tellsOfSecret(object map[string]any) bool {
	return object["kind"] == "Event" && (text(object, "involvedObject", "kind") == "Secret" || text(object, "regarding", "kind") == "Secret")
}
