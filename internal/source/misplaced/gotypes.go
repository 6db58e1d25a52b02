package misplaced

import (
	"encoding/json"
	"fmt"
	"reflect"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes/scheme"

	"dunnage.dev/dunnage/bundle"
	"dunnage.dev/dunnage/internal/object/meta"
)

// Find returns the fields of a value that decoding it into a Go type would drop. The path is that of the value.
func Find(value any, goType reflect.Type, path string) []Field {
	return goTypes{}.find(value, goType, path)
}

// goTypes has the types of each struct's fields, by their keys in JSON. It fills as it is used:
// a large CRD has the same struct tens of thousands of times.
type goTypes map[reflect.Type]map[string]reflect.Type

func (known goTypes) unknownFields(o bundle.Object) []Field {
	if goType, isBuiltIn := scheme.Scheme.AllKnownTypes()[o.GroupVersionKind()]; isBuiltIn {
		return known.find(o.Object, goType, "")
	}
	if meta.IsCRD(o.Ref()) && o.GroupVersionKind().Version == "v1" {
		return known.find(o.Object, reflect.TypeFor[meta.CRD](), "")
	}
	return known.find(o.Object["metadata"], reflect.TypeFor[metav1.ObjectMeta](), "metadata")
}

func (known goTypes) find(value any, goType reflect.Type, path string) []Field {
	unknown := known.findBelow(value, goType)
	for i := range unknown {
		unknown[i].path = strings.TrimPrefix(path+unknown[i].path, ".")
	}
	slices.SortFunc(unknown, func(a, b Field) int { return strings.Compare(a.path, b.path) })
	return unknown
}

// findBelow gives each field a path from the value on, such as ".ports[0].title".
func (known goTypes) findBelow(value any, goType reflect.Type) (unknown []Field) {
	items, isList := value.([]any)
	parent, isMap := value.(map[string]any)
	if !isList && !isMap {
		return nil
	}
	if goType.Kind() == reflect.Pointer {
		goType = goType.Elem()
	}
	if reflect.PointerTo(goType).Implements(reflect.TypeFor[json.Unmarshaler]()) {
		return nil // Such a type, as a quantity or a raw object, has a form of its own.
	}
	if isList && goType.Kind() == reflect.Slice {
		for i, item := range items {
			for _, field := range known.findBelow(item, goType.Elem()) {
				field.path = fmt.Sprintf("[%d]%s", i, field.path)
				unknown = append(unknown, field)
			}
		}
	}
	hasKeys := goType.Kind() == reflect.Map || goType.Kind() == reflect.Struct
	if !hasKeys {
		return unknown
	}
	for key, item := range parent {
		below := []Field{{parent: parent, key: key}}
		if itemType := known.typeAt(goType, key); itemType != nil {
			below = known.findBelow(item, itemType)
		}
		for _, field := range below {
			field.path = "." + key + field.path
			unknown = append(unknown, field)
		}
	}
	return unknown
}

// typeAt returns the type of what a map or a struct has under a key in JSON, or nil if it has no such key.
func (known goTypes) typeAt(goType reflect.Type, key string) reflect.Type {
	if goType.Kind() == reflect.Map {
		return goType.Elem()
	}
	if known[goType] == nil {
		known[goType] = map[string]reflect.Type{}
		addFields(known[goType], goType)
	}
	return known[goType][key]
}

func addFields(byKey map[string]reflect.Type, structType reflect.Type) {
	for field := range structType.Fields() {
		name, _, _ := strings.Cut(field.Tag.Get("json"), ",")
		isInline := field.Anonymous && name == "" && field.Type.Kind() == reflect.Struct
		if isInline {
			addFields(byKey, field.Type)
		} else if byKey[name] == nil {
			byKey[name] = field.Type
		}
	}
}
