package migrate

import (
	"maps"
	"reflect"
	"slices"
	"strings"

	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	utiljson "k8s.io/apimachinery/pkg/util/json"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/structured-merge-diff/v6/fieldpath"
	"sigs.k8s.io/structured-merge-diff/v6/value"
)

type props = apiextensionsv1.JSONSchemaProps

// node is a part of an object that a field manager can own.
type node struct {
	path fieldpath.Path
	// other is a different value of the same type. It is nil for a container,
	// and for a value that cannot be varied.
	other any
	// item is set for a list item and for a key field of one, which an apply can add or remove but not change.
	// It is the length of the path to that list item, and zero for any other node.
	item int
}

// nodesOf lists an object's nodes outside its metadata, parents first.
func nodesOf(object map[string]any, root props) []node {
	var nodes []node
	for _, name := range slices.Sorted(maps.Keys(object)) {
		if name != "apiVersion" && name != "kind" && name != "metadata" {
			nodes = appendNodes(nodes, node{path: fieldpath.Path{{FieldName: &name}}}, object[name], fieldOf(root, name))
		}
	}
	return nodes
}

func appendNodes(nodes []node, n node, v any, s props) []node {
	below := func(element fieldpath.PathElement) fieldpath.Path { return append(n.path.Copy(), element) }
	object, isObject := v.(map[string]any)
	list, isList := v.([]any)
	switch {
	case isObject && ptr.Deref(s.XMapType, "") != "atomic":
		nodes = append(nodes, n)
		for _, name := range slices.Sorted(maps.Keys(object)) {
			child := node{path: below(fieldpath.PathElement{FieldName: &name})}
			key := n.path[len(n.path)-1].Key
			if key != nil && slices.ContainsFunc(*key, func(f value.Field) bool { return f.Name == name }) {
				child.item = len(n.path)
			}
			nodes = appendNodes(nodes, child, object[name], fieldOf(s, name))
		}
	case isList && ptr.Deref(s.XListType, "atomic") != "atomic":
		nodes = append(nodes, n)
		for _, item := range list {
			if fields, ok := item.(map[string]any); ok && *s.XListType == "map" {
				keyed := node{path: below(keyElement(fields, s.XListMapKeys)), item: len(n.path) + 1}
				nodes = appendNodes(nodes, keyed, item, itemOf(s))
			} else {
				member := fieldpath.PathElement{Value: new(value.NewValueInterface(item))}
				nodes = append(nodes, node{path: below(member), other: varied(item, itemOf(s)), item: len(n.path) + 1})
			}
		}
	default:
		n.other = varied(v, s)
		nodes = append(nodes, n)
	}
	return nodes
}

func keyElement(item map[string]any, names []string) fieldpath.PathElement {
	var key value.FieldList
	for _, name := range names {
		if v, ok := item[name]; ok {
			key = append(key, value.Field{Name: name, Value: value.NewValueInterface(v)})
		}
	}
	key.Sort()
	return fieldpath.PathElement{Key: &key}
}

func fieldOf(s props, name string) props {
	if field, ok := s.Properties[name]; ok || s.AdditionalProperties == nil {
		return field
	}
	return ptr.Deref(s.AdditionalProperties.Schema, props{})
}

func itemOf(s props) props {
	if s.Items == nil {
		return props{}
	}
	return ptr.Deref(s.Items.Schema, props{})
}

// varied returns a different value, or nil if it finds none.
func varied(v any, s props) any {
	if other := vary(v, s); !reflect.DeepEqual(other, v) {
		return other
	}
	return nil
}

// vary changes a value as little as it can, so that a webhook can still convert it.
func vary(v any, s props) any {
	for _, choice := range s.Enum {
		var other any
		if utiljson.Unmarshal(choice.Raw, &other) == nil && other != nil && !reflect.DeepEqual(other, v) {
			return other
		}
	}
	switch v := v.(type) {
	case bool:
		return !v
	case int64:
		return v ^ 2
	case float64:
		return v + 1
	case string:
		// A duration, a quantity or a time stays valid when only its last digit changes.
		i := strings.LastIndexAny(v, "0123456789")
		if i < 0 {
			return v + "x"
		}
		if v[i] == '1' {
			return v[:i] + "2" + v[i+1:]
		}
		return v[:i] + "1" + v[i+1:]
	case []any:
		other := make([]any, len(v))
		for i := range v {
			other[i] = vary(v[i], itemOf(s))
		}
		return other
	case map[string]any:
		other := map[string]any{}
		for name := range v {
			other[name] = vary(v[name], fieldOf(s, name))
		}
		return other
	}
	return v
}

// put returns the container with a value set at a path. It creates the maps and list items on the way.
func put(container any, path fieldpath.Path, v any) any {
	if len(path) == 0 {
		return v
	}
	element := path[0]
	if element.FieldName != nil {
		object, ok := container.(map[string]any)
		if !ok {
			object = map[string]any{}
		}
		object[*element.FieldName] = put(object[*element.FieldName], path[1:], v)
		return object
	}
	list, _ := container.([]any)
	if element.Key == nil {
		return append(list, v)
	}
	item := map[string]any{}
	var names []string
	for _, field := range *element.Key {
		item[field.Name] = field.Value.Unstructured()
		names = append(names, field.Name)
	}
	for i, existing := range list {
		if fields, ok := existing.(map[string]any); ok && keyElement(fields, names).Equals(element) {
			list[i] = put(existing, path[1:], v)
			return list
		}
	}
	return append(list, put(item, path[1:], v))
}
