package schema

import (
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/util/json"
)

// WithDefaults returns a copy of a custom resource with its CRD's defaults, as the server adds them at each read and write.
func WithDefaults(crd CRD, object *unstructured.Unstructured) *unstructured.Unstructured {
	version := object.GroupVersionKind().Version
	if versionOf(crd, version) == nil {
		return object
	}
	object = object.DeepCopy()
	addDefaults(object.Object, rootOf(crd, version))
	return object
}

// addDefaults follows the value and not the schema, so a large CRD costs nothing more.
func addDefaults(value any, n node) {
	if !n.exists() || n.implied {
		return
	}
	switch value := value.(type) {
	case map[string]any:
		for name, property := range n.Properties {
			given, present := value[name]
			keepsNull := present && property.Nullable
			var fallback any
			if given == nil && !keepsNull && property.Default != nil && json.Unmarshal(property.Default.Raw, &fallback) == nil {
				value[name] = fallback
			}
		}
		for name, child := range value {
			addDefaults(child, n.field(name))
		}
	case []any:
		for _, item := range value {
			addDefaults(item, n.items())
		}
	}
}
