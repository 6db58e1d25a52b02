package read

import (
	"encoding/json"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/yaml"

	"dunnage.dev/dunnage/internal/source/manifest"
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
		if holdsSecret(value) {
			return hidden
		}
	case []any:
		for i := range value {
			value[i] = redact(value[i])
		}
	case map[string]any:
		if value["kind"] == "Secret" {
			metadata, _ := value["metadata"].(map[string]any)
			hideValues(value, "data")
			hideValues(value, "stringData")
			hideValues(metadata, "annotations") // Other tools copy the whole of a Secret there.
		}
		for key := range value {
			if value[key] = redact(value[key]); key == corev1.LastAppliedConfigAnnotation {
				value[key] = hidden
			}
		}
	}
	return value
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

// holdsSecret reports whether text is YAML or JSON in which there is something to hide.
func holdsSecret(text string) bool {
	if !strings.Contains(text, "Secret") || !strings.Contains(text, "kind") {
		return false
	}
	if manifest.CheckBounds(manifest.File{Data: []byte(text)}) != nil {
		return true // It cannot be looked into.
	}
	for document := range strings.SplitSeq(text, "\n---") {
		var content any
		if yaml.Unmarshal([]byte(document), &content) != nil {
			continue
		}
		if _, plain := content.(string); plain {
			continue
		}
		before, _ := json.Marshal(content) // It came from JSON.
		if after, _ := json.Marshal(redact(content)); string(before) != string(after) {
			return true
		}
	}
	return false
}
