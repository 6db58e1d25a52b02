package fields

import (
	"encoding/json"
	"maps"
	"reflect"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/util/strategicpatch"
	"k8s.io/client-go/kubernetes/scheme"
)

// HasNull reports whether a value is null, or contains a null at any depth.
func HasNull(value any) bool {
	switch value := value.(type) {
	case map[string]any:
		for _, child := range value {
			if HasNull(child) {
				return true
			}
		}
	case []any:
		for _, item := range value {
			if HasNull(item) {
				return true
			}
		}
	}
	return value == nil
}

// WithoutNulls returns a built-in object without the fields that are null, as a chart renders a value that is not set. To a create,
// such a field is absent. An apply would own it, so that "replicas: null" takes the count from an autoscaler and resets it.
// A null in a map, such as a ConfigMap's data, stays: the server stores an empty value for it, as it does under Helm.
// Of any other kind, only the metadata is known here.
func WithoutNulls(object *unstructured.Unstructured) *unstructured.Unstructured {
	typed, isBuiltIn := scheme.Scheme.AllKnownTypes()[object.GroupVersionKind()]
	content := maps.Clone(object.Object)
	if isBuiltIn {
		content, _ = withoutNulls(content, typed, "").(map[string]any)
	} else if metadata := content["metadata"]; metadata != nil {
		content["metadata"] = withoutNulls(metadata, reflect.TypeFor[metav1.ObjectMeta](), "")
	}
	return &unstructured.Unstructured{Object: content}
}

// withoutNulls copies only what contains a null. mergeKey is the field that identifies the items of a list, if the value is such
// a list or one of its items.
func withoutNulls(value any, t reflect.Type, mergeKey string) any {
	for t.Kind() == reflect.Pointer {
		t = t.Elem()
	}
	isFreeForm := reflect.PointerTo(t).Implements(reflect.TypeFor[json.Unmarshaler]()) // Such as a RawExtension.
	if isFreeForm || !HasNull(value) {
		return value
	}
	fields, isMap := value.(map[string]any)
	items, isList := value.([]any)
	switch {
	case isMap && t.Kind() == reflect.Struct:
		return structWithoutNulls(fields, t, mergeKey)
	case isMap && t.Kind() == reflect.Map:
		out := make(map[string]any, len(fields))
		for key, child := range fields {
			out[key] = withoutNulls(child, t.Elem(), "")
		}
		return out
	case isList && t.Kind() == reflect.Slice:
		out := make([]any, 0, len(items))
		for _, item := range items {
			// An apply refuses a null in a list with keys, such as imagePullSecrets. In another, such as args, its position matters.
			if item != nil || mergeKey == "" {
				out = append(out, withoutNulls(item, t.Elem(), mergeKey))
			}
		}
		return out
	}
	return value
}

func structWithoutNulls(fields map[string]any, t reflect.Type, mergeKey string) map[string]any {
	out := make(map[string]any, len(fields))
	for name, child := range fields {
		if child == nil && name != mergeKey {
			continue
		}
		out[name] = child
		// The server judges a field that this program does not know.
		found, patch, _ := strategicpatch.PatchMetaFromStruct{T: t}.LookupPatchMetadataForStruct(name)
		if field, known := found.(strategicpatch.PatchMetaFromStruct); known {
			out[name] = withoutNulls(child, field.T, patch.GetPatchMergeKey())
		}
	}
	return out
}
