package schema

import (
	"fmt"
	"maps"
	"slices"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/utils/ptr"
)

// This file has the two places where a server-side apply of a custom resource differs from a create.

// WithoutNulls returns a custom resource without the fields that are null, as a chart renders a value that is not set. A create
// takes such a field to be absent, whereas an apply is refused for it. A null stays where the CRD stores it: in a nullable
// field, and among preserved unknown fields.
func WithoutNulls(crd CRD, object *unstructured.Unstructured) *unstructured.Unstructured {
	version := object.GroupVersionKind().Version
	if versionOf(crd, version) == nil {
		return object
	}
	content, _ := withoutNulls(object.Object, rootOf(crd, version)).(map[string]any)
	return &unstructured.Unstructured{Object: content}
}

func withoutNulls(value any, n node) any {
	if !n.exists() {
		return value
	}
	switch value := value.(type) {
	case map[string]any:
		out := make(map[string]any, len(value))
		for name, child := range value {
			if child != nil || keepsNull(n, name) {
				out[name] = withoutNulls(child, n.field(name))
			}
		}
		return out
	case []any:
		out := slices.Clone(value) // A null item stays for the server to judge, since the position of the others may matter.
		for i, item := range value {
			out[i] = withoutNulls(item, n.items())
		}
		return out
	}
	return value
}

func keepsNull(parent node, name string) bool {
	field := parent.field(name)
	if !field.exists() {
		return false
	}
	// In a map whose values have a default, the null is what asks for that default.
	_, isProperty := parent.Properties[name]
	asksForDefault := !isProperty && field.Default != nil
	return field.Nullable || asksForDefault
}

// Unknown is a field of a custom resource that its CRD does not have.
type Unknown struct {
	Path string
	// Parent is the map in the custom resource that has the field under Key.
	Parent map[string]any
	Key    string
	// Refused is set if an apply is refused for the field. But the server lets any field into an object whose schema has no
	// properties, or is below x-kubernetes-preserve-unknown-fields, and then drops it without a word.
	Refused bool
}

// UnknownFields returns the fields of a custom resource that the server would prune, apart from those of its metadata.
func UnknownFields(crd CRD, object *unstructured.Unstructured) []Unknown {
	version := object.GroupVersionKind().Version
	if versionOf(crd, version) == nil {
		return nil
	}
	return unknownFields(object.Object, rootOf(crd, version), "", false)
}

// DroppedByApply returns the paths of the unknown fields that an apply drops, even with strict field validation.
func DroppedByApply(crd CRD, object *unstructured.Unstructured) (paths []string) {
	for _, field := range UnknownFields(crd, object) {
		if !field.Refused {
			paths = append(paths, field.Path)
		}
	}
	return paths
}

func unknownFields(value any, n node, path string, belowPreserved bool) (unknown []Unknown) {
	if n.unpruned {
		return nil
	}
	belowPreserved = belowPreserved || ptr.Deref(n.XPreserveUnknownFields, false)
	switch value := value.(type) {
	case map[string]any:
		isBare := len(n.Properties) == 0 && !n.isMeta("kind")
		letsAnyFieldIn := belowPreserved || isBare
		for _, name := range slices.Sorted(maps.Keys(value)) {
			switch field := n.field(name); {
			case field.exists():
				unknown = append(unknown, unknownFields(value[name], field, join(path, name), belowPreserved)...)
			case n.canBe("object") && n.AdditionalProperties == nil:
				unknown = append(unknown, Unknown{Path: join(path, name), Parent: value, Key: name, Refused: !letsAnyFieldIn})
			}
		}
	case []any:
		for i, item := range value {
			unknown = append(unknown, unknownFields(item, n.items(), fmt.Sprintf("%s[%d]", path, i), belowPreserved)...)
		}
	}
	return unknown
}
