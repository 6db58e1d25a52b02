package patch

import (
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/kustomize/api/filters/patchstrategicmerge"
	"sigs.k8s.io/kustomize/kyaml/yaml"
)

// mergeInto applies a strategic merge patch. It returns the object as JSON, or nil if the patch deletes it.
func (p Patch) mergeInto(object *unstructured.Unstructured) ([]byte, error) {
	addressed := p.addressedTo(object)
	var merged map[string]any
	err := recovering(func() error {
		filter := patchstrategicmerge.Filter{Patch: yaml.NewRNode(nodeOf(addressed))}
		results, err := filter.Filter([]*yaml.RNode{yaml.NewRNode(nodeOf(object.Object))})
		if err != nil || len(results) == 0 || results[0].IsNilOrEmpty() {
			return err
		}
		return results[0].YNode().Decode(&merged)
	})
	if err != nil { // Its text quotes the patch and the object, either of which may be a Secret.
		return nil, Refuse(p.origin, "the patch cannot be merged into the object", "Check that each of its fields has the object's type, "+
			"that each item of a list has its key, such as name, and that $patch is delete, replace or merge.")
	}
	if merged == nil {
		return nil, nil
	}
	keepUnnamed(object.Object, addressed, merged)
	if directive := findDirective(merged); directive != "" && findDirective(object.Object) == "" {
		return nil, Refuse(p.origin, fmt.Sprintf("the patch has a %s that kustomize's merge leaves in the object", directive),
			"A list in a custom resource is replaced whole. To change one item of it, use a JSON patch.")
	}
	return json.Marshal(merged)
}

// addressedTo returns the patch with the object's identity, which a patch with a target need not have.
func (p Patch) addressedTo(object *unstructured.Unstructured) map[string]any {
	addressed := (&unstructured.Unstructured{Object: p.merge}).DeepCopy()
	if addressed.Object["metadata"] == nil {
		delete(addressed.Object, "metadata")
	}
	addressed.SetAPIVersion(object.GetAPIVersion())
	addressed.SetNamespace(object.GetNamespace())
	if !p.options.AllowKindChange || addressed.GetKind() == "" {
		addressed.SetKind(object.GetKind())
	}
	if !p.options.AllowNameChange || addressed.GetName() == "" {
		addressed.SetName(object.GetName())
	}
	return addressed.Object
}

// nodeOf converts a value without going through text. Kustomize gives a new value the quotes
// of the one that it replaces, so from JSON it would make "8080" of a number that replaces "http".
func nodeOf(value any) *yaml.Node {
	switch value := value.(type) {
	case map[string]any:
		node := &yaml.Node{Kind: yaml.MappingNode, Tag: yaml.NodeTagMap}
		for _, key := range slices.Sorted(maps.Keys(value)) {
			node.Content = append(node.Content, nodeOf(key), nodeOf(value[key]))
		}
		return node
	case []any:
		node := &yaml.Node{Kind: yaml.SequenceNode, Tag: yaml.NodeTagSeq}
		for _, item := range value {
			node.Content = append(node.Content, nodeOf(item))
		}
		return node
	case string:
		return &yaml.Node{Kind: yaml.ScalarNode, Tag: yaml.NodeTagString, Value: value}
	case bool:
		return &yaml.Node{Kind: yaml.ScalarNode, Tag: yaml.NodeTagBool, Value: fmt.Sprint(value)}
	case int64:
		return &yaml.Node{Kind: yaml.ScalarNode, Tag: yaml.NodeTagInt, Value: fmt.Sprint(value)}
	case float64:
		return &yaml.Node{Kind: yaml.ScalarNode, Tag: yaml.NodeTagFloat, Value: fmt.Sprint(value)}
	}
	return &yaml.Node{Kind: yaml.ScalarNode, Tag: yaml.NodeTagNull, Value: "null"}
}

// keepUnnamed gives the fields that the patch does not name their original values again. Kustomize merges every list
// of the object with itself, and so makes one port of 53 without a protocol and 53 with UDP, even for a patch of a label.
func keepUnnamed(original, patch, merged map[string]any) {
	for key, value := range merged {
		old, existed := original[key]
		_, named := patch[key]
		items, isList := value.([]any)
		switch {
		case existed && !named:
			merged[key] = old
		case isList && slices.Contains([]string{"containers", "initContainers"}, key):
			for _, item := range items {
				container := fieldsOf(item)
				keepUnnamed(namesake(old, container), namesake(patch[key], container), container)
			}
		default:
			keepUnnamed(fieldsOf(old), fieldsOf(patch[key]), fieldsOf(value))
		}
	}
}

// fieldsOf returns nil for a value that is not a map.
func fieldsOf(value any) map[string]any {
	fields, _ := value.(map[string]any)
	return fields
}

// namesake returns the item of a list that has the name of a container, or nil.
func namesake(list any, container map[string]any) map[string]any {
	items, _ := list.([]any)
	for _, item := range items {
		if name, ok := fieldsOf(item)["name"].(string); ok && container["name"] == name {
			return fieldsOf(item)
		}
	}
	return nil
}

// findDirective returns a key such as $patch that is anywhere in a value, or "".
func findDirective(value any) string {
	children, _ := value.([]any)
	for key, child := range fieldsOf(value) {
		name, _, _ := strings.Cut(key, "/")
		if slices.Contains([]string{"$patch", "$retainKeys", "$setElementOrder", "$deleteFromPrimitiveList"}, name) {
			return name
		}
		children = append(children, child)
	}
	for _, child := range children {
		if directive := findDirective(child); directive != "" {
			return directive
		}
	}
	return ""
}
