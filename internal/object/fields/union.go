package fields

import (
	"slices"
	"strconv"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"

	"dunnage.dev/dunnage/internal/object/meta"
)

// Switch returns live with the unions around the given fields set as body has
// them. A union is a set of fields of which only one may be present, such as a
// Deployment's strategy. The server defaults a member, nobody owns it, and so
// no apply can remove it when the bundle picks another.
//
// The fields are as the server names them when it refuses the apply. Switch
// returns nil unless each is one that live has and body does not, or lies beside one.
func Switch(live, body *unstructured.Unstructured, refused []string) *unstructured.Unstructured {
	result := live.DeepCopy()
	for _, field := range refused {
		path := strings.FieldsFunc(field, func(r rune) bool { return r == '.' || r == '[' || r == ']' })
		if len(path) < 3 {
			return nil // The members of a union are never the whole of a spec.
		}
		parent := path[:len(path)-1]
		has, _ := lookup(live.Object, body.Object, parent)
		union, wanted := lookup(result.Object, body.Object, parent)
		if union == nil || len(wanted) == 0 || !hasExtra(has, wanted) {
			return nil
		}
		if member := path[len(path)-1]; wanted[member] == nil {
			delete(union, member)
		} else {
			clear(union) // The server named the new member, so the old one is among the rest.
		}
		for name, v := range wanted {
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
		if i, err := strconv.Atoi(step); err == nil && i >= 0 && i < len(bodyList) {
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

// Patched reports whether Dunnage owns fields of an object through an update
// rather than an apply. A later apply could not remove those. A subresource's do not
// count: Gather leaves them, so they would ask for a write in every run.
func Patched(object metav1.Object) bool {
	return slices.ContainsFunc(object.GetManagedFields(), func(e entry) bool {
		return e.Manager == meta.Manager && e.Operation == metav1.ManagedFieldsOperationUpdate && e.Subresource == ""
	})
}
