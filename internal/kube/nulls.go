package kube

import (
	"fmt"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/util/sets"
)

// withoutRefusedNulls returns an object without the null fields that an apply was refused for, or nil if there are none. A create
// would have taken them to be absent. The planner leaves them out if it has the CRD, but a controller may register that
// later, and a user who is confined to a namespace may not read it.
func withoutRefusedNulls(object *unstructured.Unstructured, refusal error) *unstructured.Unstructured {
	refused := sets.New[string]()
	for _, problem := range FieldProblems(refusal) {
		// As in: Invalid value: "null": spec.size in body must be of type integer: "null"
		if strings.Contains(problem.Message, " must be of type ") && strings.HasSuffix(problem.Message, `"null"`) {
			refused.Insert("." + problem.Field)
		}
	}
	if len(refused) == 0 {
		return nil
	}
	found := false
	var without func(value any, path string) any
	without = func(value any, path string) any {
		switch value := value.(type) {
		case map[string]any:
			out := make(map[string]any, len(value))
			for name, child := range value {
				if child == nil && refused.Has(path+"."+name) {
					found = true
					continue
				}
				out[name] = without(child, path+"."+name)
			}
			return out
		case []any:
			out := make([]any, len(value))
			for i, item := range value {
				out[i] = without(item, fmt.Sprintf("%s[%d]", path, i))
			}
			return out
		}
		return value
	}
	content, _ := without(object.Object, "").(map[string]any)
	if !found {
		return nil
	}
	return &unstructured.Unstructured{Object: content}
}
