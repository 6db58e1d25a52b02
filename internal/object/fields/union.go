package fields

import (
	"strconv"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
)

// SwitchUnions returns live with the unions around the given fields set as body has
// them. A union is a set of fields of which only one may be present, such as a
// Deployment's strategy. The server defaults a member, nobody owns it, and so
// no apply can remove it when the bundle picks another.
//
// refused has the fields that the server named when it refused the apply. SwitchUnions returns
// nil unless, for each, the map around it has a field in live that it does not have in body.
func SwitchUnions(live, body *unstructured.Unstructured, refused []string) *unstructured.Unstructured {
	result := live.DeepCopy()
	for _, field := range refused {
		path := strings.FieldsFunc(field, func(r rune) bool { return r == '.' || r == '[' || r == ']' })
		if len(path) < 3 {
			return nil // The members of a union are never the whole of a spec.
		}
		parent := path[:len(path)-1]
		current, _ := lookup(live.Object, body.Object, parent)
		union, desired := lookup(result.Object, body.Object, parent)
		if union == nil || len(desired) == 0 || !hasExtra(current, desired) {
			return nil
		}
		member := path[len(path)-1]
		if desired[member] == nil {
			delete(union, member)
		} else {
			clear(union) // The server named the new member, so the old one is among the rest.
		}
		for name, v := range desired {
			union[name] = runtime.DeepCopyJSONValue(v)
		}
	}
	return result
}

func hasExtra(live, body map[string]any) bool {
	for name := range live {
		if _, ok := body[name]; !ok {
			return true
		}
	}
	return false
}

// lookup follows a path through both objects. An index is that of body's item,
// and finds the item of the same name in live.
func lookup(live, body any, path []string) (map[string]any, map[string]any) {
	for _, step := range path {
		liveList, _ := live.([]any)
		bodyList, _ := body.([]any)
		i, err := strconv.Atoi(step)
		if err == nil && i >= 0 && i < len(bodyList) {
			item, _ := bodyList[i].(map[string]any)
			name, _ := item["name"].(string)
			live, body = byName(liveList)[name], item
			continue
		}
		liveMap, _ := live.(map[string]any)
		bodyMap, _ := body.(map[string]any)
		live, body = liveMap[step], bodyMap[step]
	}
	liveMap, _ := live.(map[string]any)
	bodyMap, _ := body.(map[string]any)
	return liveMap, bodyMap
}
